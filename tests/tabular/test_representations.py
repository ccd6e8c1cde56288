import numpy as np
import pytest

from habitus.tabular import lambda_representation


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
