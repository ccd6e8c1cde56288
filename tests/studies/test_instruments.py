"""The exact agents, learners and scores that studies rely on."""

import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from habitus import tabular
from habitus.core.spaces import Leaf, ObservationSpec
from habitus.networks.features import BaseFeatures, FeatureSpec
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.studies import deep_sea, offline
from habitus.studies.dual_process.posterior import log_predictive
from habitus.studies.foragers import discounted, forage, optimal, undiminished
from habitus.studies.retention import share_of


@pytest.mark.parametrize("decay", [0.3, 1])
def test_the_optimal_forager_earns_what_the_best_of_all_paths_does(decay):
    grid, first = tabular.Grid(".S..", moves="o<>"), np.array([[3.0, 0, 0, 5]])
    plans = np.array([*itertools.product(range(3), repeat=9)])
    steps = iter(plans.T)
    every = discounted(forage(grid, lambda *_: next(steps), first.repeat(len(plans), 0), decay, 9)[1], 0.5)
    ours = discounted(forage(grid, optimal(grid, first, decay, 0.5), first, decay, 9)[1], 0.5)
    assert ours == pytest.approx(every.max(), abs=0.01)
    unaware = discounted(forage(grid, undiminished(grid, 0.5), first, decay, 9)[1], 0.5)
    assert unaware == pytest.approx(ours) if decay == 1 else unaware <= ours


def test_fitted_iteration_through_convolutions_reaches_the_lambda_representation():
    """A picture has one bright pixel, so its pixels are indicators of the states."""
    grid, policy = tabular.Grid(".. ..", moves="^>v<"), np.array([1, 2, 0, 3])
    inputs = InputSpec(
        observation=ObservationSpec(leaves=(Leaf(kind="image", shape=(2, 2, 1)),)), convolutions=((16, 2, 1),)
    )
    states, actions, following = np.argwhere(grid.transitions).T
    pairs, taken = (
        torch.eye(4)[np.transpose([states, following])],
        torch.tensor(np.transpose([actions, policy[following]])),
    )
    with offline.seeded(0) as rng:
        base = BaseFeatures(FeatureSpec(convolutional=True), Preprocessor(inputs))
        learner = offline.lambda_learner(base, 0.6, 0.5, actions=4, polyak=0)
        offline.fitted_iteration(learner, pairs, taken, 10, 40, rng)
    assert any(isinstance(layer, torch.nn.Conv2d) for layer in learner.values.network.modules())
    ahead = grid.transitions @ tabular.lambda_representation(grid.chain(policy), 0.6, 0.5)
    exact = np.eye(4)[:, None] + 0.6 * (1 - 0.5 * np.eye(4)[:, None]) * ahead
    learned = learner.values.lambda_features(pairs[:, 0], torch.eye(4)[actions])[:, :4]
    assert learned.detach().numpy() == pytest.approx(exact[states, actions], abs=0.05)


def test_the_posterior_predicts_as_the_mean_over_its_samples_does():
    mean, std, evidence = np.array([[0.5, -1.0], [0.3, 0.8], [1.5, 0.4]])
    weights = np.random.default_rng(0).normal(mean, std, (200_000, 2))
    ours = log_predictive(*map(torch.tensor, (mean, np.log(std), evidence)), noise=0.4).exp()
    assert ours.item() == pytest.approx(stats.norm.cdf(weights @ evidence / (2**0.5 * 0.4)).mean(), abs=3e-3)


@pytest.mark.parametrize(("first", "solved"), [(27, 1), (28, 0.5), (58, 0)])
def test_a_sea_is_solved_if_the_mean_regret_falls_soon_enough(first, solved):
    """From `first` on it is optimal, so its mean regret is under 0.9 after 1.1 times as many episodes."""
    returns = np.tile(0.99 * (np.arange(100) > first), (2, 1, 1))
    assert deep_sea.score(returns, (5, 6)) == [solved]


def test_an_exact_forager_loses_nothing_by_expecting_lasting_rewards_to_halve():
    grid = tabular.Grid(tabular.FOUR_ROOMS.split(), moves="o^>v<")
    goals = np.random.default_rng(0).permuted(np.tile(np.arange(grid.states) < 2, (8, 1)), axis=1) * 10.0
    wrong, right = (
        forage(grid, agent, goals, 1, 50)[1].sum(1)
        for agent in (optimal(grid, goals, 0.5, 0.95), undiminished(grid, 0.95))
    )
    assert wrong.tolist() == right.tolist()
    assert right.min() > 0


def test_a_share_of_the_return_alone_has_the_error_of_both_returns():
    # [seeds, repeats of the study]. Most of the ratio's error comes from its denominator.
    returns, alone = np.random.default_rng(0).normal([270, 300], [10, 40], (40, 4000, 2)).transpose(2, 0, 1)
    ratios, shares = returns.mean(0) / alone.mean(0), share_of(returns, alone)
    assert shares.mean(0) == pytest.approx(ratios)
    assert stats.sem(shares).mean() == pytest.approx(ratios.std(), rel=0.05)
