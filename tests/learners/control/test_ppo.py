import pytest
import torch
from agents import agent_of, last_agent
from runs import curves, small, summary, toy, train

from habitus.networks.distributions import SquashedGaussian

PPO = {"kind": "ppo", "hidden": [32], "learning_rate": 1e-2, "batch_size": 4, "unroll": 20, "minibatches": 2}
ONCE = {"every": None, "episodes": 16}


def test_the_ratio_of_two_densities_is_that_of_the_squashed_ones():
    parameters, action = torch.randn(2, 7, 4) / 2, torch.rand(7, 2) * 1.8 - 0.9
    dist = torch.distributions
    exact = [
        dist.TransformedDistribution(dist.Normal(own[:, :2], own[:, 2:].exp()), dist.TanhTransform()).log_prob(action)
        for own in parameters
    ]
    new, old = (SquashedGaussian(own).log_prob(action) for own in parameters)
    torch.testing.assert_close(new - old, (exact[0] - exact[1]).sum(-1), atol=1e-4, rtol=1e-4)


def test_the_score_has_a_mean_of_zero_where_actions_saturate():
    parameters = torch.tensor([[6.0, 1.0]], requires_grad=True)
    policy = SquashedGaussian(parameters.expand(100_000, -1))
    action = policy.act(torch.Generator().manual_seed(0)).detach()
    policy.log_prob(action).mean().backward()
    assert (action == 1).any() and parameters.grad.abs().max() < 0.02


def test_new_moments_leave_the_values_as_they_were():
    ppo, features = agent_of(small((toy("Aim"), 100), control=PPO)).control, torch.randn(5, 32)
    before = ppo.policy.value(features)
    ppo.popart.update(torch.tensor([100.0, 10_100.0]), ppo.value_head)
    torch.testing.assert_close(100 + 10 * ppo.policy.value(features), before, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("task", "control", "least"),
    [
        (toy("Aim", pay=1000), {"discount": 0.3}, 4300),
        (toy("Recall"), {"hidden": [], "lstm_size": 16, "unroll": 12}, 0.95),
    ],
    ids=["large rewards", "memory"],
)
def test_it_learns(out, task, control, least):
    train(small((task, 2400), control=PPO | control, evaluation=ONCE), out)
    assert min(summary(out)["final_return"].values()) > least
    assert {lag for _, lag in curves(out)["system/policy_lag"]} == {0}


@pytest.mark.slow
def test_cleanrls_settings_learn_cartpole(out):
    train("cleanrl-ppo", out, "phases.0.steps=30_720", "evaluation.every=null", "control.learning_rate=1e-3")
    logged = curves(out)
    assert summary(out)["final_return"]["gym/CartPole-v1"] > 150
    assert 0 < max(value for _, value in logged["control/approximate_kl"]) < 0.05
    assert max(value for _, value in logged["control/explained_variance"]) > 0.3


def test_a_deviation_that_is_a_parameter_is_the_same_in_every_state_and_is_learned(out):
    train(small((toy("Aim"), 1600), control=PPO | {"state_dependent_std": False, "discount": 0.3}), out)
    log_std = last_agent(out).control.policy.distribution(torch.randn(9, 2)).parameters[:, 1]
    assert log_std.min() == log_std.max() < -0.3
