"""DQN with no bonus, and with one from successor or first-occupancy features, in seas of several depths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.studies.bench import Bench, lambda_features
from habitus.studies.findings import Findings, best

_SHARED = ("features.kind=learned", "features.train_for=1", "hidden=[64]", "batch_size=32", "every=1", "n_step=1")
_METHODS = {
    "DQN": [],
    "DQN + SF": lambda_features(*_SHARED, "decay=1", "bonus=0.01"),
    "DQN + FF": lambda_features(*_SHARED, "decay=0", "bonus=0.05", "features.threshold=0.75"),
}
_DQN = {"kind": "dqn", "hidden": [64, 64], "batch_size": 32, "n_step": 1, "polyak": 0.25, "layer_norm": False}


@dataclass(frozen=True)
class Scale:
    sizes: Sequence[int]
    episodes: int
    seeds: int


QUICK, FULL = Scale((5, 8), 300, 3), Scale(tuple(range(10, 51, 4)), 10_000, 5)


def run(bench: Bench, scale: Scale) -> Findings:
    experiments = [bench.compare(f"size-{n}", _config(n, scale.episodes), _METHODS, scale.seeds) for n in scale.sizes]
    found = {
        name: np.transpose([experiment.variants[at].by_seed(_found) for experiment in experiments])
        for at, name in enumerate(_METHODS)
    }
    shares = {name: shares.mean(1) for name, shares in found.items()}
    measures = {"share of dives that find the treasure, over all sizes": shares}
    measures["share of sizes in which over a tenth do"] = {
        name: (shares > 0.1).mean(1) for name, shares in found.items()
    }
    bands = {name: Band(np.array(scale.sizes), shares) for name, shares in found.items()}
    return Findings(
        measures,
        [best("First-occupancy features explore best", "Fig. 6.10", shares, "DQN + FF")],
        [Panel("DeepSea", "size", "share of dives that find the treasure", bands)],
    )


def _config(size: int, episodes: int) -> dict[str, Any]:
    task = {"id": "gym/habitus/DeepSea-v0", "name": "sea", "kwargs": {"size": size}}
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": size * episodes}],
        "control": {**_DQN, "double": False, "epsilon_fade": 0, "warmup_steps": 100, "updates_per_step": 1},
        "actors": {"envs": 1, "unroll": size},
        "replay": {"capacity": 10_000},
        "evaluation": {"every": None, "episodes": 1},
    }


def _found(record: Record) -> float:
    return float(np.mean([earned > 0.5 for _, earned in record.episodes["sea"]]))
