"""What a run's last policy keeps of each earlier task, over many more episodes than training evaluates.

Usage: python benchmarks/transfer_kept.py RUN [RUN ...]
"""

import sys
from pathlib import Path

import numpy as np

import habitus
from habitus.analysis.records import Record

EPISODES = 100


def returns(run):
    """By task, at the end of its last phase and at the end of the run. Both policies play the same episodes."""
    *earlier, last = (phase.tasks[0] for phase in Record(Path(run)).phases)
    phases = {task: phase for phase, task in enumerate(earlier) if task != last}
    return {
        task: [habitus.load(run, phase=at).evaluate(task, episodes=EPISODES)[task] for at in (phase, None)]
        for task, phase in phases.items()
    }


def main(*runs):
    measured = [*map(returns, runs)]
    print("task | as its phase ended | at the end | share | each run's share")
    for task in measured[0]:
        had, kept = np.transpose([its[task] for its in measured])
        shares = ", ".join(f"{share:.0%}" for share in kept / had)
        print(f"{task} | {had.mean():.0f} | {kept.mean():.0f} | {kept.mean() / had.mean():.1%} | {shares}")


if __name__ == "__main__":
    main(*sys.argv[1:])
