"""An environment with a habit either gives the right result, or is refused at the start."""

import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import quirks
import torch
from quirks import Lamp, quirk
from runs import SMALL_SAC, events, rows, small, summary, train

import habitus
from habitus import InputError, RunError
from habitus.core.spaces import VECTOR
from habitus.orchestration.config.checks import check_runtime
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.tasks.config import TaskConfig
from habitus.tasks.episodes import Simulator
from habitus.tasks.stock import MOST_IDLE
from habitus.tasks.task import find_task

QUICK = {**SMALL_SAC, "hidden": [16], "learning_rate": 0.01}
IDLE = {**QUICK, "updates_per_step": 0.02}
SOURCE = Path(quirks.__file__).read_text().splitlines()
RAISED_AT = f"quirks.py, line {next(at for at, line in enumerate(SOURCE, 1) if 'that messages name' in line)}"


def find(task):
    return find_task(TaskConfig.model_validate(task))


def plan(*tasks):
    return make_plan(read_config(small((list(tasks), 100))))


def play(task, seed=0):
    simulator = Simulator([find(task)], lambda: 0, patience=1)
    episode, ends = simulator.begin(0, seed), []
    while not episode.over:
        simulator.step([episode], [np.array(0)], [1])
        ends.append(episode.terminated)
    return episode, ends


def said(out):
    return " ".join(event["message"] for event in events(out, "note"))


@pytest.mark.parametrize("form", quirks.FORMS)
def test_what_a_step_returns_may_be_arrays_lists_or_tensors(out, form):
    train(small((quirk("Dressed", form=form), 40), control=IDLE), out)
    played = rows(out, "episodes.csv") + rows(out, "evaluations.csv")
    assert {(row["return"], row["success"], row["length"]) for row in played} == {("2.0", "1", "4")}
    assert not events(out, "episode_dropped")


@pytest.mark.parametrize(
    ("info", "success"),
    [
        ({"success": "nan"}, False),
        ({"success": None}, None),
        ({"success": "no"}, None),
        ({"success": "1"}, None),
        ({"success": {"door": False}}, None),
        ({"success": [0, 1]}, None),
        ({"success": [0]}, False),
        ({"success": "no", "is_success": 1.0}, True),
        ({"life_lost": True}, None),
    ],
)
def test_an_environment_may_use_any_key_of_info_for_itself(info, success):
    episode, ends = play(quirk("Telling", info=info))
    assert (episode.success, ends) == (success, [False] * 4)


def test_an_environment_may_change_or_share_any_array_or_argument():
    simulator = Simulator([find(quirk("Thrifty", path=[5, 10]))], lambda: 0, patience=1, records=True)
    episodes, action = [simulator.begin(0, seed) for seed in (1, 2)], np.float32([0.5])
    assert simulator.step(episodes, [action, action], [3, 3]) == [1.5, 1.5]
    assert action == 0.5
    for episode, at in zip(episodes, (113, 213), strict=True):
        assert episode.observation[VECTOR] == episode.shown == episode.info["at"] == at


def global_draws():
    return np.random.random(), random.random(), torch.rand(()).item()


def seed_globals(seed):
    np.random.seed(seed), random.seed(seed), torch.manual_seed(seed)


@pytest.mark.parametrize(
    "task",
    [
        *(quirk("Gambler", dice=dice) for dice in quirks.DICE),
        quirk("Gambler", dice="numpy", after=40, length=60),
        quirk("Furnished"),
    ],
    ids=lambda task: "-".join(map(str, task["kwargs"].values())),
)
def test_one_seed_gives_one_result_whatever_the_global_generators_hold_and_they_are_left_alone(tmp_path, task):
    results = []
    for seed in (1, 2):
        seed_globals(seed)
        expected = global_draws()
        seed_globals(seed)
        run = train(small((task, 240), control=IDLE, evaluation={"every": 100, "episodes": 6}), tmp_path / str(seed))
        assert run.evaluate() == run.evaluate() == run.summary["final_return"]
        assert global_draws() == expected
        results.append([row["return"] for name in ("episodes.csv", "evaluations.csv") for row in rows(run.path, name)])
    assert results[0] == results[1]
    assert len(set(results[0])) > 1


