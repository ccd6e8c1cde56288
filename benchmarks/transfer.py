"""Does the default policy help? Trains the quickstart four ways, and compares the returns of its last task.

Usage: python benchmarks/transfer.py OUT [SEED ...]
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from results import curve, over_seeds, train

VARIANTS = {
    "mdlc": [],
    "none": ["default_policy.kind=none"],
    "fine-tuning": ["default_policy.kind=none", "control.reset=false"],
    # Unlike `none`, this fits its normaliser to walker-run.
    "alone": ["default_policy.kind=none", "phases=[{tasks: dmc/walker-run, steps: 80_000}]"],
}
# The representation has no effect on the control, so it is left out.
SHARED = ["representation.kind=none", "evaluation.episodes=2", "--in-process"]


def main(out, *seeds):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {
            (name, seed): pool.submit(train, "quickstart", Path(out, f"{name}-{seed}"), f"seed={seed}", *own, *SHARED)
            for seed in seeds or (11, 12, 13)
            for name, own in VARIANTS.items()
        }
    print("variant | mean over walker-run, by seed | mean | final walker-run | mean | final walker-walk | mean")
    means = {}
    for variant in VARIANTS:
        runs = [job.result() for (name, _), job in jobs.items() if name == variant]
        running = [list(curve(run, "dmc/walker-run", 0 if variant == "alone" else 2).values())[-8:] for run in runs]
        columns = [[*map(fmean, running)], [returns[-1] for returns in running]]
        if variant != "alone":
            columns.append([curve(run, "dmc/walker-walk", 1)[180_000] for run in runs])
        means[variant] = fmean(columns[0])
        print(" | ".join([variant, *map(over_seeds, columns)]))
    print(", ".join(f"{variant} / none = {mean / means['none']:.2f}" for variant, mean in means.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
