"""Chooses a learning rate and an entropy weight for one method of the study `forecasting`, from a grid that all share.

It runs at speed 2, on seeds that the study does not use, and prints the best setting first.

Usage: python benchmarks/forecasting_settings.py OUT TASK METHOD [JOBS]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from habitus.studies import forecasting
from habitus.studies.bench import Bench, summary

RATES, ENTROPY_WEIGHTS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3), (0.02, 0.2)
SPEED, EPISODES, SEEDS = 2, 1000, 2


def main(out, task, method, jobs=None):
    others = forecasting.SETTINGS[task, method][:-2]
    variants = {
        f"entropy {weight} rate {rate}": forecasting.overrides(task, method, (*others, weight, rate))
        for weight, rate in product(ENTROPY_WEIGHTS, RATES)
    }
    bench = Bench(Path(out), jobs=jobs and int(jobs), quiet=True, offset=-100)
    found = bench.compare(f"{task}-{method}", forecasting.config(task, SPEED, EPISODES), variants, SEEDS)
    returns = {v.name: v.by_seed(lambda record: summary(record)["reward"] / EPISODES) for v in found.variants}
    for name in sorted(returns, key=lambda name: -np.mean(returns[name])):
        print(task, method, name, f"{np.mean(returns[name]):.3g}", np.round(returns[name], 3), sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
