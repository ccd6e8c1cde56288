"""What does it cost to measure the unit of rewards? Trains SAC with that, and on rewards as they are.

Usage: python benchmarks/reward_units.py OUT
"""

import sys
from pathlib import Path
from statistics import fmean

from results import curve, over_seeds

import habitus

SEEDS, STEPS, EVALUATIONS = 5, 60_000, 6
# A wrapper, even one that changes nothing, makes the run measure the unit of a task of DeepMind Control.
MEASURED = [{"id": "gymnasium.wrappers:RecordEpisodeStatistics"}]
TASKS = {"gym/Hopper-v5": [], "gym/HalfCheetah-v5": [], "dmc/cheetah-run": MEASURED}
VARIANTS = {rule: [f"normalise.rewards={rule}"] for rule in ("per_task", "none")}


def main(out):
    print("task | normalise.rewards | mean return while learning, by seed | mean")
    for task, wrappers in TASKS.items():
        config = {
            "seed": 91,
            "phases": {"tasks": {"id": task, "wrappers": wrappers}, "steps": STEPS},
            "evaluation": {"every": STEPS // EVALUATIONS, "episodes": 2},
        }
        folder = Path(out, task.partition("/")[2])
        habitus.compare(config, variants=VARIANTS, seeds=SEEDS, out=folder, quiet=True)
        for variant in VARIANTS:
            curves = [curve(run, task, 0) for run in sorted((folder / variant).glob("seed-*"))]
            means = [fmean(list(returns.values())[-EVALUATIONS:]) for returns in curves]
            print(f"{task} | {variant} | {over_seeds(means)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
