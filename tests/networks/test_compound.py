"""Compound actions, against sums over all their choices."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from habitus.networks.critics import Critic
from habitus.networks.distributions import Compound, SquashedGaussian, one_hot
from habitus.networks.torsos import Mlp
from habitus.tasks.describe import describe_actions

SIZES = 3, 2, 2
EVERY = torch.stack(
    [
        torch.cat([one_hot(torch.tensor(pick), size) for pick, size in zip(picks, SIZES, strict=True)])
        for picks in itertools.product(*map(range, SIZES))
    ]
)


def drawn(numbers=0):
    return Compound(torch.randn(2 * numbers + sum(SIZES)), SIZES).normalised()


def probabilities(policy):
    return (EVERY @ policy.parameters[-sum(SIZES) :]).exp()


def test_entropy_kl_and_densities_are_those_of_the_joint_distribution():
    ours, theirs = drawn(2), drawn(2)
    p, q = map(probabilities, (ours, theirs))
    gaussian, other = (SquashedGaussian(policy.parameters[:4]) for policy in (ours, theirs))
    assert_close(ours.entropy(), gaussian.entropy() - p @ p.log())
    assert_close(ours.kl(theirs), gaussian.kl(other) + p @ (p / q).log())
    numbers = torch.tensor([0.3, -0.6])
    assert_close(ours.log_prob(torch.cat([numbers, EVERY[5]])), gaussian.log_prob(numbers) + p[5].log())


def test_both_ways_to_sample_have_its_frequencies_and_obey_a_mask():
    policy = drawn().masked(torch.tensor([1, 0, 1, 1, 1, 0, 1], dtype=torch.bool))
    many = Compound(policy.parameters.expand(40_000, -1), SIZES)
    for actions in many.act(torch.Generator()), many.rsample_with_log_prob(torch.randn(40_000, 7))[0]:
        assert actions[:, [1, 5]].sum() == 0
        assert (actions @ EVERY.T == 3).float().mean(0) == pytest.approx(probabilities(policy), abs=0.01)
    assert policy.uniform_entropy() == pytest.approx(np.log(4))


def test_the_gradient_through_a_critic_is_that_of_the_exact_expectation():
    action = describe_actions(spaces.MultiDiscrete(SIZES), None)
    critic, inputs = Critic(2, action, Mlp(hidden=(16,), activation="tanh")), torch.randn(1, 2)
    with torch.no_grad():
        critic.torso.layers[0].weight *= 10  # So that its slope says little of its values.
    logits = torch.randn(7, requires_grad=True)
    exact = probabilities(Compound(logits, SIZES).normalised()) @ critic(inputs.expand(12, -1), EVERY)[0, :, 0]
    sampled, _ = Compound(logits.expand(20_000, -1), SIZES).normalised().rsample_with_log_prob(torch.randn(20_000, 7))
    (wanted,), (found,) = (
        torch.autograd.grad(value, logits) for value in (exact, critic(inputs.expand(20_000, -1), sampled).mean())
    )
    assert (found - wanted).norm() < 0.03 * wanted.norm()


SHAPES = st.lists(st.integers(1, 3), min_size=1, max_size=2).map(tuple)
LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    SHAPES.map(spaces.MultiBinary),
    SHAPES.map(lambda shape: spaces.MultiDiscrete(np.full(shape, 3), start=np.full(shape, -1))),
    SHAPES.map(lambda shape: spaces.Box(1, 4, shape)),
    SHAPES.map(lambda shape: spaces.Box(-2, 1, shape, np.int32)),
)
SPACES = st.recursive(
    LEAVES,
    lambda part: (
        st.lists(part, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), part, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


@given(st.lists(SPACES, min_size=2, max_size=3))
def test_whatever_a_policy_chooses_is_an_action_of_each_task(of_tasks):
    specs, rng = [describe_actions(space, None) for space in of_tasks], np.random.default_rng(0)
    for space, spec in zip(of_tasks, (spec.among(specs) for spec in specs), strict=True):
        chosen = rng.integers(spec.choices, size=3) if spec.choices else rng.uniform(-1, 1, (3, spec.width))
        assert space.contains(spec.unpack(chosen.astype(spec.column.dtype)[0]))
