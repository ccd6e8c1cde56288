"""The value of a fixed policy whose reward halves at each visit, by the λR with the true λ and by the SR."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from habitus import tabular
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.core.spaces import Leaf, ObservationSpec
from habitus.networks.features import BaseFeatures, FeatureSpec, fit_rewards, reward_moments
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.studies import offline
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, beats, exact
from habitus.studies.findings import Findings
from habitus.studies.foragers import discounted

_GRID = tabular.Grid(".... ..G. .... ....", {"G": 1})
_POLICY = _GRID.policy(">>>v ^^<< ^^<< ^^<<")
_DISCOUNT, _TRUE, _POINTS, _EPISODE = 0.9, 0.5, 20, 10
_DECAYS = {"λ = 0.5, the truth": _TRUE, "λ = 1": 1.0}


@dataclass(frozen=True)
class Scale:
    episodes: int
    updates: int
    seeds: int


QUICK, DECISIVE, FULL = Scale(1500, 600, 3), Scale(1500, 2000, 30), Scale(1500, 6000, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    true = tabular.lambda_representation(_GRID.chain(_POLICY), _DISCOUNT, _TRUE) @ _GRID.cell_rewards
    methods: dict[str, tuple[Callable[..., Iterable[np.ndarray]], str, int]] = {
        "dynamic programming": (_by_sweeps, "sweeps", 2 * _POINTS),
        "tabular TD": (_by_td, "episodes", scale.episodes),
        "one-hot λ-features": (partial(_by_features, "raw"), "updates", scale.updates),
        "Laplacian λ-features": (partial(_by_features, "laplacian"), "updates", scale.updates),
    }
    measures: dict[str, BySeed] = {"mean square of the true values": {"exact": [np.square(true).mean()]}}
    claims, panels = [], []
    for method, (learn, unit, budget) in methods.items():
        errors = {
            name: np.square(
                [[*learn(decay, budget // _POINTS, seed)] for seed in bench.seeds(scale.seeds)] - true
            ).mean(-1)
            for name, decay in _DECAYS.items()
        }
        measures[f"squared error by {method}"] = final = {name: error[:, -1] for name, error in errors.items()}
        claims += beats(
            f"By {method}, the true λ errs less than {{}}", "Fig. 7.3", final, next(iter(_DECAYS)), lowest=True
        )
        steps = np.arange(1, _POINTS + 1) * (budget // _POINTS)
        panels.append(
            Panel(method, unit, "squared error of the values", {n: Band(steps, e) for n, e in errors.items()})
        )
    error = np.square(_rolled_out() - true).mean()
    controls = [
        exact("The values that errors are taken from are those of rollouts", "Fig. 7.3", f"{error:.1g}", error < 1e-9)
    ]
    return Findings(measures, claims, controls, panels)


def _rolled_out() -> np.ndarray:
    paths = offline.follow(_GRID, _POLICY, 300, np.random.default_rng(0))
    paid = _GRID.cell_rewards[paths]
    return discounted(paid * _TRUE ** (paid.cumsum(1) - 1), _DISCOUNT)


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


def _by_features(kind: str, decay: float, every: int, seed: int) -> list[np.ndarray]:
    values, seen = [], torch.eye(_GRID.states)
    inputs = InputSpec(observation=ObservationSpec(leaves=(Leaf(kind="symbols", sizes=(_GRID.states,), starts=(0,)),)))
    with offline.seeded(seed) as rng:
        base = BaseFeatures(FeatureSpec.model_validate({"kind": kind, "count": _GRID.states}), Preprocessor(inputs))
        if base.network:
            offline.fit_laplacian(base, seen[np.argwhere(_GRID.transitions)[:, ::2]], _POINTS * every, rng)
        weights = fit_rewards(reward_moments(base(seen), torch.tensor(_GRID.cell_rewards)), offline.RIDGE).float()
        learner, paths = offline.lambda_learner(base, _DISCOUNT, decay), seen[offline.follow(_GRID, _POLICY, 3, rng)]
        for _ in range(_POINTS):
            offline.fit_paths(learner, paths, every, rng, steps=3)
            values.append((learner.values.lambda_features(seen, None) @ weights).numpy(force=True))
    return values
