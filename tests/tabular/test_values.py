"""Solvers and learners, on the 4 × 4 grid of Sutton and Barto (2018, example 4.1) and on random MDPs."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import habitus.tasks  # noqa: F401
from habitus import InputError, tabular

GRID = tabular.Grid("T... .... .... ...T", terminal="T", step_reward=-1)
UNIFORM = np.full((16, 4), 0.25)
OF_UNIFORM = [0, -14, -20, -22, -14, -18, -20, -20, -20, -20, -18, -14, -22, -20, -14, 0]
BEST = [0, -1, -2, -3, -1, -2, -3, -2, -2, -3, -2, -1, -3, -2, -1, 0]


def test_policy_evaluation_gives_the_textbooks_tables():
    assert tabular.evaluate_policy(GRID, UNIFORM, 1) == pytest.approx(OF_UNIFORM)
    assert tabular.evaluate_policy(GRID, UNIFORM, 1, sweeps=2)[:4] == pytest.approx([0, -1.75, -2, -2])
    assert tabular.evaluate_policy(GRID, UNIFORM, 1, sweeps=10)[:4] == pytest.approx([0, -6.1, -8.4, -9], abs=0.05)


@pytest.mark.parametrize("solve", [tabular.policy_iteration, tabular.value_iteration])
def test_the_solution_is_the_best_of_all_policies(solve):
    assert solve(GRID, 1).values == pytest.approx(BEST)
    rng = np.random.default_rng(0)
    mdp = tabular.Mdp(rng.dirichlet(np.ones(4) / 3, (4, 3)), rng.normal(size=(4, 3)))
    every = [tabular.evaluate_policy(mdp, policy, 0.9) for policy in itertools.product(range(3), repeat=4)]
    solution = solve(mdp, 0.9)
    assert solution.values == pytest.approx(np.max(every, axis=0))
    assert tabular.evaluate_policy(mdp, solution.policy, 0.9) == pytest.approx(solution.values)


def test_sampled_values_near_the_exact_ones():
    exact = tabular.evaluate_policy(GRID, UNIFORM, 0.8)
    assert tabular.monte_carlo(GRID, UNIFORM, 8000, discount=0.8, seed=0) == pytest.approx(exact, abs=0.35)
    assert tabular.td0(GRID, UNIFORM, 8000, discount=0.8, rate=0.05, seed=0) == pytest.approx(exact, abs=0.5)


def test_q_learning_values_the_greedy_policy_and_sarsa_its_own():
    settings = {"discount": 0.8, "rate": 0.2, "epsilon": 1, "runs": 50, "seed": 0}
    for learn, policy in (tabular.q_learning, tabular.value_iteration(GRID, 1).policy), (tabular.sarsa, UNIFORM):
        exact = tabular.action_values(GRID, tabular.evaluate_policy(GRID, policy, 0.8), 0.8)
        assert learn(GRID, 5000, **settings).values.mean(0) == pytest.approx(exact, abs=0.2)


def test_the_successor_bonus_earns_the_published_total_on_river_swim():
    bonus = tabular.Bonus("successor", 100)
    totals = tabular.sarsa(
        tabular.river_swim(), 5000, discount=0.95, rate=0.25, bonus=bonus, runs=100, seed=0
    ).rewards.sum(1)
    assert abs(totals.mean() - 1_197_075) < 3 * np.hypot(totals.std() / 10, 36_999)


@pytest.mark.parametrize(("kind", "first"), [("successor", 3 / 0.01), ("first_occupancy", 3 * (1 + 0.01 * 0.95))])
def test_the_first_bonus_has_its_hand_worked_value(kind, first):
    corridor = tabular.Grid("S..", moves=">")
    learned = tabular.sarsa(corridor, 1, discount=0.9, rate=1, bonus=tabular.Bonus(kind, 3))
    assert learned.values[0, 0, 0] == pytest.approx(first)


def test_the_hard_problems_pay_their_known_rates():
    river, arms = tabular.river_swim(), tabular.six_arms()
    for mdp, action, rate in (river, 0, 5), (river, 1, 668.7), (arms, 5, 6000):
        values = tabular.evaluate_policy(mdp, np.full(mdp.states, action), 1 - 1e-7)
        assert values[0] * 1e-7 == pytest.approx(rate, rel=0.005)


def test_a_grid_bumps_slips_and_stays():
    grid = tabular.Grid("\ufeff#AS\r\n...\r\n", {"A": 4}, moves="<^o3", bump_reward=-1, slip=0.4)
    start = grid.state(0, 2)
    assert grid.start[start] == 1
    assert grid.transitions[start, 0] == pytest.approx([0.7, 0.3, 0, 0, 0])
    assert grid.mean_rewards[start, 0] == pytest.approx(0.7 * 4 - 0.2)
    assert grid.transitions[grid.state(0, 1), 3, grid.state(1, 2)] == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tabular.Grid("... .."), "rows should be of one length"),
        (lambda: tabular.Grid("..", {"G": 1}), "no cell G"),
        (lambda: tabular.Grid(["." * 50] * 50), "from 1 to 1,600"),
        (lambda: tabular.Mdp(np.ones((2, 1, 2)), [0, 1]), "adding up to 1"),
        (lambda: tabular.Mdp(np.ones((1, 1, 1)), [0], terminal=[1]), "states are 0 to 0"),
        (lambda: tabular.evaluate_policy(GRID, GRID.policy("^"), 1), "every episode must end"),
        (lambda: tabular.evaluate_policy(GRID, [0, 1], 0.9), "the policy has shape"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize("name", ["Grid", "RiverSwim", "SixArms", "DeepSea"])
def test_the_environments_pass_gymnasiums_checker(name):
    check_env(gymnasium.make(f"habitus/{name}-v0").unwrapped)


def test_one_way_down_the_deep_sea_pays():
    env, returns = gymnasium.make("habitus/DeepSea-v0", size=4), []
    for actions in itertools.product((0, 1), repeat=4):
        env.reset()
        returns.append(sum(env.step(action)[1] for action in actions))
    assert sorted(returns)[-2:] == pytest.approx([0, 0.99])
