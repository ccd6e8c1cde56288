"""Compound actions, masks, images, options and callables, each on a task whose best return is known."""

import argparse
import functools
import json

import gymnasium
import numpy as np
import pytest
from riddles import QUICK, Console, Dials, Gated, GatedDials, Lever, Parity, Passing, Picture, Riddle, Switched, riddle
from runs import curves, rows, small, train

import habitus
from habitus import InputError
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.tasks.callables import name_of

BOTH = pytest.mark.parametrize("control", ["sac", "ppo"])
SMALL_CONVOLUTIONS = {"convolutions": [[4, 4, 4]]}


def learned(out, tasks, control, steps=1200, **sections):
    sections = {"evaluation": {"every": None, "episodes": 8}, "control": QUICK[control], **sections}
    run = train(small((tasks, steps), **sections), out)
    assert "episode_dropped" not in (out / "events.jsonl").read_text()
    return run.summary["final_return"]


def plan(*tasks, **sections):
    return make_plan(read_config(small(([*tasks], 400), **sections)))


@pytest.mark.parametrize("control", ["sac", "ppo", "impala"])
@pytest.mark.parametrize("kwargs", [{"binary": True}, {"start": -1}], ids=["binary", "multi-discrete"])
def test_two_dials_are_both_set_right(out, control, kwargs):
    assert learned(out, riddle(Dials, **kwargs), control, 1500) == {"dials": 10}


def test_sac_learns_factors_that_have_no_value_of_their_own(out):
    assert learned(out, riddle(Parity), "sac", 2000) == {"parity": 10}


@pytest.mark.parametrize("control", ["sac", "ppo", "impala"])
@pytest.mark.slow
def test_tasks_with_nested_discrete_and_continuous_actions_are_learned_together(out, control):
    returns = learned(out, [riddle(Console), riddle(Riddle), riddle(Lever)], control, 6000)
    assert min(returns.values()) > 8, returns


def test_a_control_without_a_loss_for_compound_actions_says_which_have_one():
    for control in "dqn", "ddpg":
        with pytest.raises(InputError, match=r"choices among \[2, 2\]. Use sac or impala or ppo"):
            plan(riddle(Dials), control=control)


@pytest.mark.parametrize(
    ("control", "task"),
    [
        *((control, riddle(Gated)) for control in QUICK),
        *(("ppo", riddle(Gated, by=by)) for by in ("info", "method")),
        ("ppo", riddle(Gated, by="odd") | {"action_mask": "INFO.legal"}),
        *((control, riddle(GatedDials, "gated")) for control in ("sac", "ppo")),
    ],
)
def test_no_masked_action_is_played_and_the_best_legal_one_is_learned(out, control, task):
    learned(out, task, control, 800, evaluation={"every": None, "episodes": 16})
    # Each step pays 1 or 0.5 at the best, so the return says how many steps allowed the last action.
    for trace in habitus.load(out).probe().play(4, explore=False) if control != "dqn" else ():
        assert set(trace.rewards) == {0.5, 1}
    assert habitus.load(out).evaluate(episodes=128)["gated"] == pytest.approx(7.5, abs=0.25)


@pytest.mark.parametrize("control", ["sac", "dqn"])
def test_a_masked_action_enters_no_target(out, control):
    """With a discount of a half, an action is worth its pay and half of the next state's 0.75 / (1 - 0.5)."""
    endless = riddle(Gated) | {"time_limit": 9}
    settings = QUICK[control] | {"discount": 0.5, "n_step": 1} | ({"entropy_target": 0.01} if control == "sac" else {})
    train(small((endless, 3000), control=settings, normalise={"rewards": "none"}), out)
    assert curves(out)["control/value"][-1][1] == pytest.approx(1.45, abs=0.12)  # 1.7 if all were legal.


