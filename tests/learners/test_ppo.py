import pytest
import torch
from agents import agent_of
from runs import curves, small, summary, toy, train

from habitus.learners.bases.on_policy import advantages
from habitus.networks.distributions import SquashedGaussian

PPO = {"kind": "ppo", "hidden": [32], "learning_rate": 1e-2, "batch_size": 4, "unroll": 20, "minibatches": 2}
ONCE = {"every": None, "episodes": 16}


def test_advantages_are_the_weighted_mean_of_the_returns_of_every_length():
    reward, value, discount, trace = torch.randn(5), torch.randn(6), 0.9, 0.7

    def of_length(n):
        return sum(discount**t * reward[t] for t in range(n)) + discount**n * value[n] - value[0]

    expected = (1 - trace) * sum(trace ** (n - 1) * of_length(n) for n in range(1, 5)) + trace**4 * of_length(5)
    errors = reward + discount * value[1:] - value[:-1]
    torch.testing.assert_close(advantages(errors[None], torch.full((1, 5), discount * trace))[0, 0], expected)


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
    ppo._rescale(torch.tensor([90.0, 110.0]))
    torch.testing.assert_close(100 + 10 * ppo.policy.value(features), before, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("task", "control", "least"),
    [
        (toy("Aim", pay=1000), {"discount": 0.3}, 4300),
        (toy("Recall"), {"hidden": [], "memory": 16, "unroll": 12}, 0.95),
    ],
    ids=["large rewards", "memory"],
)
def test_it_learns(out, task, control, least):
    train(small((task, 2400), control=PPO | control, evaluation=ONCE), out)
    assert min(summary(out)["final_return"].values()) > least
    assert {lag for _, lag in curves(out)["system/policy_lag"]} == {0}
