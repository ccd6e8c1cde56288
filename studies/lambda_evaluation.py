"""The value of a fixed policy whose reward halves at each visit, by the λR with the true λ and by the SR."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from habitus import tabular
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.networks.features import fit_rewards, reward_moments
from habitus.studies import offline
from habitus.studies.bench import Bench
from habitus.studies.findings import BySeed, Findings, judge

_GRID = tabular.Grid(".... ..G. .... ....", {"G": 1})
_POLICY = _GRID.policy(">>>v ^^<< ^^<< ^^<<")
_DISCOUNT, _TRUE, _POINTS, _EPISODE = 0.9, 0.5, 20, 10
_DECAYS = {"λ = 0.5, the truth": _TRUE, "λ = 1": 1.0}


@dataclass(frozen=True)
class Scale:
    episodes: int
    updates: int
    seeds: int


QUICK, FULL = Scale(1500, 600, 3), Scale(1500, 6000, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    exact = tabular.lambda_representation(_GRID.chain(_POLICY), _DISCOUNT, _TRUE) @ _GRID.cell_rewards
    methods = {
        "dynamic programming": (_by_sweeps, "sweeps", 2 * _POINTS),
        "tabular TD": (_by_td, "episodes", scale.episodes),
        "Laplacian λ-features": (_by_features, "updates", scale.updates),
    }
    measures: dict[str, BySeed] = {"mean square of the true values": {"exact": [np.square(exact).mean()]}}
    claims, panels = [], []
    for method, (learn, unit, budget) in methods.items():
        errors = {
            name: np.square([[*learn(decay, budget // _POINTS, seed)] for seed in range(scale.seeds)] - exact).mean(-1)
            for name, decay in _DECAYS.items()
        }
        measures[f"squared error by {method}"] = final = {name: error[:, -1] for name, error in errors.items()}
        claims.append(judge(f"By {method}, the true λ errs less", "Fig. 7.3", final, [*final][1:], [*final][:1]))
        steps = np.arange(1, _POINTS + 1) * (budget // _POINTS)
        panels.append(
            Panel(method, unit, "squared error of the values", {n: Band(steps, e) for n, e in errors.items()})
        )
    return Findings(measures, claims, panels)


def _by_sweeps(decay: float, every: int, seed: int) -> Iterator[np.ndarray]:
    for point in range(1, _POINTS + 1):
        table = tabular.lambda_representation(_GRID.chain(_POLICY), _DISCOUNT, decay, sweeps=point * every)
        yield table @ _GRID.cell_rewards


def _by_td(decay: float, every: int, seed: int) -> Iterator[np.ndarray]:
    rng, table = np.random.default_rng(seed), (1 - decay) * np.eye(_GRID.states)
    paths = offline.follow(_GRID, _POLICY, _EPISODE, rng)
    for _ in range(_POINTS):
        for path in rng.choice(paths, every):
            for state, following in pairwise(path):
                tabular.update_representation(table, state, following, discount=_DISCOUNT, decay=decay, rate=0.1)
        yield table @ _GRID.cell_rewards


def _by_features(decay: float, every: int, seed: int) -> list[np.ndarray]:
    values, seen = [], torch.eye(_GRID.states)
    with offline.seeded(seed) as rng:
        base = offline.laplacian(_GRID, seen, _GRID.states, _POINTS * every, rng)
        weights = fit_rewards(reward_moments(base(seen), torch.tensor(_GRID.cell_rewards))).float()
        learner, paths = offline.lambda_learner(base, _DISCOUNT, decay), seen[offline.follow(_GRID, _POLICY, 3, rng)]
        for _ in range(_POINTS):
            offline.fit_paths(learner, paths, every, rng, steps=3)
            values.append((learner.values.lambda_features(seen, None) @ weights).numpy(force=True))
    return values
