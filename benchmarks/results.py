"""Makes and reads runs, and sums up seeds, for the benchmarks."""

import contextlib
import csv
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from scipy import stats

_SETTLING_SECONDS = 3


def command(config, run, *arguments):
    """The `train` command for a preset or a mapping."""
    if isinstance(config, dict):
        run.parent.mkdir(parents=True, exist_ok=True)
        run.with_name(f"{run.name}.yaml").write_text(json.dumps(config))
        config = run.with_name(f"{run.name}.yaml")
    return [sys.executable, "-m", "habitus", "train", config, *arguments, "--out", run]


def train(config, run, *arguments):
    ended = subprocess.run(command(config, run, *arguments), capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stderr)
    return run


def progress(config, *arguments, seed, env=None):
    """Trains until it is closed. Yields the seconds since the command, the counts, and the latest return."""
    with tempfile.TemporaryDirectory() as folder:
        run, began = Path(folder, "run"), time.time()
        line = command(config, run, f"seed={seed}", *arguments)
        with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=env) as process:
            try:
                while process.poll() is None:
                    time.sleep(0.2)
                    with contextlib.suppress(FileNotFoundError):
                        status = json.loads((run / "status.json").read_bytes())
                        seconds = (run / "status.json").stat().st_mtime - began
                        yield status | {"seconds": seconds, "return": max(status["returns"].values(), default=None)}
                sys.exit(process.stderr.read())
            finally:
                process.terminate()


def steady_rate(points, seconds):
    """Steps and updates a second, over `seconds` that begin a little after the first update.

    Steps come in bursts, so where their ratio to updates is fixed, updates are the finer measure.
    """
    with contextlib.closing(points):
        began = next(point for point in points if point["updates"])["seconds"]
        moves = (now for before, now in itertools.pairwise(points) if now["updates"] > before["updates"])
        first = next(point for point in moves if point["seconds"] > began + _SETTLING_SECONDS)
        last = next(point for point in moves if point["seconds"] > first["seconds"] + seconds)
    return [(last[key] - first[key]) / (last["seconds"] - first["seconds"]) for key in ("steps", "updates")]


def curve(run, task, phase):
    """The control's mean evaluation return on `task`, by step, during `phase`."""
    returns = defaultdict(list)
    with (run / "evaluations.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if (row["task"], row["phase"], row["policy"]) == (task, str(phase), "control"):
                returns[int(row["step"])].append(float(row["return"]))
    return {step: fmean(values) for step, values in returns.items()}


def over_seeds(values, digits=0):
    """Each seed's value, their mean, and the half-width of its 95% Student interval."""
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{', '.join(f'{value:.{digits}f}' for value in values)} | {fmean(values):.{digits}f} ± {half:.{digits}f}"


def spread(values, digits=0):
    """The median of repeated timings, and their range."""
    return f"{median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"
