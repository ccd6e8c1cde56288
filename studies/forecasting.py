"""Prognosticator's forecasts against plain policy gradients, as a recommender's and a goal reacher's rewards move."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench, summary
from habitus.studies.claims import BySeed, Claim, beats, effect
from habitus.studies.findings import Findings

TASKS = {"recommender": ("Recommender", 1), "reacher": ("GoalReacher", 13)}
"""Each with its id, and the steps of an episode."""
ESTIMATORS = {"Pro-OLS": "ols", "Pro-WLS": "wls", "ONPG": "newest", "FTRL-PG": "all"}
KEYS = "every", "gradient_steps", "features", "clip", "entropy_weight", "learning_rate"
SETTINGS: dict[tuple[str, str], tuple[float, ...]] = {
    ("recommender", "Pro-OLS"): (1, 30, 7, 5, 0.02, 0.003),
    ("recommender", "Pro-WLS"): (5, 50, 3, 15, 0.02, 0.03),
    ("recommender", "ONPG"): (1, 1, 3, 10, 0.02, 0.1),
    ("recommender", "FTRL-PG"): (5, 10, 3, 10, 0.2, 0.003),
    ("reacher", "Pro-OLS"): (1, 10, 5, 10, 0.2, 0.01),
    ("reacher", "Pro-WLS"): (1, 30, 3, 10, 0.2, 0.001),
    ("reacher", "ONPG"): (1, 1, 3, 10, 0.2, 0.003),
    ("reacher", "FTRL-PG"): (5, 10, 3, 10, 0.2, 0.01),
}
"""The values of those keys, but `every` is in episodes. benchmarks/forecasting_settings.py chose the last two."""
_STILL = 400
"""The time at which the rewards stand still at speed 0. At time 0, the recommender's are all 0."""
_SOURCE = "Chandak et al. (2020), Fig. 4"


@dataclass(frozen=True)
class Scale:
    episodes: int
    seeds: int
    speeds: tuple[int, ...] = (0, 1, 2, 3, 4)


QUICK, DECISIVE, FULL = Scale(1000, 2, speeds=(0, 2)), Scale(1000, 8), Scale(1000, 30)


def run(bench: Bench, scale: Scale) -> Findings:
    measures: dict[str, BySeed] = {}
    claims, controls, panels = list[Claim](), [], []
    for task in TASKS:
        variants = {name: overrides(task, name, SETTINGS[task, name]) for name in ESTIMATORS}
        returns: dict[str, list[list[float]]] = {name: [] for name in ESTIMATORS}
        for speed in scale.speeds:
            experiment = bench.compare(f"{task}-{speed}", config(task, speed, scale.episodes), variants, scale.seeds)
            for variant in experiment.variants:
                returns[variant.name].append(variant.by_seed(lambda record: summary(record)["reward"] / scale.episodes))
            measures[f"mean return, {task} at speed {speed}"] = {name: by[-1] for name, by in returns.items()}
        moving = {name: np.array(by)[np.array(scale.speeds) > 0].mean(0) for name, by in returns.items()}
        measures[f"mean return, {task} at the speeds above 0"] = moving
        for name in "Pro-OLS", "Pro-WLS":
            claims += beats(
                f"{name} earns more than {{}} as the {task} moves", _SOURCE, moving, name, ["ONPG", "FTRL-PG"]
            )
        still = returns["FTRL-PG"][scale.speeds.index(0)]
        controls.append(effect(f"FTRL-PG earns more if the {task} stands still", _SOURCE, still, moving["FTRL-PG"]))
        bands = {name: Band(np.array(scale.speeds), np.transpose(by)) for name, by in returns.items()}
        panels.append(Panel(task, "speed", "mean return while learning", bands))
    return Findings(measures, claims, controls, panels)


def overrides(task: str, method: str, settings: tuple[float, ...]) -> list[str]:
    own: dict[str, Any] = dict(zip(KEYS, settings, strict=True))
    own |= {"estimator": ESTIMATORS[method], "every": own["every"] * TASKS[task][1]}
    return [*(f"control.{key}={value}" for key, value in own.items()), "normalise.observations=none"]


def config(task: str, speed: int, episodes: int) -> dict[str, Any]:
    name, length = TASKS[task]
    drift = {"at": {0: 0, 1: speed * episodes}, "lipschitz": speed / length} if speed else {"at": {0: _STILL}}
    rmsprop = {"betas": [0, 0.99]}
    return {
        "seed": 101,
        "phases": {
            "tasks": {"id": f"gym/habitus/{name}-v0", "name": task, "drift": {"of": "attribute.time", **drift}},
            "steps": episodes * length,
        },
        "control": {"kind": "prognosticator", "hidden": [32] * (task == "reacher"), "optimiser": rmsprop},
        "replay": {"shards": 1},
        "evaluation": {"every": None, "episodes": 1},
        "learners": {"compile": False},
    }
