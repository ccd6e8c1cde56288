"""Trains methods on the sequences of docs/transfer.md, and adds each run's scores to a file of JSON lines.

A run that the file has is not trained again.

Usage: python benchmarks/transfer.py OUT FILE [tuning | testing | SEQUENCE ...] [METHOD ...] [SEED ...]
"""

import json
import sys
from pathlib import Path

import habitus
from habitus.analysis.records import Record
from habitus.analysis.scores import Scorings

HALVES = {"tuning": ["walker", "cartpole", "rooms", "reach"], "testing": ["cheetah", "reacher", "metaworld", "maze"]}
"""No setting may be chosen on the second half."""
SEEDS = {"tuning": range(1, 4), "testing": range(101, 106)}
KEPT, AUTO = "control.reset=false", "control.reset=auto"
METHODS = {
    "scratch": [],
    "fine-tuning": [KEPT],
    "RPO": ["default_policy=rpo"],
    "MDL-C": ["default_policy=mdlc"],
    "ClonEx": [KEPT, "retention={kind: clonex, weight: 5}"],
    "PackNet": ["retention=packnet"],
    "auto": [AUTO],
    "auto+distillation": [AUTO, "retention=distillation"],
    "auto+RPO": [AUTO, "default_policy=rpo"],
    "auto+MDL-C": [AUTO, "default_policy=mdlc"],
    "auto+GPI": [AUTO, "representation={kind: lambda_features, compose: {enabled: true}}"],
}
REFUSED = {"auto+GPI": {"rooms", "reach", "maze"}}
"""GPI needs an off-policy control, and these sequences have `ppo`."""


def read(file):
    return [*map(json.loads, file.read_text(encoding="utf-8").splitlines())] if file.exists() else []


def scores(run):
    """Scores are in thousandths. These sequences fix each task's range, so they do not depend on other runs."""
    record = Record(run)
    scorings = Scorings(list(record.returns), [record])
    curves = {task: scorings.of(record, task).scores(record) for task in record.returns}
    during = [curves[phase.tasks[0]].during(phase) for phase in record.phases]
    summary = json.loads((run / "summary.json").read_bytes())
    extra = record.scalars.get("auto_reset/extra_updates")
    return {
        "seconds": round(summary["seconds"], 1),
        "updates": summary["updates"],
        "extra_updates": round(extra.values[-1]) if extra else 0,
        "every": record.config["evaluation"]["every"],
        "tasks": [phase.tasks[0] for phase in record.phases],
        "learning": [[round(1000 * score) for score in curve.values] for curve in during],
        "final": {task: round(1000 * curve.values[-1]) for task, curve in curves.items()},
    }


def measure(out, file, sequence, methods, seed):
    """One seed of all methods at a time, so that a machine's changes of speed fall on all alike."""
    known = {row["method"] for row in read(file) if (row["sequence"], row["seed"]) == (sequence, seed)}
    known |= {method for method, sequences in REFUSED.items() if sequence in sequences}
    if variants := {method: METHODS[method] for method in methods if method not in known}:
        folder = habitus.compare(
            f"transfer-{sequence}", [f"seed={seed}"], variants=variants, seeds=1, out=out / sequence, quiet=True
        )
        for run in folder.glob(f"*/seed-{seed}"):
            if (method := Record(run).config["name"]) in variants:
                row = {"sequence": sequence, "method": method, "seed": seed, **scores(run)}
                with file.open("a", encoding="utf-8") as lines:
                    print(json.dumps(row, separators=(",", ":")), file=lines)


def main(out, file, *only):
    halves = {sequence: half for half, sequences in HALVES.items() for sequence in sequences}
    if unknown := [name for name in only if not (name.isdecimal() or name in {*HALVES, *halves, *METHODS})]:
        sys.exit(f"{unknown[0]} is no half, sequence, method or seed.")
    sequences = [name for name, half in halves.items() if name in only or half in only] or HALVES["tuning"]
    for sequence in sequences:
        for seed in [int(name) for name in only if name.isdecimal()] or SEEDS[halves[sequence]]:
            measure(Path(out), Path(file), sequence, [name for name in METHODS if name in only] or METHODS, seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
