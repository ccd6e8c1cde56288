"""What the system around the learning costs, on walker with the defaults. Run nothing else meanwhile.

`ray`: the wait for the first update, and Ray against one thread. `networks`: MDL-C, λ-features and checkpoints.

Usage: python benchmarks/overheads.py OUT [ray|networks]
"""

import contextlib
import itertools
import json
import sys
from pathlib import Path

from results import progress, spread, steady_rate, train

ROUNDS = 3
WALK = {"phases": [{"tasks": "dmc/walker-walk", "steps": 1_000_000}], "actors": {"backend": "native"}}
SEQUENCE = {
    **WALK,
    "phases": [{"tasks": f"dmc/walker-{name}", "steps": 40_000} for name in ("stand", "walk")],
    "evaluation": {"every": None, "episodes": 1},
    "checkpoint": {"every_seconds": 10},
}
NETWORKS = {
    "control alone": [],
    "MDL-C": ["default_policy={kind: mdlc, final_updates: 2000}"],
    "λ-features": ["representation=lambda_features"],
}


def first_update(seed):
    with contextlib.closing(progress(WALK, seed=seed)) as points:
        return next(point for point in points if point["updates"])["seconds"]


def ray(out):
    first_update(seed=0)  # It fills the cache.
    print("seconds to the first update |", spread([first_update(seed) for seed in range(5)], 1))
    ways = {"Ray": [], "one thread": ["--in-process"]}
    rates = {name: [] for name in ways}
    for seed, name in itertools.product(range(ROUNDS), ways):
        rates[name].append(steady_rate(progress(WALK, "evaluation.every=null", *ways[name], seed=seed), 10)[0])
    for name, own in rates.items():
        print(f"steps a second, {name} | {spread(own)}")
    print("Ray against one thread |", spread([a / b for a, b in zip(*rates.values(), strict=True)], 2))


def networks(out):
    brief = ["phases.0.steps=300", "phases.1.steps=300", "learners.compile=true", "--in-process"]
    for name, own in NETWORKS.items():
        train(SEQUENCE, out / f"warming {name}", *own, *brief)
    times = {name: [] for name in NETWORKS}
    for seed, name in itertools.product(range(ROUNDS), NETWORKS):
        run = train(SEQUENCE, out / f"{name} {seed}", f"seed={seed}", *NETWORKS[name])
        times[name].append(json.loads((run / "summary.json").read_bytes())["time"]["coordinator"])
    totals = {name: [sum(stages.values()) - stages["starting"] for stages in own] for name, own in times.items()}
    print("networks | seconds after the start | against the control alone | percent in checkpoints")
    for name, own in totals.items():
        ratios = [a / b for a, b in zip(own, totals["control alone"], strict=True)]
        paused = [100 * stages["checkpointing"] / total for stages, total in zip(times[name], own, strict=True)]
        print(f"{name} | {spread(own, 1)} | {spread(ratios, 2)} | {spread(paused, 1)}")


if __name__ == "__main__":
    for part in sys.argv[2:] or ("ray", "networks"):
        {"ray": ray, "networks": networks}[part](Path(sys.argv[1]))
