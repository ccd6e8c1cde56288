"""GPI, planning and diminishing rewards. Figures are those of Moskovitz's thesis (2024)."""

import gymnasium
import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from habitus import InputError, tabular
from habitus.tabular import Grid

ROOM = Grid("###### #....# #..G.# #....# #S...# ######", {"G": 1})
START, GOAL = ROOM.state(4, 1), ROOM.state(2, 3)
ROOMS = Grid(tabular.FOUR_ROOMS)


def representations(grid, policies, decay, discount=0.9):
    return np.array([tabular.lambda_representation(grid.chain(grid.policy(p)), discount, decay) for p in policies])


def walk(grid, state, action, goal):
    """The steps to the goal, where `action` takes a state."""
    for steps in range(50):
        if state == goal:
            return steps
        state = grid.transitions[state, action(state)].argmax()
    return None


def test_the_fr_prefers_the_short_path_and_the_sr_the_one_that_stays():
    """Fig. 6.1."""
    grid = Grid("... S.G ...", {"G": 1}, moves="^>v<o")
    policies = [">>v ^^o ^^^", "ooo >>v ooo"]
    for decay, first_move in (1, "^"), (0, ">"):
        values = representations(grid, policies, decay)[:, grid.state(1, 0)] @ grid.cell_rewards
        assert values == pytest.approx([0.9**4 / (1 - 0.9 * decay), 0.9**2])
        action = tabular.gpi(grid, representations(grid, policies, decay), grid.cell_rewards)[grid.state(1, 0)]
        assert grid.moves[action] == first_move


def test_planning_finds_a_shorter_way_than_any_one_policy():
    """Fig. 6.3."""
    policies = ["###### #>>>v# #^^<<# #^^<<# #^^<<# ######", "###### #<<<<# #<<<<# #>>>># #>>>># ######", "^"]
    known = representations(ROOM, policies, 0)
    assert tabular.plan(known, GOAL, refinements=0).legs(START) == [(0, GOAL)]
    assert tabular.plan(known, GOAL, refinements=0).discounts[START] == pytest.approx(0.9**8)
    assert tabular.plan(known, GOAL).legs(START) == [(1, ROOM.state(4, 3)), (2, GOAL)]


def test_three_refinements_give_a_shortest_path_between_every_pair_of_cells():
    known, lengths = representations(ROOMS, ROOMS.moves, 0), shortest_path(ROOMS.transitions.any(1), unweighted=True)
    for goal in range(ROOMS.states):
        plan = tabular.plan(known, goal, refinements=3)
        walked = [walk(ROOMS, start, plan.policies.__getitem__, goal) for start in range(ROOMS.states)]
        assert walked == lengths[:, goal].tolist()
    assert max(tabular.plan(known, goal).refinements for goal in range(ROOMS.states)) == 3
    with pytest.raises(InputError, match="no way is known"):
        tabular.plan(known, 0, refinements=0).legs(67)


def test_a_tour_takes_the_shortest_order_and_not_the_nearest_goal_first():
    corridor = Grid("." * 12)
    tour = tabular.plan_tour(representations(corridor, "<>", 0), 4, [5, 11, 2])
    assert [plan.goal for plan in tour] == [2, 5, 11]


def test_gpi_is_at_least_as_good_as_each_policy_and_gpe_gives_their_values():
    rng = np.random.default_rng(0)
    rewards, policies = rng.normal(size=6), rng.integers(3, size=(3, 6))
    mdp = tabular.Mdp(rng.dirichlet(np.ones(6) / 4, (6, 3)), rewards)
    known = [tabular.successor_representation(mdp.chain(policy), 0.9) for policy in policies]
    values = [tabular.evaluate_policy(mdp, policy, 0.9) for policy in policies]
    np.testing.assert_allclose(tabular.gpe(mdp, known, rewards), [tabular.action_values(mdp, v, 0.9) for v in values])
    assert (tabular.evaluate_policy(mdp, tabular.gpi(mdp, known, rewards), 0.9) > np.max(values, axis=0) - 1e-9).all()


@pytest.mark.parametrize(("assumed", "earned"), [(1, 10 + 0), ([0, 1, 1], 6 + 6)])
def test_only_the_true_decay_passes_up_a_reward_that_will_not_last(assumed, earned):
    """Fig. 7.13, with the rewards that are left given at each step."""
    grid = Grid("ASB", {"A": 10, "B": 6}, moves="<>o")
    known = representations(grid, ["o<<", ">>o"], assumed, 0.99)
    env = tabular.Diminishing(tabular.MdpEnv(grid), decay=[0, 1, 1])
    (state, info), total = env.reset(), 0
    for _ in range(2):
        state, reward, *_, info = env.step(tabular.gpi(grid, known, grid.cell_rewards * info["shares"])[state])
        total += reward
    assert total == earned


@pytest.mark.parametrize(
    ("scheme", "paid"),
    [
        ("none", [1, 0.5, 0.25]),
        ("elapsed", [1, 0.5 ** (1 / (0.8 * 3)), 0.5 ** (2 / 0.8)]),
        ("trace", [1, 1 - 0.5 * 0.8**3, 1 - 0.5 * (0.8**4 + 0.8)]),
        ("total", [0.8**-2, 0.5 * 0.8**-4, 0.25 * 0.8**-4]),
    ],
)
def test_visits_at_steps_2_5_and_6_pay_what_each_scheme_says(scheme, paid):
    grid = Grid("SG", {"G": 1}, moves="<>o", bump_reward=-1)
    env = tabular.Diminishing(tabular.MdpEnv(grid), 0.5, scheme, 0.8)
    for _ in range(2):
        env.reset()
        rewards = [env.step(grid.moves.index(move))[1] for move in "<<><o>o"]
        assert rewards == pytest.approx([-1, -1, paid[0], 0, 0, *paid[1:]])


def test_rewards_diminish_only_where_states_can_be_counted():
    with pytest.raises(InputError, match="must be Discrete"):
        tabular.Diminishing(gymnasium.make("CartPole-v1"))


def test_q_lambda_learning_finds_the_value_of_a_reward_that_halves():
    grid = Grid("S.G", {"G": 1}, moves="<>o")
    settings = {"decay": 0.5, "discount": 0.9, "rate": 0.5, "epsilon": 0.5, "seed": 0}
    learned = tabular.q_lambda_learning(grid, grid.cell_rewards, tabular.Depletion(0.5), 100, 8, **settings)
    assert learned.representations[0, 0, 1] @ grid.cell_rewards == pytest.approx(0.9 / (1 - 0.5 * 0.9), abs=1e-3)
    assert 1 < learned.returns[0, 50:].mean() < 2