def test_copies_have_their_own_streams_even_beside_one_that_seeds_the_global_generator():
    tasks = [find(quirk("Gambler", dice="numpy", length=20)), find(quirk("Gambler", dice="numpy", reseeds=True))]

    def lamps(seed, disturbed):
        simulator = Simulator(tasks, lambda: 0, patience=1)
        episode, lit = simulator.begin(0, seed), []
        while not episode.over:
            if disturbed:
                simulator.begin(1)
            simulator.step([episode], [np.array(0)], [1])
            lit.append(episode.observation[VECTOR].argmax())
        return lit

    assert lamps(1, False) == lamps(1, True) != lamps(2, False)


@pytest.mark.parametrize("kind", ["Shared", "Exclusive"])
def test_an_environment_that_allows_one_copy_is_learned_and_evaluated_rightly(out, kind):
    config = small((quirk(kind), 500), control=QUICK, actors={"count": 2}, evaluation={"every": 150, "episodes": 5})
    run = train(config, out)
    assert run.summary["final_return"] == run.evaluate() == {kind.lower(): 4}
    assert [trace.rewards.sum() for trace in run.probe().play(3, explore=False)] == [4, 4, 4]
    assert "only one copy can be live in a process" in said(out)
    assert not events(out, "episode_dropped")


def test_tasks_that_share_a_setting_of_their_class_each_get_their_own(out):
    train(small(([quirk("Tuned", "one", pay=1), quirk("Tuned", "two", pay=2)], 100), control=IDLE), out)
    played = rows(out, "episodes.csv") + rows(out, "evaluations.csv")
    assert {(row["task"], row["return"]) for row in played} == {("one", "4.0"), ("two", "8.0")}


def test_an_environment_that_keeps_other_processes_out_is_refused_on_ray(tmp_path):
    locked = plan(quirk("Exclusive", lock=str(tmp_path / "lock")))
    check_runtime(locked, in_process=True)
    with pytest.raises(InputError, match=r"even in another process.*--in-process"):
        check_runtime(locked, in_process=False)


def test_an_ordinary_environment_has_no_habits_and_nothing_is_said_of_it():
    ordinary = plan(quirk("Lamp"), quirk("Lamp", "rich", pay=2))
    assert not any(any(vars(task.habits).values()) for task in ordinary.tasks)
    assert not ordinary.notes


def test_an_environment_that_ignores_its_seed_is_named_and_cannot_have_levels():
    assert "no result on it can be repeated" in plan(quirk("Unseeded")).notes[0]
    with pytest.raises(InputError, match="Remove levels"):
        plan(quirk("Unseeded") | {"levels": 5})


@pytest.mark.parametrize(("sampler", "limit"), [("weighted", None), ("weighted", 10**9), ("ucb", None)])
def test_tasks_that_never_end_each_get_their_share_of_steps(out, monkeypatch, sampler, limit):
    steps, step = Counter(), Lamp.step
    monkeypatch.setattr(Lamp, "step", lambda self, action: steps.update([self.pay]) or step(self, action))
    tasks = [quirk("Lamp", f"t{n}", length=0 if n else 4, pay=n) | {"time_limit": limit} for n in range(10)]
    evaluation = {"every": None, "episodes": 1, "max_length": 1}
    make_plan(read_config(config := small((tasks, 3000), control=IDLE, evaluation=evaluation, sampler=sampler)))
    steps.subtract(steps + steps)  # The start-up check takes as many again.
    train(config, out)
    assert all(200 < steps[n] < 400 for n in range(10)), steps
    assert (said(out).count("take turns"), said(out).count("cuts off episodes")) == (1, 1)
    assert "time_limit" in said(out)


