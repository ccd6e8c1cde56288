"""Are the defaults tuned to walker? Trains six other tasks for 100,000 steps, beside a published SAC.

Usage: python benchmarks/other_tasks.py OUT [SEED ...]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from results import curve, over_seeds, train

from habitus.orchestration.runtime.capacity import usable_cpus

STEPS = 100_000
# The lowest and highest of the three seeds at 100,000 steps, in the SAC results that accompany TD-MPC2
# (Hansen et al., 2024): results/sac/ of github.com/nicklashansen/tdmpc2.
PUBLISHED = {
    "dmc/ball_in_cup-catch": (949, 970),
    "dmc/cartpole-swingup": (826, 845),
    "dmc/cheetah-run": (237, 362),
    "dmc/finger-spin": (744, 774),
    "dmc/quadruped-walk": (20, 87),
    "dmc/reacher-easy": (68, 813),
}


def final_return(out, task, seed):
    config = {"seed": seed, "phases": {"tasks": task, "steps": STEPS}, "evaluation": {"every": None, "episodes": 10}}
    return curve(train(config, out / f"{task.partition('/')[2]}-{seed}", "--in-process"), task, 0)[STEPS]


def main(out, *seeds):
    seeds = [*map(int, seeds)] or [31, 32, 33]
    with ThreadPoolExecutor(usable_cpus()) as pool:
        jobs = {task: [pool.submit(final_return, Path(out), task, seed) for seed in seeds] for task in PUBLISHED}
    print("task | by seed | mean | published range | the mean is")
    for task, (low, high) in PUBLISHED.items():
        returns = [job.result() for job in jobs[task]]
        place = "below" if fmean(returns) < low else "above" if fmean(returns) > high else "within"
        print(f"{task} | {over_seeds(returns)} | {low} to {high} | {place}")


if __name__ == "__main__":
    main(*sys.argv[1:])
