"""Each loss against an answer that is worked out in another way."""

import itertools

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from habitus import losses
from habitus.losses import vtrace


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def row(*values):
    return torch.tensor([values])


def test_on_policy_the_target_is_the_return_to_the_end_of_each_trajectory():
    # The row holds two steps that a termination ends, then two that are cut off before a state of value 8.
    value, last = row(1.0, 2, 3, 4), row(False, True, False, True)
    target, advantage = vtrace(
        value, row(2.0, 99, 4, 8), row(1.0, 2, 3, 4), row(0.5, 0, 0.5, 0.5), last, row(1.0, 1, 1, 1)
    )
    assert target.tolist() == [[2, 2, 7, 8]]
    assert advantage.tolist() == [[1, 0, 4, 4]]


def test_off_policy_the_fixed_point_is_the_value_of_the_truncated_policy():
    """Theorem 1 of the paper, in one state with two actions, over every sequence of three."""
    behaviour, policy, pay, discount = np.array([0.8, 0.2]), np.array([0.3, 0.7]), np.array([0.0, 1]), 0.9
    truncated = np.minimum(behaviour, policy)
    exact = truncated @ pay / truncated.sum() / (1 - discount)
    actions = np.array(list(itertools.product([0, 1], repeat=3)))

    def expected_target(guess):
        value, last = torch.full((8, 3), guess).double(), torch.tensor([False, False, True]).expand(8, 3)
        ratio = torch.tensor((policy / behaviour)[actions])
        target, _ = vtrace(value, value, torch.tensor(pay[actions]), torch.full((8, 3), discount).double(), last, ratio)
        return behaviour[actions].prod(1) @ target[:, 0].numpy()

    assert expected_target(exact) == pytest.approx(exact, rel=1e-5)
    assert exact < expected_target(exact + 1) < exact + 1


def test_gae_is_the_weighted_mean_of_the_returns_of_every_length():
    reward, value, discount, weight = torch.randn(5), torch.randn(6), 0.9, 0.7

    def of_length(n):
        return sum(discount**t * reward[t] for t in range(n)) + discount**n * value[n] - value[0]

    expected = (1 - weight) * sum(weight ** (n - 1) * of_length(n) for n in range(1, 5)) + weight**4 * of_length(5)
    steps = value[None, :-1], value[None, 1:], reward[None], torch.full((1, 5), discount)
    torch.testing.assert_close(losses.generalized_advantage(*steps, torch.zeros(1, 5).bool(), weight)[0, 0], expected)
    ends = torch.ones(1, 5).bool()
    torch.testing.assert_close(losses.generalized_advantage(*steps, ends, weight)[0, 0], of_length(1))


def test_the_fixed_point_of_the_soft_target_is_the_reward_and_entropy_of_all_later_steps():
    value = torch.zeros(1)
    for _ in range(300):
        value = losses.soft_target(torch.ones(1), torch.tensor([0.9]), value, torch.tensor([-2.0]), torch.tensor([0.5]))
    assert value.item() == pytest.approx(1 + 0.9 * (1 + 0.5 * 2) / (1 - 0.9))


def test_a_double_target_has_none_of_the_bias_of_the_largest_estimate():
    first, second = torch.randn(2, 50_000, 2)
    reward, discount = torch.zeros(50_000), torch.ones(50_000)
    assert losses.double_q_target(reward, discount, first, first).mean() == pytest.approx(np.pi**-0.5, abs=0.02)
    assert losses.double_q_target(reward, discount, first, second).mean() == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "slope"),
    [(1.1, 2, -2.2, -2), (1.5, 2, -2.4, 0), (0.5, 2, -1, -2), (0.5, -2, 1.6, 0), (1.5, -2, 3, 2)],
)
def test_the_clipped_objective_has_no_slope_only_where_the_policy_has_moved_far_the_right_way(
    ratio, advantage, loss, slope
):
    ratio = torch.tensor([ratio], requires_grad=True)
    found = losses.ppo_clip_loss(ratio, torch.tensor([advantage]), 0.2)
    assert (found.item(), torch.autograd.grad(found, ratio)[0].item()) == pytest.approx((loss, slope))


@pytest.mark.parametrize(("value", "loss"), [(0.1, 0.81), (0.9, 0.64), (-1, 4), (3, 4)])
def test_a_value_gains_nothing_by_moving_past_its_clip(value, loss):
    assert losses.clipped_value_loss(torch.tensor([value]), torch.zeros(1), torch.ones(1), 0.2) == pytest.approx(loss)


