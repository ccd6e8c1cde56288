"""Returns by task and phase, from a run's `evaluations.csv`."""

import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean


def task_phase_matrix(run: Path, policy: str = "control") -> dict[str, dict[int, float]]:
    """By task and phase, the mean return of the phase's last evaluation."""
    returns: defaultdict[tuple[str, int], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with (run / "evaluations.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            if row["policy"] == policy:
                returns[row["task"], int(row["phase"])][int(row["step"])].append(float(row["return"]))
    matrix: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for (task, phase), by_step in returns.items():
        matrix[task][phase] = fmean(by_step[max(by_step)])
    return dict(matrix)
