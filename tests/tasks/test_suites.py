import numpy as np
import pytest
from runs import NEEDS_QT

from habitus import InputError
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.tasks.config import TaskConfig
from habitus.tasks.episodes import Simulator
from habitus.tasks.task import find_task

pytest.importorskip("envpool")


def simulator(task):
    return Simulator([find_task(TaskConfig.model_validate(task))], lambda: 0, patience=1)


def test_a_lost_life_ends_the_learners_episode_but_not_the_game():
    games = simulator({"id": "atari/breakout", "kwargs": {"episodic_life": True}})
    episode, ends = games.begin(0), []
    while not episode.over:
        games.step([episode], [np.array(1)], [1])
        ends += [episode.over] * episode.terminated
    assert ends == [False] * 4 + [True]


def test_games_in_one_pool_show_and_pay_what_single_games_do_and_each_has_its_own_lives():
    options = {"episodic_life": True, "noop_max": 1, "full_action_space": False}
    task = find_task(TaskConfig.model_validate({"id": "atari/breakout", "kwargs": options}))
    pooled, single = (Simulator([task], lambda: 0, 1, pool_size=size, threads=2) for size in (2, 0))
    ours, theirs = ([games.begin(0) for _ in range(2)] for games in (pooled, single))
    assert ours[0].env.pool is ours[1].env.pool
    for games, (ahead, _) in ((pooled, ours), (single, theirs)):
        games.step([ahead], [np.array(0)], [5])
    lost = [[], []]
    for time, actions in enumerate(np.random.default_rng(0).integers(4, size=(110, 2))):
        assert pooled.step(ours, actions, [1, 1]) == single.step(theirs, actions, [1, 1])
        for one, other, times in zip(ours, theirs, lost, strict=True):
            assert (one.observation["observation/image0"] == other.observation["observation/image0"]).all()
            assert one.terminated == other.terminated
            times += [time] * one.terminated
    assert all(lost) and lost[0] != lost[1]


@NEEDS_QT
def test_the_seed_is_the_procgen_level():
    games = simulator("procgen/Climber")
    first, other, again = (games.begin(0, seed).observation["observation/image0"] for seed in (3, 4, 3))
    assert (first == again).all() and (first != other).any()


@NEEDS_QT
def test_procgen_keeps_to_a_time_limit():
    games = simulator({"id": "procgen/climber", "time_limit": 3})
    games.step([episode := games.begin(0, 0)], [np.array(4)], [9])
    assert (episode.length, episode.over, episode.terminated) == (3, True, False)


def test_metaworld_shows_its_goal():
    assert simulator("metaworld/push").begin(0).observation["observation/vector"][-3:].any()


def test_a_misspelt_game_is_refused():
    with pytest.raises(InputError, match="Did you mean krull"):
        simulator("atari/Krul")


@pytest.mark.parametrize(
    ("preset", "tasks", "frames"),
    [("atari-6", 6, 4), pytest.param("procgen-6", 6, 1, marks=NEEDS_QT), ("continual-world", 10, 1)],
)
def test_a_preset_has_one_space_and_can_be_shortened_at_once(preset, tasks, frames):
    run = make_plan(read_config(preset, ["phases.*.steps=1000"])).run
    assert (len(run.tasks), len(run.spaces), run.observation.frames) == (tasks, 1, frames)
    assert run.steps == 1000 * len(run.phases)


@pytest.mark.parametrize("task", ["hammer", "shelf-place"])
def test_a_metaworld_goal_stays_on_the_table_over_unseeded_resets(task):
    games, goals = simulator(f"metaworld/{task}"), []
    for _ in range(4):
        games.release(episode := games.begin(0))
        goals.append(episode.observation["observation/vector"][-3:])
    assert np.ptp(goals, axis=0).max() < 0.25


def test_continual_world_has_episodes_of_200_steps():
    assert {task.time_limit for phase in read_config("continual-world").phases for task in phase.tasks} == {200}
