"""Prints the tables of docs/transfer.md from the scores that transfer.py has stored, and draws their figure.

Usage: python benchmarks/transfer_tables.py FILE [FIGURE.svg]
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from transfer import HALVES, METHODS, read

from habitus.analysis.figures import Panel, draw
from habitus.analysis.intervals import Band, student_mean

RESAMPLES = 10_000
LEARNED = 0.2
"""A task that ended its phase below this score has too little to lose for a share of it to mean much."""
DRAWN = "auto", "scratch", "fine-tuning", "ClonEx"
PAIRS = [
    *(("auto", other) for other in ("scratch", "fine-tuning", "RPO", "MDL-C", "ClonEx", "PackNet")),
    ("auto+RPO", "auto"),
    ("auto+MDL-C", "auto+RPO"),
    ("auto+GPI", "auto"),
]


class Runs:
    """The seeds of one method on one sequence."""

    def __init__(self, rows):
        self.tasks = rows[0]["tasks"]
        self.learning = np.array([row["learning"] for row in rows]) / 1000
        """[seeds, phases, evaluations]"""
        self.final = {task: np.mean([row["final"][task] for row in rows]) / 1000 for task in self.tasks}
        self.seconds = np.array([row["seconds"] for row in rows])
        self.later = self.learning[:, 1:].mean((1, 2))
        new = [phase for phase, task in enumerate(self.tasks) if phase and task not in self.tasks[:phase]]
        self.new = self.learning[:, new].mean((1, 2))

    def learned(self, task, before=None):
        """Its score at the end of its last phase."""
        return self.learning[:, max(at for at, its in enumerate(self.tasks[:before]) if its == task), -1].mean()

    def returned(self):
        """For each task that comes back, its first score as a share of its last."""
        again = [(at, task) for at, task in enumerate(self.tasks) if task in self.tasks[:at]]
        old = {at: self.learned(task, at) for at, task in again}
        return [self.learning[:, at, 0].mean() / score for at, score in old.items() if score >= LEARNED]

    def kept(self):
        """For each task but the last, its final score as a share of what it had."""
        old = {task: self.learned(task) for task in self.final if task != self.tasks[-1]}
        return [self.final[task] / score for task, score in old.items() if score >= LEARNED]


def ratio(ours, theirs):
    """Of the means over sequences. The bootstrap draws the seeds of each sequence and method apart."""
    rng = np.random.default_rng(0)

    def drawn(sequences):
        return sum(rng.choice(seeds, (RESAMPLES, len(seeds))).mean(1) for seeds in sequences)

    low, high = np.percentile(drawn(ours) / drawn(theirs), [2.5, 97.5])
    return f"{sum(map(np.mean, ours)) / sum(map(np.mean, theirs)):.2f} ({low:.2f} to {high:.2f})"


def mean(seeds):
    estimate = student_mean(seeds)
    return f"{estimate.value:.2f} ± {estimate.high - estimate.value:.2f}"


def shares(values):
    return f"{np.mean(values):.0%} ({min(values):.0%})" if values else ""


def table(heads, rows):
    for cells in heads, ["---"] * len(heads), *rows:
        print(f"| {' | '.join(map(str, cells))} |")
    print()


def tables(runs, sequences):
    def pooled(method, measure, as_for=None):
        return [getattr(runs[method][sequence], measure) for sequence in runs[as_for or method]]

    def each(method, cell):
        return [cell(sequence) if sequence in runs[method] else "" for sequence in sequences]

    def seconds(method):
        return sum(map(np.mean, pooled(method, "seconds")))

    def gathered(method, measure):
        return shares([share for of_sequence in pooled(method, measure) for share in of_sequence()])

    table(
        ["Method", "Seeds", *sequences, "Mean", "Back", "Kept"],
        [
            [
                method,
                min(map(len, pooled(method, "later"))),
                *each(method, lambda sequence, its=its: mean(its[sequence].later)),
                f"{np.mean([*map(np.mean, pooled(method, 'later'))]):.2f}" * (len(its) == len(sequences)),
                gathered(method, "returned"),
                gathered(method, "kept"),
            ]
            for method, its in runs.items()
        ],
    )
    table(
        ["Ratio", "All later phases", "New tasks alone", *sequences],
        [
            [
                f"{ours} / {theirs}",
                *(ratio(pooled(ours, measure), pooled(theirs, measure, ours)) for measure in ("later", "new")),
                *each(ours, lambda its, pair=(ours, theirs): ratio(*([runs[method][its].later] for method in pair))),
            ]
            for ours, theirs in PAIRS
            if {ours, theirs} <= runs.keys()
        ],
    )
    print(f"auto takes {seconds('auto') / seconds('fine-tuning'):.2f} times as long as fine-tuning.\n")
    longest = max(sequences, key=lambda sequence: len(runs["scratch"][sequence].tasks))
    table(
        [f"Method, on {longest}", "The first phase", "The last"],
        [
            [method, *(mean(its[longest].learning[:, at].mean(1)) for at in (0, -1))]
            for method, its in runs.items()
            if longest in its
        ],
    )


def figure(runs, sequences):
    def panel(sequence):
        phases = np.arange(len(runs["scratch"][sequence].tasks))
        bands = {name: Band(phases, runs[name][sequence].learning.mean(2)) for name in DRAWN if name in runs}
        return Panel(f"transfer-{sequence}", "Phase", "Mean score while learning", bands)

    return draw([*map(panel, sequences)], spread="se")


def main(file, figure_file=None):
    rows = defaultdict(list)
    for row in read(Path(file)):
        rows[row["method"], row["sequence"]].append(row)
    sequences = [name for half in HALVES.values() for name in half if ("scratch", name) in rows]
    runs = {method: {its: Runs(rows[method, its]) for its in sequences if (method, its) in rows} for method in METHODS}
    runs = {method: its for method, its in runs.items() if its}
    tables(runs, sequences)
    if figure_file:
        Path(figure_file).write_text(figure(runs, sequences), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
