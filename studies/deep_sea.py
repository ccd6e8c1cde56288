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
    episodes: int
    seeds: int


QUICK, DECISIVE = Scale((5, 10), 500, 3), Scale((5, 10, 14, 20), 3000, 6)
FULL = Scale(tuple(range(10, 51, 4)), 10_000, 5)


def run(bench: Bench, scale: Scale) -> Findings:
    experiments = [bench.compare(f"size-{n}", _config(n, scale.episodes), _METHODS, scale.seeds) for n in scale.sizes]
    # By method, [sizes, seeds, episodes].
    returns = {
        name: np.array([[*map(_returns, experiment.variants[at].records)] for experiment in experiments])
        for at, name in enumerate(_METHODS)
    }
    scores = {name: score(its, scale.sizes) for name, its in returns.items()}
    found = {name: (its > 0.5).mean(-1).T for name, its in returns.items()}
    optimal = score(np.full_like(returns["DQN"], DeepSea.best_return), scale.sizes)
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


def score(returns: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """By seed, the share of the sizes N in which the mean regret falls under 0.9 within 2^N episodes."""
    episodes = np.arange(1, returns.shape[-1] + 1)
    low = (DeepSea.best_return - returns).cumsum(-1) / episodes < 0.9
    solved: np.ndarray = (low & (episodes < 2.0 ** np.reshape(sizes, (-1, 1, 1)))).any(-1).mean(0)
    return solved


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


def _returns(record: Record) -> list[float]:
    return [earned for _, earned in record.episodes["sea"]]