@pytest.mark.parametrize("sections", [{"action_repeat": 3}, {"default_policy": {"kind": "rpo", "final_updates": 20}}])
def test_a_mask_is_obeyed_within_a_repeated_action_and_by_a_default_policy(out, sections):
    train(small((riddle(Gated, by="later"), 200), (riddle(Riddle), 100), (riddle(Gated, "b"), 200), **sections), out)
    assert "episode_" not in (out / "events.jsonl").read_text()


def test_a_mask_that_is_named_has_to_be_there_and_one_that_does_not_fit_is_noted():
    with pytest.raises(InputError, match=r"action_mask is info\.legal, which it does not give"):
        plan(riddle(Gated) | {"action_mask": "info.legal"})
    wrong = {"id": Riddle, "wrappers": [lambda env: setattr(env, "action_masks", lambda: [1, 1]) or env]}
    assert "has 2 entries, and the actions have 4" in plan(wrong).notes[0]
    assert plan("gym/Taxi-v4").run.observation.mask_width == 6
    assert not plan({"id": "gym/Taxi-v4", "action_mask": "none"}).run.observation.mask_width


@BOTH
def test_options_reach_every_reset(out, control):
    tasks = [riddle(Switched, "on") | {"options": {"on": True}}]
    evaluation = {"every": None, "episodes": 8, "tasks": riddle(Switched, "off")}
    assert learned(out, tasks, control, evaluation=evaluation) == {"on": 10, "off": 0}


@BOTH
def test_small_codes_beside_a_text_are_learned(out, control):
    task = riddle(Picture, shape=(5, 5, 3), dtype="uint8", top=8, text=True)
    assert learned(out, task, control) == {"picture": 10}
    assert "does not see order, which is text" in (out / "events.jsonl").read_text()


@BOTH
def test_a_picture_of_floats_goes_through_convolutions(out, control):
    assert learned(out, riddle(Picture, top=0.01), control, 800, images=SMALL_CONVOLUTIONS) == {"picture": 10}
    assert plan(riddle(Picture)).run.convolutions == plan(riddle(Picture, dtype="uint8")).run.convolutions != ()


def test_tasks_may_differ_in_their_images(out):
    tasks = [
        riddle(Picture, "coloured", shape=(16, 16, 3), dtype="uint8", top=200),
        riddle(Picture, "grey", shape=(8, 20)) | {"images": "observation"},
        riddle(Riddle),
    ]
    returns = learned(out, tasks, "ppo", 3000, images=SMALL_CONVOLUTIONS | {"frames": 2})
    assert returns == {"coloured": 10, "grey": 10, "riddle": 10}


def test_a_key_says_what_is_an_image():
    assert not plan(riddle(Picture, dtype="uint8") | {"images": []}).run.observation.images
    with pytest.raises(InputError, match=r"images has veiw.*Did you mean view"):
        plan(riddle(Picture, text=True) | {"images": ["veiw"]})


@BOTH
@pytest.mark.parametrize(
    ("key", "rule", "success"),
    [("is_success", "auto", "0"), ("success", "auto", "1"), ("is_success", "any", "1"), ("success", "last", "0")],
)
def test_success_is_read_at_any_step_or_at_the_last(out, control, key, rule, success):
    learned(out, riddle(Passing, key=key) | {"success": rule}, control, 64)
    assert {row["success"] for name in ("evaluations.csv", "episodes.csv") for row in rows(out, name)} == {success}


def test_chosen_values_of_info_are_logged(out):
    learned(
        out, riddle(Passing) | {"log_info": {"clock.asked": "mean", "is_success": "sum", "typo": "last"}}, "ppo", 128
    )
    logged = {tag: {value for _, value in points} for tag, points in curves(out).items() if tag.startswith("info/")}
    expected = {"clock.asked": {5.5}, "is_success": {1}}
    assert logged == {
        f"info/{who}/passing/{key}": its for who in ("training", "control") for key, its in expected.items()
    }
    assert "its info's typo" in (out / "events.jsonl").read_text()


