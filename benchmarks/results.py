"""Makes and reads runs, and sums up seeds, for the benchmarks."""

import csv
import json
import subprocess
import sys
from collections import defaultdict
from statistics import fmean

from scipy import stats


def train(config, run, *arguments):
    """Runs the `train` command on a preset or a mapping, and returns `run`."""
    if isinstance(config, dict):
        run.parent.mkdir(parents=True, exist_ok=True)
        run.with_name(f"{run.name}.yaml").write_text(json.dumps(config))
        config = run.with_name(f"{run.name}.yaml")
    command = [sys.executable, "-m", "habitus", "train", config, *arguments, "--out", run]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stderr)
    return run


def curve(run, task, phase):
    """The control's mean evaluation return on `task`, by step, during `phase`."""
    returns = defaultdict(list)
    with (run / "evaluations.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if (row["task"], row["phase"], row["policy"]) == (task, str(phase), "control"):
                returns[int(row["step"])].append(float(row["return"]))
    return {step: fmean(values) for step, values in returns.items()}


def over_seeds(values):
    """Each seed's value, their mean, and the half-width of its 95% Student interval."""
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{', '.join(f'{value:.0f}' for value in values)} | {fmean(values):.0f} ± {half:.0f}"
