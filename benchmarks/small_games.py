"""What the presets `minigrid` and `minatar` learn. The latter's PPO is set beside Stable-Baselines3's on Breakout.

Usage: python benchmarks/small_games.py OUT [minigrid | minatar | breakout] [SEED ...]
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from side_by_side import PEERS, install

import habitus
from habitus.analysis.records import Record

EPISODES = 100
SEEDS = {"minigrid": range(121, 124), "minatar": [121], "breakout": range(111, 116)}
STEPS, LAST_STEPS = 512_000, 102_400
BREAKOUT = [f"phases=[{{tasks: gym/MinAtar/Breakout-v1, steps: {STEPS}}}]", "retention=none", "evaluation.every=null"]


def trained(preset, out, seed, overrides=()):
    return habitus.train(preset, [f"seed={seed}", *overrides], out=out / f"seed-{seed}", in_process=True, quiet=True)


def sequence(preset, out, seed):
    """Each task's return when its phase ended, and at the end of the run."""
    run = trained(preset, out / preset, seed)
    learned = {
        task: habitus.load(run.path, phase=at).evaluate(task, episodes=EPISODES)[task]
        for at, task in enumerate(run.tasks)
    }
    return {"learned": learned, "kept": run.evaluate(episodes=EPISODES), "seconds": run.summary["seconds"]}


def breakout(out, seed):
    """The mean return of the training episodes in the last fifth of the steps."""
    (ours,) = Record(trained("minatar", out / "breakout", seed, BREAKOUT).path).episodes.values()
    line = [install(out, "minatar"), PEERS / "minatar_ppo.py", str(STEPS), str(seed)]
    theirs = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    return {
        name: fmean(earned for step, earned in episodes if step > STEPS - LAST_STEPS)
        for name, episodes in {"habitus": ours, "Stable-Baselines3": theirs}.items()
    }


def main(out, *only):
    for name in [name for name in only if not name.isdecimal()] or SEEDS:
        for seed in [int(seed) for seed in only if seed.isdecimal()] or SEEDS[name]:
            print(name, seed, breakout(Path(out), seed) if name == "breakout" else sequence(name, Path(out), seed))


if __name__ == "__main__":
    main(*sys.argv[1:])
