"""Which of nine swinging policies first reaches a goal, by first-occupancy features and by successor features."""

from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.envs.classic_control.continuous_mountain_car import Continuous_MountainCarEnv

from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.networks.features import FeatureSpec
from habitus.studies import offline
from habitus.studies.bench import Bench
from habitus.studies.claims import effect
from habitus.studies.findings import Findings

_POWERS, _GOALS = np.linspace(0.1, 0.9, 9), np.linspace(-0.2, 0.4, 7)
_COUNTS, _USUAL_COUNT = (5, 10, 20, 40), 20
_DISCOUNT, _STEPS, _TARGET_STEPS = 0.99, 200, 20
_KINDS = {"first occupancy": (0.0, 0.7), "successor": (1.0, None)}
"""The decay and the threshold."""


@dataclass(frozen=True)
class Scale:
    episodes: int
    updates: int
    seeds: int


QUICK, DECISIVE, FULL = Scale(10, 600, 3), Scale(100, 2000, 10), Scale(100, 4000, 20)


def run(bench: Bench, scale: Scale) -> Findings:
    paths = [_swing(scale.episodes, seed) for seed in bench.seeds(scale.seeds)]
    true = np.array([*map(_true_values, paths)])
    estimates = {
        kind: np.array(
            [
                [
                    _estimate(path, count, *settings, scale.updates, seed)
                    for seed, path in zip(bench.seeds(scale.seeds), paths, strict=True)
                ]
                for count in _COUNTS
            ]
        )
        for kind, settings in _KINDS.items()
    }
    # All are [count, seed, goal, power].
    earned = {
        kind: np.take_along_axis(true[None], estimate.argmax(-1)[..., None], -1)[..., 0]
        for kind, estimate in estimates.items()
    }
    errors = {kind: np.abs(estimate.max(-1) - earned[kind]).mean(-1) for kind, estimate in estimates.items()}
    usual = _COUNTS.index(_USUAL_COUNT)
    measures = {
        f"true value of the chosen policy, with {count} features": {
            kind: values[at].mean(-1) for kind, values in earned.items()
        }
        | {"the best": true.max(-1).mean(-1)}
        for at, count in enumerate(_COUNTS)
    }
    first, second = _KINDS
    claims = [
        effect(
            f"With {count} features, first occupancy picks a quicker policy",
            "Fig. 6.11",
            measure[first],
            measure[second],
        )
        for count, measure in zip(_COUNTS, measures.values(), strict=True)
    ]
    chosen = [*measures.values()][usual]
    controls = [effect("The true values pick a quicker policy", "Fig. 6.2", chosen["the best"], chosen[second])]
    measures["error of its estimate"] = error = {kind: error[usual] for kind, error in errors.items()}
    claims.append(effect("Its estimate of the value errs less", "Fig. 6.2", error[second], error[first]))
    middle = len(_GOALS) // 2
    scaled = {kind: estimate[usual, :, middle] for kind, estimate in estimates.items()} | {"the truth": true[:, middle]}
    by_count = {kind: Band(np.array(_COUNTS), values.mean(-1).T) for kind, values in earned.items()}
    return Findings(
        measures,
        claims,
        controls,
        [
            Panel(
                f"a goal at {_GOALS[middle]:.1f}",
                "power",
                "value, as a share of the highest",
                {name: Band(_POWERS, values / values.max(-1, keepdims=True)) for name, values in scaled.items()},
            ),
            Panel("all goals", "features", "true value of the chosen policy", by_count),
        ],
    )


def _swing(episodes: int, seed: int) -> np.ndarray:
    """[power, episode, time, position and velocity], with no end at the flag. Each pushes the way that it is going."""
    env, paths = Continuous_MountainCarEnv(), np.zeros((len(_POWERS), episodes, _STEPS, 2), np.float32)
    for power, episode in np.ndindex(paths.shape[:2]):
        state, _ = env.reset(seed=seed * episodes + episode)
        for time in range(_STEPS):
            paths[power, episode, time] = state
            state = env.step(np.array([_POWERS[power] * np.sign(state[1] or -state[0])]))[0]
    return paths


def _true_values(paths: np.ndarray) -> np.ndarray:
    """[goal, power]: the mean discount on first reaching the goal."""
    reached = paths[..., 0] >= _GOALS[:, None, None, None]
    values: np.ndarray = (reached.any(-1) * _DISCOUNT ** reached.argmax(-1)).mean(-1)
    return values


def _estimate(
    paths: np.ndarray, count: int, decay: float, threshold: float | None, updates: int, seed: int
) -> np.ndarray:
    """[goal, power]: the mean λ-feature, at the start, of the Gaussian that is nearest to the goal."""
    told = np.broadcast_to(np.eye(len(_POWERS))[:, None, None], (*paths.shape[:3], len(_POWERS)))
    inputs = torch.tensor(np.concatenate([paths * [1, 20], told], axis=-1)).float()
    with offline.seeded(seed) as rng:
        base = offline.base_features(FeatureSpec(kind="rbf", count=count, threshold=threshold), 2, len(_POWERS))
        # They are of the position alone, and wide enough that one passes the threshold everywhere.
        base.centres[:, 0] = centres = torch.linspace(-1.2, 0.6, count)
        base.scale[:] = torch.tensor([1 / (0.6 * (centres[1] - centres[0])), 0])
        learner = offline.lambda_learner(base, _DISCOUNT, decay)
        offline.fit_paths(learner, inputs.flatten(0, 1), updates, rng, _TARGET_STEPS)
        features = learner.values.lambda_features(inputs[:, :, 0].flatten(0, 1), None).numpy(force=True)
    nearest = np.abs(centres.numpy() - _GOALS[:, None]).argmin(1)
    estimates: np.ndarray = features.reshape(*paths.shape[:2], -1).mean(1).T[nearest]
    return estimates
