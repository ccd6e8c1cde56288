"""Gives the product's feature learners the steps of policies that are fixed."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from habitus import tabular
from habitus.core.actions import ActionSpec
from habitus.core.spaces import Leaf, ObservationSpec
from habitus.learners.engine.group import Group
from habitus.learners.engine.optimiser import polyak_update
from habitus.learners.representations.feature_learning import BaseLearner, LambdaLearner
from habitus.networks.features import BaseFeatures, FeatureSpec, FeatureValues, FeatureValuesSpec
from habitus.networks.heads import action_vector
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.threads import threads

BATCH = 128
RIDGE = 0.01
"""Of the fit of rewards. Half of the Laplacian features all but vanish, and a smaller one gives those huge weights."""
_RATE = 2e-3


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[np.random.Generator]:
    with threads(1), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield np.random.default_rng(seed)


def base_features(spec: FeatureSpec, numbers: int, policies: int = 0) -> BaseFeatures:
    """For inputs that are taken as they are, and then end with a one-hot number of the policy."""
    observation = ObservationSpec(leaves=(Leaf(shape=(numbers,)),))
    return BaseFeatures(spec, Preprocessor(InputSpec(observation=observation, tasks=policies)))


def fit_laplacian(base: BaseFeatures, pairs: Tensor, updates: int, rng: np.random.Generator) -> BaseFeatures:
    """On [steps, before | after, inputs]."""
    learner, unused = BaseLearner(base, 0, Group(), _RATE), torch.zeros(0)
    for _ in range(updates):
        before, after = pairs[rng.integers(len(pairs), size=BATCH)].unbind(1)
        learner.fit(before, unused, unused, after)
    return base.requires_grad_(False)


def lambda_learner(
    base: BaseFeatures, discount: float, decay: float, actions: int = 0, polyak: float = 0.2, width: int = 64
) -> LambdaLearner:
    """For λ-features of the state, or with `actions`, of the action too."""
    spec = FeatureValuesSpec(
        inputs=base.preprocessor.spec,
        action=ActionSpec(choices=actions),
        hidden=(width, width),
        discount=discount,
        decay=decay,
        features=base.spec,
    )
    return LambdaLearner(FeatureValues(spec, base), Group(), _RATE, polyak)


def fit_paths(learner: LambdaLearner, paths: Tensor, updates: int, rng: np.random.Generator, steps: int) -> None:
    """On stretches of `steps` out of the [paths, time, inputs] that the policy took, in which no episode ends."""
    going = torch.ones(BATCH, steps, dtype=torch.bool)
    for _ in range(updates):
        times = rng.integers(paths.shape[1] - steps, size=(BATCH, 1)) + np.arange(steps + 1)
        learner.fit(paths[rng.integers(len(paths), size=(BATCH, 1)), times], None, None, going, ~going)


def fitted_iteration(
    learner: LambdaLearner, pairs: Tensor, actions: Tensor, iterations: int, updates: int, rng: np.random.Generator
) -> None:
    """Fitted Q_λ-iteration (Moskovitz, 2024, Alg. 10): each iteration fits the targets of the one before.

    `pairs` and `actions` are [steps, before | after, ...], where the second action is the evaluated policy's. The
    learner's `polyak` should be 0.
    """
    going, vectors = torch.ones(BATCH, 1, dtype=torch.bool), action_vector(learner.values.spec.action, actions)
    for _ in range(iterations):
        for rows in rng.integers(len(pairs), size=(updates, BATCH)):
            taken, following = vectors[rows].unbind(1)
            learner.fit(pairs[rows], taken, following, going, ~going)
        polyak_update(learner.target, learner.values.network, 1)


def follow(mdp: tabular.Mdp, policy: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
    """[first state, time] states."""
    paths = [np.arange(mdp.states)]
    for _ in range(steps):
        paths.append(mdp.step(paths[-1], policy[paths[-1]], rng)[0])
    return np.transpose(paths)
