"""DQN with no bonus, and with one from successor or first-occupancy features, in seas of several depths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from habitus.analysis.figures import Bars, Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.studies.bench import Bench
from habitus.studies.claims import beats, effect
from habitus.studies.findings import Findings
from habitus.tasks.finite import DeepSea

_METHODS = {
    "DQN": [],
    "DQN + SF": [
        "representation={kind: shared_features, occupancy: successor, bonus: 0.01, reconstruction_weight: 0.001}"
    ],
    "DQN + FF": ["representation=shared_features"],
}
"""As in Table 6.3."""
_DQN = {"kind": "dqn", "hidden": [64, 64], "batch_size": 32, "n_step": 1, "polyak": 0.25, "layer_norm": False}


@dataclass(frozen=True)
class Scale:
    sizes: Sequence[int]
    episodes: tuple[int, int]
    """The fewest and the most. Between them a sea of size N has 2^N, since no later one can change the score."""
    seeds: int


QUICK, DECISIVE = Scale((5, 7, 9), (500, 500), 4), Scale(tuple(range(5, 13)), (500, 10_000), 16)
FULL = Scale(tuple(range(5, 51, 3)), (10_000, 10_000), 5)


def run(bench: Bench, scale: Scale) -> Findings:
    experiments = [bench.compare(f"size-{n}", _config(n, scale), _METHODS, scale.seeds) for n in scale.sizes]
    # By method and size, [seeds, episodes].
    returns = {
        name: [np.array([*map(_returns, experiment.variants[at].records)]) for experiment in experiments]
        for at, name in enumerate(_METHODS)
    }
    scores = {name: score(its, scale.sizes) for name, its in returns.items()}
    found = {name: np.transpose([(sea > 0.5).mean(-1) for sea in its]) for name, its in returns.items()}
    optimal = score([np.full_like(sea, DeepSea.best_return) for sea in returns["DQN"]], scale.sizes)
    bands = {name: Band(np.array(scale.sizes), shares) for name, shares in found.items()}
    return Findings(
        {
            "bsuite's score": scores,
            "share of dives that find the treasure": {n: its.mean(1) for n, its in found.items()},
        },
        beats("First-occupancy features solve more seas than {}", "Fig. 6.10", scores, "DQN + FF", scale=1),
        [
            effect("The optimal policy solves more seas than DQN", "Fig. 6.10", optimal, scores["DQN"], scale=1),
            effect("DQN learns the smallest sea", "", found["DQN"][:, 0], 0.5 ** scale.sizes[0]),
        ],
        [Panel("DeepSea", "size", "share of dives that find the treasure", bands), Bars("All sizes", "score", scores)],
    )


def score(returns: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """By seed, the share of the sizes N in which the mean regret falls under 0.9 within 2^N episodes."""
    regrets = [DeepSea.best_return - sea[:, : 2**size - 1] for sea, size in zip(returns, sizes, strict=True)]
    solved: np.ndarray = np.mean([(its.cumsum(-1) / np.ones_like(its).cumsum(-1) < 0.9).any(-1) for its in regrets], 0)
    return solved


def _config(size: int, scale: Scale) -> dict[str, Any]:
    episodes = int(np.clip(2**size, *scale.episodes))
    task = {"id": "gym/habitus/DeepSea-v0", "name": "sea", "kwargs": {"size": size}}
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": size * episodes}],
        "control": {**_DQN, "double": False, "epsilon_fade": 0, "warmup_steps": 100, "updates_per_step": 1},
        "actors": {"envs": 1, "unroll": size},
        "replay": {"capacity": 10_000},
        "evaluation": {"every": None, "episodes": 1},
    }


def _returns(record: Record) -> list[float]:
    return [earned for _, earned in record.episodes["sea"]]