def test_an_episode_that_waits_for_its_turn_goes_on_where_it_was(out):
    tasks = [quirk("Tiring", name, length=100) for name in "abc"]
    train(small((tasks, 900), control=IDLE, actors={"envs": 2}), out)
    assert {(row["task"], row["return"]) for row in rows(out, "episodes.csv")} == {(name, "-5050.0") for name in "abc"}


def test_a_task_that_got_no_step_is_named(out):
    train(small(([quirk("Lamp"), quirk("Lamp", "rare") | {"weight": 1e-9}], 40), control=IDLE), out)
    assert "phase 0 had no step of rare" in said(out)


@pytest.mark.parametrize("error", quirks.ERRORS)
@pytest.mark.parametrize("where", ["__init__", "reset", "step"])
def test_whatever_keeps_an_environment_from_its_first_step_is_refused_with_its_line(out, error, where):
    with pytest.raises(InputError, match=f"raising: it does not st.*{error}.*{RAISED_AT}"):
        train(small((quirk("Lamp"), 40), (quirk("Raising", error=error, where=where), 40)), out)
    assert not out.exists()


@pytest.mark.parametrize("error", quirks.ERRORS)
def test_whatever_a_later_step_raises_ends_the_run_with_its_line(out, error):
    with pytest.raises(RunError, match=f"in a row failed at .*{RAISED_AT}, on raising: {error}"):
        train(small((quirk("Raising", error=error, where="late"), 400), control=IDLE), out)


@pytest.mark.parametrize("error", ["SystemExit", "OSError"])
def test_an_error_in_close_or_render_is_told_and_costs_no_result(out, tmp_path, error):
    tasks = [quirk("Raising", where, error=error, where=where) for where in ("close", "render")]
    live, run = Lamp.live, train(small((tasks[0], 40), (tasks[1], 40), control=IDLE), out)
    assert summary(out)["finished"] and run.evaluate() and Lamp.live == live
    assert "close() fails" in said(out) and RAISED_AT in said(out)
    with pytest.raises(InputError, match=f"cannot be filmed.*{RAISED_AT}"):
        run.evaluate("render", video=tmp_path / "film.gif")


def test_a_step_that_returns_no_info_is_refused_at_the_start():
    with pytest.raises(InputError, match=r"info is None, but should be a dict, at .*quirks.py, line \d+"):
        find(quirk("Telling", info=None))
    appended = read_config(small((quirk("Lamp"), 100), (quirk("Telling", info=None), 100)))
    with pytest.raises(InputError, match="does not step"):
        make_plan(appended, begun=1)
    assert "does not step" in make_plan(appended, begun=2).notes[0]


def test_idle_environments_are_bounded_and_all_are_closed():
    simulator, before = Simulator([find(quirk("Lamp"))] * 200, lambda: 0, patience=1), Lamp.live
    for task in range(200):
        simulator.release(simulator.begin(task))
    simulator.begin(0)
    assert Lamp.live - before == MOST_IDLE + 1
    simulator.close()
    assert Lamp.live == before


def test_many_tasks_of_one_id_are_each_built_once_at_the_start(monkeypatch):
    built, build = Counter(), Lamp.__init__
    monkeypatch.setattr(Lamp, "__init__", lambda self, pay: built.update([pay]) or build(self, pay=pay))
    plan(*(quirk("Lamp", f"t{n}", pay=n) for n in range(50)))
    assert {built[n] for n in range(10, 50)} == {1}


def test_a_drifting_attribute_outlasts_a_reset_that_puts_it_back():
    task = find(quirk("Tiring") | {"drift": {"of": "attribute.slope", "at": {0: 3}}})
    simulator = Simulator([task], lambda: 0, patience=1)
    assert simulator.step([simulator.begin(0, 0, {"attribute.slope": 3})], [np.array(0)], [1]) == [-3]


@pytest.mark.slow
def test_an_environment_that_allows_one_copy_is_learned_on_ray(out, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(quirks.__file__).parent))
    run = habitus.train(small((quirk("Shared"), 1000), control=QUICK), out=out, quiet=True)
    assert run.summary["final_return"] == run.evaluate() == {"shared": 4}
