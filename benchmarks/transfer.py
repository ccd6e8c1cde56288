"""Does the default policy help, and can it hurt? Compares the mean return over the last task of four sequences.

Usage: python benchmarks/transfer.py OUT [SEQUENCE ...]
"""

import sys
from pathlib import Path
from statistics import fmean

import gymnasium
from results import curve, over_seeds

import habitus

SEEDS, EVALUATIONS = 5, 8


class Reversed(gymnasium.ActionWrapper):
    """Every motor turns the other way, so an old policy is as wrong as it can be."""

    def action(self, action):
        return -action


# The tasks and steps of each phase. The walker's are those of the quickstart.
SEQUENCES = {
    "walker": [("dmc/walker-stand", 60_000), ("dmc/walker-walk", 120_000), ("dmc/walker-run", 80_000)],
    "sparse": [("dmc/cartpole-swingup", 80_000), ("dmc/cartpole-swingup_sparse", 48_000)],
    "balance": [("dmc/cartpole-balance", 24_000), ("dmc/cartpole-swingup", 48_000)],
    "reversed": [
        ("dmc/cheetah-run", 48_000),
        ({"id": "dmc/cheetah-run", "name": "reversed", "wrappers": [{"id": "transfer:Reversed"}]}, 48_000),
    ],
}
THESIS = "kl={rule: learned, weight: 0.1}", "sample_weights=true", "beta=1", "trial=false", "distill_after=0.5"
VARIANTS = {
    "MDL-C": ["default_policy.kind=mdlc"],
    "thesis": [f"default_policy.{own}" for own in ("kind=mdlc", *THESIS, "final_states=0", "final_updates=0")],
    "fine-tuning": ["control.reset=false"],
}


def config(phases):
    return {
        "seed": 56 if "cheetah" in str(phases) else 51,
        "phases": [{"tasks": task, "steps": steps} for task, steps in phases],
        "evaluation": {"every": phases[-1][1] // EVALUATIONS, "episodes": 1},
    }


def mean_returns(folder, phases):
    """By seed, the mean of the evaluations during the last phase."""
    task = phases[-1][0]
    curves = [
        curve(run, task if isinstance(task, str) else task["name"], len(phases) - 1)
        for run in sorted(folder.glob("seed-*"))
    ]
    return [fmean(list(returns.values())[-EVALUATIONS:]) for returns in curves]


def main(out, *names):
    for name in names or SEQUENCES:
        phases = SEQUENCES[name]
        folder = habitus.compare(config(phases), variants=VARIANTS, seeds=SEEDS, out=Path(out, name), quiet=True)
        returns = {variant: mean_returns(folder / variant, phases) for variant in VARIANTS}
        alone = habitus.compare(config(phases[-1:]), seeds=SEEDS, out=Path(out, f"{name}-alone"), quiet=True)
        returns["scratch"] = mean_returns(alone, phases[-1:])
        print(f"{name} | by seed | mean")
        for variant, values in returns.items():
            print(f"{variant} | {over_seeds(values)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
