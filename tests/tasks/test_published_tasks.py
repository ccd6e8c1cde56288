"""The tasks of the published systems keep to their descriptions."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from habitus import InputError
from habitus.tasks.dmc import ControlSuiteEnv
from habitus.tasks.point_goal import PointGoal, PointGoals
from habitus.tasks.point_maze import PointMaze
from habitus.tasks.seasons import GoalReacher, Recommender
from habitus.tasks.swing_up import SwingUp


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
@pytest.mark.parametrize("name", ["Recommender", "GoalReacher", "PointGoal", "PointMaze", "SwingUp"])
def test_it_is_a_gymnasium_environment(name):
    check_env(gymnasium.make(f"habitus/{name}-v0").unwrapped, skip_render_check=True)


@pytest.mark.slow
def test_the_jaco_arms_brick_stays_where_it_is_put():
    env = ControlSuiteEnv("jaco-reach_duplo", brick=[-0.09, 0.09])
    for seed in range(2):
        assert env.reset(seed=seed)[0]["duplo2x4/position"][0, :2] == pytest.approx([-0.09, 0.09], abs=0.002)
    for name, brick in [("site", [0, 0]), ("duplo", [0, 9]), ("duplo", [float("nan"), 0])]:
        with pytest.raises(InputError, match="x and y"):
            ControlSuiteEnv(f"jaco-reach_{name}", brick=brick)


def test_an_arm_pays_its_amplitude_at_a_quarter_of_its_period():
    env = Recommender(time=np.pi / 2 / (0.005 * 0.715))
    env.reset(seed=0)
    assert np.mean([env.step(1)[1] for _ in range(100)]) == pytest.approx(0.72, abs=0.003)


def test_the_goal_pays_once_and_then_one_idle_action_is_left():
    env, totals = GoalReacher(), []
    for seed in range(40):
        env.reset(seed=seed)
        rewards = [env.step(0)[1] for _ in range(13)]
        if not env.action_masks().all():
            totals.append(sum(rewards) + 0.5 * np.count_nonzero(rewards))
            assert env.action_masks().sum() == 1
    assert len(totals) > 5
    assert set(totals) == {100}


def test_the_vector_of_points_is_so_many_single_ones():
    single, vector, rng = PointGoal((0.1, 0)), PointGoals(3, (0.1, 0), max_episode_steps=4), np.random.default_rng(0)
    single.reset(), vector.reset()
    for step, action in enumerate(rng.uniform(-0.2, 0.2, (4, 2))):
        seen, reward, ended, _, _ = single.step(action)
        positions, rewards, arrived, cut, _ = vector.step(np.array([action, [0.1 * (not step), 0], action]))
        assert (*positions[2], rewards[2], arrived[2]) == (*seen, reward, ended)
        assert (arrived[1], cut[0]) == (True, step == 3)


@pytest.mark.parametrize(("height", "passes"), [(0.5, True), (0.95, False)])
def test_a_wall_is_passed_only_at_its_door(height, passes):
    maze = PointMaze()
    maze.reset(seed=0)
    maze._position = np.float32([-0.3, height])
    assert ([maze.step(2)[0] for _ in range(5)][-1][0] > 0) == passes


@pytest.mark.parametrize("length", [0.4, 1.2])
def test_a_hanging_pole_swings_at_the_period_of_the_linearised_system(length):
    """With masses that are equal, w² = g / (l/2 (4/3 - 1/2))."""
    env = SwingUp(length)
    env.state = [0, 0, np.pi + 0.05, 0]
    sines = np.array([env.step(np.zeros(1))[0][2] for _ in range(400)])
    crossings = np.flatnonzero(np.diff(np.sign(sines)))
    assert 2 * 0.05 * np.diff(crossings).mean() == pytest.approx(
        2 * np.pi * (length / 2 * 5 / 6 / 9.81) ** 0.5, rel=0.02
    )
