"""Learning to forage in two rooms whose rewards halve at each visit, with each assumed λ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from habitus import tabular
from habitus.analysis.curves import Curve
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.studies.bench import Bench, lambda_features
from habitus.studies.findings import Findings, best

_ROOMS: dict[str, Any] = {
    "layout": "A.......B ......... ......... ......... ####.#### C........ ......... ......... ........S",
    "rewards": {"A": 10, "B": 5, "C": 5},
    "moves": "^>v<o",
}
_TRUE, _STEPS, _POINTS = 0.5, 100, 20
_DECAYS = {f"λ = {decay}": decay for decay in (0, _TRUE, 1)}
_DEPLETIONS = {"Q_λ-learning": tabular.Depletion(_TRUE), "replenishing": tabular.Depletion(_TRUE, "elapsed", 0.1)}


@dataclass(frozen=True)
class Scale:
    tabular_episodes: int
    tabular_seeds: int
    recurrent_episodes: int
    recurrent_seeds: int


QUICK, FULL = Scale(500, 10, 600, 3), Scale(500, 30, 7500, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    grid = tabular.Grid(**_ROOMS)
    returns = {
        setting: {
            name: tabular.q_lambda_learning(
                *(grid, grid.cell_rewards, depletion, scale.tabular_episodes, _STEPS),
                decay=decay,
                discount=0.95,
                runs=scale.tabular_seeds,
                seed=1,
            ).returns
            for name, decay in _DECAYS.items()
        }
        for setting, depletion in _DEPLETIONS.items()
    }
    variants = {name: lambda_features(f"decay={decay}", "corrects=true", "every=1") for name, decay in _DECAYS.items()}
    experiment = bench.compare("recurrent", _config(scale.recurrent_episodes), variants, scale.recurrent_seeds)
    returns["recurrent A2C"] = {v.name: np.array([*map(_returns, v.records)]) for v in experiment.variants}

    measures = {
        setting: {name: returns[:, -returns.shape[1] // 5 :].mean(1) for name, returns in by_decay.items()}
        for setting, by_decay in returns.items()
    }
    claims = [
        best(f"The true λ ends highest: {setting}", figure, measures[setting], f"λ = {_TRUE}")
        for setting, figure in zip(measures, ("Fig. 7.4", "Fig. 7.19", "Fig. 7.4"), strict=True)
    ]
    panels = [
        Panel(setting, "episodes", "return", {name: _band(returns) for name, returns in by_decay.items()})
        for setting, by_decay in returns.items()
    ]
    return Findings(
        {f"return in the last fifth, {setting}": returns for setting, returns in measures.items()}, claims, panels
    )


def _config(episodes: int) -> dict[str, Any]:
    wrapper = {"id": "habitus.tabular:Diminishing", "kwargs": {"decay": _TRUE}}
    task = {"id": "gym/habitus/Grid-v0", "name": "rooms", "kwargs": _ROOMS, "wrappers": [wrapper], "time_limit": _STEPS}
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": episodes * _STEPS}],
        "control": {
            "kind": "impala",
            "synchronous": True,
            "hidden": [],
            "batch_size": 4,
            "unroll": 25,
            "learning_rate": 2e-3,
        },
        # The λ-features describe the behaviour that replay holds, so it holds only the latest.
        "replay": {"capacity": 4000},
        "evaluation": {"every": None, "episodes": 1},
    }


def _returns(record: Record) -> list[float]:
    return [earned for _, earned in record.episodes["rooms"]]


def _band(returns: np.ndarray) -> Band:
    size = -(-returns.shape[1] // _POINTS)
    return Band.of(
        [[Curve.of((np.arange(len(seed_returns)) // size + 1) * size, seed_returns)] for seed_returns in returns]
    )
