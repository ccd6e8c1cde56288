"""How soon DQN learns a sparse task with prioritised replay, and with uniform sampling.

Usage: python benchmarks/prioritised.py OUT [FIRST_SEED SEEDS]
"""

import sys
from pathlib import Path

import numpy as np

from habitus.analysis.intervals import student_mean
from habitus.analysis.report import describe
from habitus.studies.bench import Bench

STEPS = 30_000
ROOMS = "S...#.... ......... ....#.... #.#####.# ....#.... ......... ....#...G"
TASKS = {
    "rooms": {
        "id": "gym/habitus/Grid-v0",
        "kwargs": {"layout": ROOMS, "rewards": {"G": 1}, "terminal": "G"},
        "time_limit": 100,
    },
    "sea": {"id": "gym/habitus/DeepSea-v0", "kwargs": {"size": 8}},
}
VARIANTS = {"uniform": [], "prioritised": ["control.priorities.exponent=0.6"]}


def steps_to_solve(record):
    """To the first of three evaluations in a row that reach the goal. A run that has none counts as all its steps."""
    curve = record.returns["task"]
    solved = np.convolve(curve.values > 0.5, np.ones(3), "valid") == 3
    return curve.steps[solved.argmax()] if solved.any() else STEPS


def main(out, first=101, seeds=20):
    print("task | steps to solve it: uniform | prioritised | the difference, by seed")
    for name, task in TASKS.items():
        config = {
            "seed": int(first),
            "phases": [{"tasks": task | {"name": "task"}, "steps": STEPS}],
            "control": {"kind": "dqn", "hidden": [64], "batch_size": 32, "epsilon_fade": 1},
            "evaluation": {"every": 500, "episodes": 1},
        }
        found = Bench(Path(out), quiet=True, units=()).compare(name, config, VARIANTS, int(seeds))
        uniform, prioritised = (np.array(variant.by_seed(steps_to_solve)) for variant in found.variants)
        cells = (describe(student_mean(its), len(its)) for its in (uniform, prioritised, uniform - prioritised))
        print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