def scaled(pay):
    return lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: pay + 0 * reward)


def test_classes_and_functions_are_tasks_and_wrappers_and_the_run_resumes(out):
    def config(pays):
        tasks = [{"id": lambda: Riddle(), "name": str(pay), "wrappers": [scaled(pay)]} for pay in pays]
        return small((Riddle, 50), *((task, 50) for task in tasks), (functools.partial(Passing, "success"), 50))

    first = config([2, 3])
    run = train(first | {"phases": first["phases"][:2]}, out)
    assert run.evaluate("2") == {"2": 20}
    returns = train(config([2, 3]), out).summary["final_return"]
    assert (returns["2"], returns["3"], next(iter(returns))) == (20, 30, "Riddle")
    assert json.loads((out / "manifest.json").read_bytes())["tasks"][0]["id"] == "python/riddles:Riddle"
    with pytest.raises(InputError, match=r"holds a run whose phases\.1\.tasks\.0\.wrappers\.0\.id"):
        changed = config([2, 3])
        changed["phases"][1]["tasks"]["wrappers"] = [scaled(5)]
        train(changed, out)


def test_what_gives_no_environment_is_refused():
    with pytest.raises(InputError, match=r"gives 3, which is no gymnasium\.Env"):
        plan(lambda: 3)
    with pytest.raises(InputError, match=r"gives None, which is no gymnasium\.Env"):
        plan({"id": Riddle, "wrappers": [lambda env: None]})
    with pytest.raises(InputError, match="was given by a Python program"):
        plan("python/__main__:<lambda>#00000000")


@pytest.mark.parametrize(
    "sections",
    [
        {"default_policy": {"kind": "mdlc", "final_updates": 20, "final_states": 100}},
        {"default_policy": {"kind": "tvpo", "final_updates": 20, "final_states": 100}},
        {"retention": {"kind": "ewc", "fisher_batches": 2}},
        {"retention": "rehearsal"},
        {"retention": "progressive"},
        {"retention": "clear", "control": QUICK["sac"] | {"reset": False}},
        {"retention": "clonex", "control": QUICK["sac"] | {"reset": False}},
        {"retention": {"kind": "packnet", "final_updates": 100}},
        {"retention": {"kind": "distillation", "final_updates": 300}},
    ],
    ids=lambda sections: str(next(iter(sections.values()))),
)
@pytest.mark.slow
def test_other_methods_work_with_compound_actions_and_a_retention_keeps_them(out, sections):
    run = train(small((riddle(Dials), 900), (riddle(Console), 300), **{"control": QUICK["sac"], **sections}), out)
    assert np.isfinite(curves(out)["control/actor_loss"]).all()
    assert habitus.load(out, phase=0).evaluate("dials") == {"dials": 10}
    if "retention" in sections:
        assert run.summary["final_return"]["dials"] == 10


def test_minigrid_and_minatar_are_found_by_their_ids():
    grid = plan("gym/MiniGrid-DoorKey-5x5-v0")
    assert grid.run.tasks[0].space == "symbols of [4] values, an image of (7, 7, 3) and 7 discrete actions"
    games = plan("gym/MinAtar/Breakout-v1", "gym/MinAtar/Seaquest-v1", images={"convolutions": [[16, 3, 1]]})
    assert [task.observation.own_images[0].sides for task in games.run.tasks] == [(10, 10, 4), (10, 10, 10)]
    assert games.run.tasks[1].observation.own_images[0].channels_last


def test_a_functions_name_tells_what_it_reads_and_nothing_else():
    def name(**given):
        return name_of(eval("lambda: make(args.gravity)", {"make": Riddle, "args": argparse.Namespace(**given)}))

    digests = [name(gravity=gravity, steps=steps).rstrip("+") for gravity, steps in [(1, 5), (1, 6), (2, 5)]]
    assert digests[0] == digests[1] != digests[2]
