import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from habitus import InputError
from habitus.tasks.config import TaskConfig
from habitus.tasks.task import find_task

CORNERS = [[1, 1], [9, 9]]


def make(name, **kwargs):
    return gymnasium.make(f"habitus.tasks:habitus/{name}-v0", **kwargs)


def cell(observation, part):
    return divmod(int(observation[part][0]), 11)


@pytest.mark.parametrize(("name", "width", "best"), [("FourRooms", 16, 50), ("Tree", 10, 1)])
def test_each_is_a_proper_gymnasium_environment(name, width, best):
    check_env(make(name).unwrapped, skip_render_check=True)
    spec = find_task(TaskConfig.model_validate(f"gym/habitus/{name}-v0")).spec
    assert (spec.observation.width, spec.best_return) == (width, best)


def test_goals_lie_in_the_chosen_rooms_and_starts_anywhere_else():
    env = make("FourRooms", goals=["Top-Left", "bottom-right"])
    seen = [env.reset(seed=seed)[0] for seed in range(1500)]
    rooms = {*itertools.product(range(1, 5), repeat=2), *itertools.product(range(6, 10), repeat=2), (5, 7), (8, 5)}
    assert {cell(o, "goal") for o in seen} == rooms
    assert len({cell(o, "position") for o in seen}) == 68
    assert all(cell(o, "goal") != cell(o, "position") for o in seen)


@pytest.mark.parametrize("misleading", [False, True])
def test_a_walk_pays_for_bumps_and_ends_at_the_goal_that_is_shown_unless_it_misleads(misleading):
    env, rng = (
        make("FourRooms", goals=CORNERS, misleading=misleading, max_episode_steps=10**6),
        np.random.default_rng(0),
    )
    before, over = env.reset(seed=0)[0], False
    while not over:
        action = int(rng.integers(4))
        after, reward, over, _, info = env.step(action)
        wall = before["view"][[1, 5, 7, 3][action]]
        moved = np.subtract(cell(after, "position"), cell(before, "position")).tolist()
        assert moved == ([0, 0] if wall else [[-1, 0], [0, 1], [1, 0], [0, -1]][action])
        assert reward == after["last_reward"][0] == (50 if over else -wall)
        assert (after["last_action"].argmax(), info["success"]) == (action, over)
        before = after
    assert list(cell(after, "position")) in CORNERS
    assert (cell(after, "position") != cell(after, "goal")) == misleading


def test_only_the_way_right_right_left_left_leads_to_a_leaf_that_pays():
    env, paid = make("Tree", leaves=[0, 2]), set()
    for actions in itertools.product([0, 1], repeat=6):
        env.reset()
        for action in actions:
            _, reward, over, *_ = env.step(action)
            if over:
                break
        assert over
        if reward:
            paid.add(actions)
    assert paid == {(1, 1, 0, 0, 0, 0), (1, 1, 0, 0, 1, 0)}


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("FourRooms", {"goals": ["top left"]}, "Did you mean top-left"),
        ("FourRooms", {"goals": [[0, 0]]}, "not a free cell"),
        ("FourRooms", {"goals": [1, 1]}, "not a free cell"),
        ("FourRooms", {"goals": [[1, 1]], "misleading": True}, "two cells"),
        ("Tree", {"leaves": [4]}, "0 to 3"),
    ],
)
def test_bad_arguments_are_explained(name, kwargs, message):
    with pytest.raises(InputError, match=message):
        find_task(TaskConfig.model_validate({"id": f"gym/habitus/{name}-v0", "kwargs": kwargs}))
