import itertools

import numpy as np
import pytest

from habitus import InputError
from habitus.tabular import (
    Depletion,
    Grid,
    lambda_representation,
    nth_occupancy_representation,
    replenishing_representation,
    update_representation,
)
from habitus.tabular._diminishing import Supply


@pytest.mark.parametrize("decay", [0, 0.5, 1])
def test_a_loop_of_three_states_has_its_closed_form(decay):
    exact = lambda_representation(np.roll(np.eye(3), 1, axis=1), 0.9, decay)
    np.testing.assert_allclose(exact[0], [0.9**delay / (1 - decay * 0.9**3) for delay in range(3)])


def test_it_is_the_mean_of_rollouts_with_a_decay_for_each_state():
    rng = np.random.default_rng(0)
    chain, decay, walkers = rng.dirichlet(np.ones(3), 3), np.array([0, 0.5, 1]), np.arange(20_000)
    state, visits, total = np.zeros_like(walkers), np.zeros((len(walkers), 3)), np.zeros((len(walkers), 3))
    for t in range(40):
        total[walkers, state] += 0.8**t * decay[state] ** visits[walkers, state]
        visits[walkers, state] += 1
        state = (rng.random((len(walkers), 1)) > chain.cumsum(1)[state]).sum(1)
    np.testing.assert_allclose(lambda_representation(chain, 0.8, decay)[0], total.mean(0), atol=0.02)


SMALL = Grid("###### #....# #..G.# #....# #S...# ######")
LOOP = SMALL.policy("###### #>>>v# #^^<<# #^^<<# #^^<<# ######")


@pytest.mark.parametrize("decay", [0, 0.5, 1])
def test_dynamic_programming_and_td_reach_the_closed_form(decay):
    chain, start, goal = SMALL.chain(LOOP), SMALL.state(4, 1), SMALL.state(2, 3)
    exact, learned = lambda_representation(chain, 0.9, decay), np.zeros((16, 16))
    assert exact[start, goal] == pytest.approx(0.9**8 / (1 - decay * 0.9**6))
    for sweeps in (3, 30, 200):
        error = np.abs(lambda_representation(chain, 0.9, decay, sweeps=sweeps) - exact).max()
        assert error <= 0.9 ** (sweeps + 1) / (1 - decay * 0.9) + 1e-12
    for state in [*range(16)] * 150:
        update_representation(learned, state, chain[state].argmax(), discount=0.9, decay=decay, rate=0.7)
    np.testing.assert_allclose(learned, exact, atol=1e-3)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_the_nth_occupancy_counts_that_many_rounds_of_a_loop(count):
    exact = nth_occupancy_representation(np.roll(np.eye(3), 1, axis=1), 0.9, count)
    assert exact[0, 2] == pytest.approx(sum(0.9 ** (2 + 3 * visit) for visit in range(count)))


@pytest.mark.parametrize("replenish", ["none", "trace", "total"])
def test_a_replenishing_representation_sums_what_every_path_is_paid(replenish):
    chain, depletion = np.array([[0.3, 0.7], [0.6, 0.4]]), Depletion([0.2, 0.6], replenish, 0.8)
    paths = np.array([*itertools.product([0], *[range(2)] * 14)])
    supply, paid = Supply(depletion, len(paths), 2), np.zeros((len(paths), 2))
    for t, states in enumerate(paths.T):
        paid[np.arange(len(paths)), states] += 0.4**t * supply.take(states, np.ones(len(paths)))
    chances = chain[paths[:, :-1], paths[:, 1:]].prod(1)
    np.testing.assert_allclose(replenishing_representation(chain, 0.4, depletion)[0], chances @ paid, atol=1e-5)


@pytest.mark.parametrize(("replenish", "cause"), [("elapsed", "no such"), ("total", "below recovery")])
def test_rewards_that_have_no_representation_are_refused(replenish, cause):
    with pytest.raises(InputError, match=cause):
        replenishing_representation(np.eye(2), 0.95, Depletion(0.5, replenish, 0.9))
