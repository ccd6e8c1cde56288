"""Prognosticator's estimators, against closed forms, enumeration and finite differences."""

import itertools

import numpy as np
import pytest
import torch
from runs import summary, train

from habitus.learners.control.prognosticator import PrognosticatorConfig, cosines, estimate
from habitus.studies import forecasting

LENGTHS = [3, 1, 2, 4, 2, 3, 1, 2]
AGES = torch.cat([torch.arange(length) for length in LENGTHS])


def config(estimator, **settings):
    return PrognosticatorConfig(kind="prognosticator", estimator=estimator, **{"clip": 1e9, **settings})


def drawn():
    return torch.randn(2, len(AGES), dtype=torch.float64, generator=torch.Generator().manual_seed(0)) / 2


@pytest.mark.parametrize("estimator", ["ols", "wls"])
def test_returns_that_follow_a_cosine_are_forecast_exactly(estimator):
    times = np.arange(42) / (40 + 2 + 2)
    returns = torch.tensor(1 + 2 * np.cos(np.pi * times) - np.cos(2 * np.pi * times))
    value = estimate(config(estimator), torch.zeros(40), returns[:40], torch.zeros(40, dtype=torch.long), ahead=2)
    assert value == pytest.approx(float(returns[40:].mean()), rel=1e-6)


@pytest.mark.parametrize("estimator", ["ols", "wls", "newest", "all"])
@pytest.mark.parametrize("clip", [1e9, 1.2])
def test_each_estimator_is_its_formula_in_numpy(estimator, clip):
    log_ratios, rewards = drawn()
    episodes = [
        (np.exp(a.numpy().cumsum()).clip(max=clip), b.numpy())
        for a, b in zip(log_ratios.split(LENGTHS), rewards.split(LENGTHS), strict=True)
    ]
    per_decision, plain, whole = np.transpose([(ratios @ paid, paid.sum(), ratios[-1]) for ratios, paid in episodes])
    past, future = (its.numpy() for its in cosines(8, 2, 3))
    expected = {
        "ols": future @ np.linalg.lstsq(past, per_decision)[0],
        "wls": future @ np.linalg.lstsq(past * whole[:, None] ** 0.5, plain * whole**0.5)[0],
        "newest": per_decision[-2:].mean(),
        "all": per_decision.mean(),
    }
    assert estimate(config(estimator, clip=clip), log_ratios, rewards, AGES, 2) == pytest.approx(
        expected[estimator], rel=1e-6
    )


@pytest.mark.parametrize("estimator", ["ols", "wls", "newest", "all"])
def test_the_gradient_is_that_of_finite_differences(estimator):
    log_ratios, rewards = drawn()
    assert torch.autograd.gradcheck(
        lambda its: estimate(config(estimator), its, rewards, AGES, 2), log_ratios.requires_grad_()
    )


def test_over_all_that_a_uniform_policy_can_do_the_estimate_is_another_policys_exact_return():
    chances, pay = torch.tensor([0.8, 0.2]), torch.tensor([[1.0, -2.0], [0.5, 3.0]])
    actions, ages = torch.tensor([*itertools.product(range(2), repeat=2)]).flatten(), torch.tensor([0, 1] * 4)
    value = estimate(config("all"), (2 * chances[actions]).log(), pay[ages, actions], ages, 1)
    assert value == pytest.approx(float((pay @ chances).sum()), rel=1e-6)


def test_it_follows_a_recommender_whose_best_arm_changes(tmp_path):
    """In these episodes the best arm pays 0.40 on average, and the best fixed arm 0.04."""
    settings = forecasting.overrides("recommender", "Pro-OLS", (3, 10, 5, 5, 0.05, 0.03))
    train(forecasting.config("recommender", 6, 600), tmp_path, *settings, "normalise.rewards=none")
    assert summary(tmp_path)["updates"] == 200
    assert summary(tmp_path)["reward"] / 600 > 0.12
