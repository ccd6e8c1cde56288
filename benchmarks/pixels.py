"""Do ppo and impala learn from real pictures? Compares each on one Atari game with its own untrained, random play.

Usage: python benchmarks/pixels.py OUT
"""

import sys
from pathlib import Path

from results import curve, over_seeds, train

GAME, STEPS, SEEDS = "atari/KungFuMaster", 50_000, range(71, 76)
SHARED = {"hidden": [256], "lstm_size": 0, "reward_clip": 1}
CONTROLS = {
    "ppo": {"kind": "ppo", **SHARED, "unroll": 64, "epochs": 3},
    "impala": {"kind": "impala", **SHARED, "unroll": 10},
}


def config(control, seed):
    task = {"id": GAME, "time_limit": 1500, "kwargs": {"episodic_life": True, "full_action_space": False}}
    return {
        "seed": seed,
        "phases": [{"tasks": task, "steps": STEPS}],
        "control": control,
        "images": {"convolutions": [[16, 8, 4], [32, 4, 2]]},
        "replay": {"capacity": 5000},
        "evaluation": {"every": None, "episodes": 6, "explore": True},
    }


def main(out):
    print("control | when | by seed | mean")
    for name, control in CONTROLS.items():
        curves = [curve(train(config(control, s), Path(out, f"{name}-{s}"), "--in-process"), GAME, 0) for s in SEEDS]
        for when, step in {"untrained": 0, "trained": STEPS}.items():
            print(f"{name} | {when} | {over_seeds([own[step] for own in curves], digits=1)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
