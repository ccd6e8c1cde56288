import numpy as np
import pytest
import torch

from habitus.tabular import tree
from habitus.tabular.policy_gradient import Agents, Method, expected_returns, kl_gradients, log_softmax

BANDIT = np.array([[1, 1]])


def test_kl_gradients_are_those_of_autograd():
    logits = torch.randn(2, 3, dtype=torch.float64, requires_grad=True)
    torch.distributions.kl_divergence(*(torch.distributions.Categorical(logits=row) for row in logits)).backward()
    assert np.array(kl_gradients(*log_softmax(logits.detach().numpy()))) == pytest.approx(logits.grad.numpy())


def test_a_uniform_policy_finds_each_leaf_once_in_64_episodes():
    rewards = np.array([tree.rewards([3]), tree.rewards([0, 1, 2])])
    assert expected_returns(tree.SUCCESSORS, rewards, np.full(rewards.shape, 0.5)).tolist() == [1 / 64, 3 / 64]


def test_the_number_of_leaves_that_pay_is_that_of_geometric_draws_with_replacement():
    rng = np.random.default_rng(0)
    # One leaf: one draw, or two, three or four that agree.
    expected = 1 / 2 + 1 / 4 / 4 + 1 / 8 / 16 + 1 / 8 / 64
    assert np.mean([len(tree.draw_leaves(rng, 0.5)) == 1 for _ in range(4000)]) == pytest.approx(expected, abs=0.02)


def test_tvpos_default_sharpens_where_tasks_agree_and_is_even_where_they_do_not():
    agents, probabilities = Agents(BANDIT, [Method("habit")] * 2, np.random.default_rng(0)), []
    for task in range(4):
        agents.remember(np.array([[1], [task % 2]]))
        probabilities.append(agents.defaults[0, 0, 1])
    assert probabilities == pytest.approx([0.751, 0.772, 0.794, 0.816], abs=1e-3)
    assert agents.defaults[1, 0] == pytest.approx([0.5, 0.5])


def test_a_weighted_habit_follows_a_change_that_the_mean_over_tasks_does_not():
    agents = Agents(BANDIT, [Method("habit"), Method("habit", recency=0.5)], np.random.default_rng(0))
    for best in 0, 0, 0, 1, 1:
        agents.remember(np.full((2, 1), best))
    habits = np.array([2 / 5, 1 / 2 + 1 / 4])
    assert agents.defaults[:, 0, 1] == pytest.approx(1 / (1 + np.exp((1 - 2 * habits) * np.exp(0.5))))


def test_each_penalty_holds_a_bandit_at_its_closed_form_optimum():
    methods = [Method(entropy=1), Method(reverse=0.5), Method(forward=1)]
    agents = Agents(BANDIT, methods * 20, np.random.default_rng(0), learning_rate=0.05)
    probabilities = agents.learn(np.tile([0.0, 1], (60, 1, 1)), 1000, 1).reshape(20, 3).mean(0)
    # Softmaxes of reward / weight; and with the log barrier, the root of p (1 - p) = p - 1/2.
    assert probabilities == pytest.approx([1 / (1 + np.exp(-1)), 1 / (1 + np.exp(-2)), 0.5**0.5], abs=0.015)


def test_a_distilled_default_follows_the_control_but_not_before_its_delay():
    methods = [Method("distilled", forward=1), Method("distilled", reverse=1), Method("distilled", reverse=1, delay=1)]
    agents = Agents(BANDIT, methods, np.random.default_rng(0), learning_rate=0.1)
    before = agents.defaults
    agents.learn(np.tile([0.0, 1], (3, 1, 1)), 1000, 1)
    assert (agents.defaults[:2, 0, 1] > 0.9).all()
    assert (agents.defaults[2] == before[2]).all()
