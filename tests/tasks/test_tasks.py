import os
import subprocess
import sys

import numpy as np
import pytest
from runs import toy

from habitus import InputError
from habitus.core.spaces import SYMBOLS, VECTOR
from habitus.tasks.config import TaskConfig
from habitus.tasks.episodes import Simulator
from habitus.tasks.task import find_task


def find(task):
    return find_task(TaskConfig.model_validate(task))


def play(task, action, repeat=1, seed=3):
    simulator = Simulator([task], lambda: 0, patience=1)
    episode = simulator.begin(0, seed)
    while not episode.over:
        simulator.step([episode], [action], [repeat])
    return episode


def test_a_control_suite_episode_is_the_suites_own_and_ends_by_time_limit():
    task = find("dmc/cartpole-swingup")
    episode = play(task, np.array([0.5], np.float32), repeat=2)
    reference = sys.modules["dm_control.suite"].load("cartpole", "swingup", task_kwargs={"random": 3})
    reference.reset()
    steps = [reference.step([0.5]) for _ in range(1000)]
    assert (episode.length, episode.terminated, task.spec.time_limit, task.spec.best_return) == (
        1000,
        False,
        1000,
        1000,
    )
    assert episode.total == pytest.approx(sum(step.reward for step in steps))
    np.testing.assert_allclose(
        episode.observation[VECTOR], np.concatenate([*steps[-1].observation.values()]), rtol=1e-6
    )


@pytest.mark.parametrize("name", ["dmc/cartpole-balance", "gym/Pendulum-v1"])
def test_a_time_limit_can_be_raised(name):
    assert play(find({"id": name, "time_limit": 1203}), np.zeros(1, np.float32), repeat=2).length == 1203


def test_nested_observations_are_packed_by_kind():
    spec = find(toy("Nested")).spec
    row = spec.observation.pack({"noise": [[1, 2], [3, 4]], "inner": {"cue": 7, "pair": ([0, 1], [1, 2])}})
    assert row[VECTOR].tolist() == [0, 1, 1, 2, 3, 4]
    assert row[SYMBOLS].tolist() == [2, 1, 2]


def test_actions_are_mapped_to_each_dimensions_own_bounds():
    task = find("dmc/quadruped-walk")
    space = task.make().action_space
    assert len(set(space.high)) > 1
    np.testing.assert_allclose(task.spec.action.unpack(np.ones(12, np.float32)), space.high, rtol=1e-6)
    np.testing.assert_allclose(task.spec.action.unpack(-np.ones(12, np.float32)), space.low, rtol=1e-6)


def test_wrappers_are_applied():
    wrapper = {
        "id": "gymnasium.wrappers:ClipReward",
        "kwargs": {"min_reward": 0, "max_reward": 0.25},
        "part_of_task": True,
    }
    assert play(find({**toy("Counter"), "wrappers": [wrapper]}), np.zeros(1)).total == 0.75


@pytest.mark.parametrize(
    "task",
    [
        toy("Aim", "wild", bound="inf"),
        toy("Aim", "wild", bound=float(np.finfo("f").max)),
        {"id": "dmc/lqr-lqr_2_1", "name": "wild"},
    ],
)
def test_unbounded_actions_are_refused_until_bounds_are_given(task):
    with pytest.raises(InputError, match=r"wild: its actions are unbounded.*action_bounds"):
        find(task)
    assert find({**task, "action_bounds": [-2, 4]}).spec.action.unpack(np.zeros(1)).tolist() == [1]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("dmc/walker-wlak", "Did you mean walker-walk?"),
        ("walker-walk", "Did you mean dmc/walker-walk?"),
        ("gym/Pendulun-v1", "Did you mean: `Pendulum`"),
        ("gym/absent:Thing-v0", "No module named 'absent'"),
        ("gym/LunarLander-v3", "gymnasium[box2d]"),
        (toy("Wordy"), "its observations are only text"),
        (toy("Counter", colour="red"), "unexpected keyword argument 'colour'"),
    ],
)
def test_a_bad_task_is_refused_with_the_remedy(task, message):
    with pytest.raises(InputError) as caught:
        find(task)
    assert message in str(caught.value)


def test_the_users_choice_of_opengl_is_respected():
    script = "from habitus.tasks.dmc import task_names; task_names()"
    failed = subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "MUJOCO_GL": "crayon"}, capture_output=True, text=True
    )
    assert "does not load with MUJOCO_GL=crayon" in failed.stderr


def test_the_cheetah_loads_without_a_warning_that_no_user_can_act_on(caplog):
    find("dmc/cheetah-run")
    assert not caplog.records
