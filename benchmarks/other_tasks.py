"""What do SAC's defaults, and the preset `sample-efficient`, learn in 100,000 steps?

Usage: python benchmarks/other_tasks.py OUT [RECIPE ...] [TASK ...] [SEED ...]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from results import curve, over_seeds, train

from habitus.orchestration.runtime.capacity import usable_cpus

STEPS = 100_000
HARD = ["dmc/cheetah-run", "dmc/finger-spin", "dmc/quadruped-walk", "dmc/walker-run"]
EASY = ["dmc/ball_in_cup-catch", "dmc/cartpole-swingup", "dmc/reacher-easy"]
UNSEEN = ["dmc/hopper-stand", "dmc/pendulum-swingup", "gym/InvertedDoublePendulum-v5", "gym/Walker2d-v5"]
"""No setting was chosen on these. The episodes of the last two terminate."""
RECIPES = {"defaults": HARD + EASY + UNSEEN, "earlier": HARD + EASY + UNSEEN, "sample-efficient": HARD + UNSEEN[-1:]}
"""The tasks of each. `earlier` has the action repeat and the entropy target of release 0.1.0."""


def final_return(out, recipe, task, seed):
    settings = [f"seed={seed}", f"phases={{tasks: {task}, steps: {STEPS}}}", "evaluation={every: null, episodes: 10}"]
    if recipe == "earlier":
        settings += ["control.continuous_entropy=-0.5", f"action_repeat={1 + task.startswith('dmc/')}"]
    config, run = recipe if recipe == "sample-efficient" else {}, out / recipe / f"{task.partition('/')[2]}-{seed}"
    return curve(train(config, run, *settings, "learners.threads=1", "--in-process"), task, 0)[STEPS]


def main(out, *only):
    seeds = [int(name) for name in only if name.isdecimal()] or [31, 32, 33]
    recipes, tasks = [name for name in RECIPES if name in only] or RECIPES, [name for name in only if "/" in name]
    with ThreadPoolExecutor(usable_cpus()) as pool:
        jobs = {
            (recipe, task): [pool.submit(final_return, Path(out), recipe, task, seed) for seed in seeds]
            for recipe in recipes
            for task in tasks or RECIPES[recipe]
        }
        print("recipe | task | by seed | mean")
        for (recipe, task), runs in jobs.items():
            print(f"{recipe} | {task} | {over_seeds([run.result() for run in runs])}", flush=True)
    for recipe in (recipe for recipe in recipes if all((recipe, task) in jobs for task in HARD)):
        means = [fmean(jobs[recipe, task][at].result() for task in HARD) for at in range(len(seeds))]
        print(f"{recipe} | the four hard tasks | {over_seeds(means)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