def test_the_approximate_kl_is_the_kl_on_average():
    old, new = Categorical(torch.tensor([0.1, 0.2, 0.7])), Categorical(torch.tensor([0.5, 0.3, 0.2]))
    actions = torch.tensor([0, 1, 1, *[2] * 7])
    torch.testing.assert_close(
        losses.approximate_kl(new.log_prob(actions) - old.log_prob(actions)), kl_divergence(old, new)
    )


def test_the_policy_gradient_is_that_of_the_mean_reward():
    logits, reward = torch.tensor([0.2, 0.8]).log().requires_grad_(), torch.tensor([3.0, -1])
    actions = torch.tensor([0, 1, 1, 1, 1])
    (found,) = torch.autograd.grad(losses.policy_gradient_loss(logits.log_softmax(0)[actions], reward[actions]), logits)
    torch.testing.assert_close(found, torch.autograd.grad(-logits.softmax(0) @ reward, logits)[0])


def test_the_soft_policy_loss_is_least_at_the_boltzmann_policy():
    values, temperature = torch.randn(4), torch.tensor(0.5)
    logits = (values / temperature).requires_grad_()
    policy = Categorical(logits=logits)
    loss = losses.soft_policy_loss(policy.probs @ values, -policy.entropy(), temperature)
    torch.testing.assert_close(loss, -temperature * (values / temperature).logsumexp(0))
    assert torch.autograd.grad(loss, logits)[0].abs().max() < 1e-6


@pytest.mark.parametrize(("entropy", "rises"), [(0.5, True), (1.5, False)])
def test_the_temperature_rises_only_while_the_entropy_is_below_its_target(entropy, rises):
    temperature = torch.ones(1, requires_grad=True)
    losses.temperature_loss(temperature, torch.tensor([entropy]), torch.ones(1)).backward()
    assert (temperature.grad < 0) == rises


def test_explained_variance_is_the_squared_correlation_of_a_least_squares_fit():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    y = 2 * x + noise
    fitted = np.polyval(np.polyfit(x, y, 1), x)
    assert losses.explained_variance(torch.tensor(fitted), torch.tensor(y)) == pytest.approx(
        np.corrcoef(x, y)[0, 1] ** 2
    )


@pytest.mark.parametrize("decay", [0, 0.5, 1])
def test_the_fixed_point_of_the_lambda_target_in_a_state_that_never_ends_is_a_geometric_series(decay):
    features = torch.zeros(1, 1)
    for _ in range(300):
        features = losses.lambda_target(torch.ones(1, 1), features, torch.tensor([[0.9]]), decay)
    assert features.item() == pytest.approx(1 / (1 - 0.9 * decay))


def test_the_orthonormality_loss_estimates_the_distance_of_the_covariance_from_the_identity():
    rows = torch.randn(3000, 2) * torch.tensor([1.0, 2.0])
    assert losses.orthonormality_loss(rows) + 2 == pytest.approx((4 - 1) ** 2, rel=0.15)


def test_the_forward_backward_loss_is_least_at_the_density_of_the_successor_measure():
    """A ring of three states, with as many transitions from each. The estimate's bias falls with the batch."""
    step, discount, states = torch.eye(3).roll(1, dims=1), 0.5, torch.arange(3).repeat(400)
    exact = 3 * step @ torch.linalg.inv(torch.eye(3) - discount * step)
    reached = (states + 1) % 3

    def slope(table):
        table = table.clone().requires_grad_()
        loss = losses.forward_backward_loss(table[states][:, reached], discount * table.detach()[reached][:, reached])
        return torch.autograd.grad(loss, table)[0].abs().max()

    assert slope(exact) < 0.005 < 0.05 < slope(exact + 1)


def test_ewcs_penalty_is_the_kl_between_gaussians_whose_means_are_the_weights():
    weights, anchors, deviations = torch.randn(2, 3), torch.randn(2, 3), torch.rand(2, 3) + 0.5
    then, now = (torch.distributions.Normal(means, deviations) for means in (anchors, weights))
    torch.testing.assert_close(losses.ewc_penalty(weights, anchors, deviations**-2), kl_divergence(then, now).sum())
    torch.testing.assert_close(losses.squared_distance(weights, anchors), torch.dist(weights, anchors) ** 2)


def test_a_unit_is_dormant_by_its_share_of_its_own_layers_activity():
    activity = torch.tensor([[0.0, 0.09, 0.11, 3.8], [0, 90, 110, 3800], [0, 0, 0, 0]])
    assert losses.dormant_units(activity, 0.1).tolist() == [[True, True, False, False]] * 2 + [[True] * 4]


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_the_rank_of_features_counts_the_directions_that_they_span(rank):
    basis = torch.linalg.qr(torch.randn(20, 20))[0]
    assert losses.feature_rank(basis[:, :rank] @ basis[:rank, :8] if rank < 5 else basis[:, :5]) == rank
