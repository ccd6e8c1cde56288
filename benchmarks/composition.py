"""Does composing old policies help on a held-out task? Runs the preset `compose` on Ray, beside learning it alone.

Usage: python benchmarks/composition.py OUT
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from results import over_seeds, train
from ruamel.yaml import YAML

import habitus

SEEDS, TASK = range(66, 71), "held-out"


def reward(position):
    return np.exp(-0.5 * np.square((position - [0.25, -0.1]) / 0.2).sum())


def earned(run):
    """The mean return of the training episodes on the held-out task."""
    with (run / "episodes.csv").open(newline="", encoding="utf-8") as file:
        return fmean(float(row["return"]) for row in csv.DictReader(file) if row["task"] == TASK)


def main(out):
    returns = defaultdict(list)
    for seed in SEEDS:
        run = train("compose", Path(out, f"composed-{seed}"), f"seed={seed}", "evaluation={every: null, episodes: 1}")
        config = YAML(typ="safe").load(run / "config.yaml")
        *old, last = config["phases"]
        alone = train(config | {"phases": [last], "representation": "none"}, Path(out, f"alone-{seed}"))
        loaded = [habitus.load(run, phase=phase) for phase in range(len(old))]
        returns["the best old policy"].append(max(own.evaluate(TASK, episodes=16)[TASK] for own in loaded))
        returns["GPI, before any update"].append(
            loaded[-1].compose(reward).evaluate(TASK, episodes=16, policy="gpi")[TASK]
        )
        returns["while learning, with GPI"].append(earned(run))
        returns["while learning, from scratch"].append(earned(alone))
        returns["the difference"].append(earned(run) - earned(alone))
    print("mean return | by seed | mean")
    for name, values in returns.items():
        print(f"{name} | {over_seeds(values, digits=1)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
