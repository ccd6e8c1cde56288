"""GPI over four policies, one for each room, when three rewards halve at each visit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from habitus import tabular
from habitus.analysis.figures import Bars, Picture, Points
from habitus.networks.features import fit_rewards, reward_moments
from habitus.studies import offline
from habitus.studies.bench import Bench
from habitus.studies.findings import BySeed, Findings, best
from habitus.studies.foragers import discounted, forage

_GOALS = {(7, 3): 5, (2, 2): 10, (3, 8): 5, (8, 7): 0}
_DISCOUNT, _TRUE, _STEPS = 0.97, 0.5, 40
_DECAYS = {f"λ = {decay}": decay for decay in (0, _TRUE, 1)}
_VIEW, _FEATURES = 9, 50


@dataclass(frozen=True)
class Scale:
    episodes: int
    updates: int
    seeds: int
    """Of the networks."""


QUICK, FULL = Scale(200, 800, 3), Scale(1000, 10_000, 10)

_GRID, _NOISY = (tabular.Grid(tabular.FOUR_ROOMS, moves="o^>v<", slip=slip) for slip in (0, 0.2))
_REWARDS = np.array([_GOALS.get(cell, 0.0) for cell in _GRID.cells])


def run(bench: Bench, scale: Scale) -> Findings:
    policies = [
        tabular.value_iteration(tabular.Mdp(_GRID.transitions, np.eye(_GRID.states)[_GRID.state(*goal)]), 0.9).policy
        for goal in _GOALS
    ]
    measures: dict[str, BySeed] = {}
    for setting, grid in ("tabular", _GRID), ("noisy", _NOISY):
        measures[setting] = {
            name: _play(grid, scale, [tabular.lambda_representation(grid.chain(p), _DISCOUNT, decay) for p in policies])
            for name, decay in _DECAYS.items()
        }
    seeds = [_from_pixels(policies, scale.updates, seed) for seed in range(scale.seeds)]
    measures["from pixels"] = {
        name: [_play(_GRID, scale, features[name] @ fit).mean() for features, fit in seeds] for name in _DECAYS
    }
    claims = [
        best(f"The true λ earns the most, {setting}", figure, measures[setting], f"λ = {_TRUE}")
        for setting, figure in zip(measures, ("Fig. 7.5", "Fig. 7.12", "Fig. 7.6"), strict=True)
    ]
    panels: list[Picture] = [Bars(setting, "discounted return", returns) for setting, returns in measures.items()]
    learned = seeds[0][0][f"λ = {_TRUE}"][1]
    values = tabular.lambda_representation(_GRID.chain(policies[1]), _DISCOUNT, _TRUE) @ _REWARDS
    components = np.linalg.svd(learned - learned.mean(0), full_matrices=False).U[:, :2]
    return Findings(
        measures, claims, [*panels, Points("PCA of one policy's λ-features", components, values, "true value")]
    )


def _play(grid: tabular.Grid, scale: Scale, representations: np.ndarray | list[np.ndarray]) -> np.ndarray:
    choose: Callable[[np.ndarray, np.ndarray], np.ndarray] = partial(_gpi, grid, np.array(representations))
    rewards = np.tile(_REWARDS, (scale.episodes, 1))
    return discounted(forage(grid, choose, rewards, _TRUE, _STEPS)[1], _DISCOUNT)


def _gpi(grid: tabular.Grid, representations: np.ndarray, states: np.ndarray, left: np.ndarray) -> np.ndarray:
    return np.array(
        [tabular.gpi(grid, representations, rewards)[state] for state, rewards in zip(states, left, strict=True)]
    )


def _from_pixels(policies: list[np.ndarray], updates: int, seed: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """By λ, [policy, state, feature] λ-features; and the matrix that takes rewards by state to their weights."""
    # The picture is the map around the agent, from above, with the walls white and the goals grey.
    floor = np.pad(np.nan_to_num(_GRID.picture(_REWARDS / 20), nan=1), _VIEW // 2, constant_values=1)
    seen = torch.tensor(sliding_window_view(floor, (_VIEW, _VIEW))[tuple(np.transpose(_GRID.cells))]).flatten(1).float()
    with offline.seeded(seed) as rng:
        base, features = offline.laplacian(_GRID, seen, _FEATURES, 2 * updates, rng), {}
        for name, decay in _DECAYS.items():
            learners = [offline.lambda_learner(base, _DISCOUNT, decay) for _ in policies]
            for learner, policy in zip(learners, policies, strict=True):
                offline.fit_paths(learner, seen[offline.follow(_GRID, policy, 5, rng)], updates, rng, steps=5)
            features[name] = np.array(
                [learner.values.lambda_features(seen, None).numpy(force=True) for learner in learners]
            )
        fits = [fit_rewards(reward_moments(base(seen), paid), 1e-4) for paid in torch.eye(_GRID.states)]
    return features, torch.stack(fits, dim=1).numpy()
