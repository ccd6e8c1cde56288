import ctypes.util
import shutil

import av
import gymnasium
import numpy as np
import pytest
import torch
from runs import SMALL_SAC, command, environment, small, toy, train

import habitus
from habitus import InputError

IMPALA = {"kind": "impala", "hidden": [8], "memory": 4, "batch_size": 2, "unroll": 4}
MDLC = {"kind": "mdlc", "final_states": 100, "final_updates": 10}
WIDE, NARROW = toy("Copy", "wide", numbers=3, motors=2), toy("Aim", "narrow", bound=3)


def as_tensors(observation):
    """With keys in the order of a Gymnasium space."""
    if isinstance(observation, dict):
        return {key: as_tensors(observation[key]) for key in sorted(observation)}
    if isinstance(observation, tuple):
        return tuple(map(as_tensors, observation))
    tensor = torch.tensor(observation)
    return tensor.float() if tensor.is_floating_point() else tensor


@pytest.mark.parametrize(
    ("tasks", "sections", "policy"),
    [
        ([toy("Nested")], {"control": IMPALA}, "control"),
        ([WIDE, NARROW], {"default_policy": MDLC}, "default"),
        ([NARROW, WIDE], {"retention": "progressive"}, "control"),
        ([toy("Moving")], {"control": SMALL_SAC | {"kind": "dqn"}, "images": {"frames": 2}}, "control"),
    ],
    ids=["memory", "default", "columns", "frames"],
)
def test_an_exported_policy_acts_as_the_run_does(out, tasks, sections, policy):
    run = train(small(*((task, 100) for task in tasks), **sections), out)
    for task in tasks:
        run.export(out / "policy.pt2", task["name"], policy=policy)
        program = torch.export.load(out / "policy.pt2")
        exported, state = program.module(), program.example_inputs[0][1:]
        env, seen = gymnasium.make(task["id"][4:], disable_env_checker=True, **task["kwargs"]), []
        run.reset()
        for seed in range(12):
            seen.append(env.reset(seed=seed)[0])
            shown = np.stack([seen[0], *seen][-2:]) if "images" in sections else seen[-1]
            action = exported(as_tensors(shown), *state)
            action, *state = action if state else [action]
            np.testing.assert_allclose(action, run.act(seen[-1], task["name"], policy=policy), atol=1e-5)


def frames(path):
    with av.open(path) as video:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in video.decode()]


@pytest.mark.parametrize("name", ["new/film.MP4", "film.gif"])
def test_a_video_has_each_step_of_each_task_at_its_speed(out, name):
    run = train(small(([toy("Drawn", "a"), toy("Drawn", "b", side=40)], 50)), out)
    assert run.evaluate(video=out / name) == run.evaluate()
    times, pictures = zip(*frames(out / name), strict=True)
    assert times == pytest.approx(np.arange(10) / 5)
    assert [picture.mean() for picture in pictures] == pytest.approx([40, 80, 120, 160, 200] * 2, abs=16)


def test_a_video_that_cannot_be_made_says_why_and_overwrites_nothing(out):
    run = train(small((toy("Aim"), 50)), out)
    (out / "old.mp4").write_text("kept")
    with pytest.raises(InputError, match="aim cannot be filmed"):
        run.evaluate(video=out / "old.mp4")
    with pytest.raises(InputError, match=r"should end in \.mp4 or \.gif"):
        run.evaluate(video=out / "film.txt")
    assert (out / "old.mp4").read_text() == "kept"


@pytest.mark.slow
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="no OSMesa")
def test_the_control_suite_is_filmed_if_it_has_opengl(out):
    train(small(({"id": "dmc/cartpole-swingup", "time_limit": 6}, 40)), out)
    line = ["eval", out, "--video", out / "film.mp4"]
    refused = command(*line, env=environment(MUJOCO_GL=""))
    assert (refused.returncode, "Set MUJOCO_GL" in refused.stderr) == (2, True)
    assert command(*line, env=environment(MUJOCO_GL="osmesa")).returncode == 0
    assert [picture.std() > 10 for _, picture in frames(out / "film.mp4")] == [True] * 6


def test_a_task_is_found_however_its_accent_is_typed(out):
    run, typed = train(small((toy("Aim", "café"), 50)), out), "cafe\N{COMBINING ACUTE ACCENT}"
    assert run.evaluate(typed) == run.evaluate()
    assert run.act([0, 1], typed) == run.act([0, 1])


@pytest.mark.parametrize("kind", ["mdlc", "rpo"])
def test_a_run_starts_with_the_default_of_another_and_then_needs_it_no_more(tmp_path, out, kind):
    default = {"kind": kind, "final_states": 200, "final_updates": 100}
    source = train(small((toy("Aim"), 400), default_policy=default, task_input=True), tmp_path / "source")
    points = np.random.default_rng(0).uniform(-1, 1, (9, 2))
    wanted = [source.act(point, policy="default") for point in points]
    assert np.std(wanted) > 0.1

    # These tasks show far other numbers, which would move a normaliser that was free to.
    default |= {"start_from": str(source.path), "final_updates": 0, "distill_after": 1}
    phase = [toy("Counter", "a"), toy("Counter", "b", length=4)], 200
    train(small(phase, default_policy=default), out)
    shutil.rmtree(source.path)
    run = train(small(phase, (toy("Counter", "c"), 100), default_policy=default), out)
    for task in "ab":
        np.testing.assert_allclose([run.act(point, task, policy="default") for point in points], wanted, atol=1e-5)


def test_a_default_that_does_not_fit_is_refused_before_the_run_starts(tmp_path, out):
    with_one = train(small((toy("Aim"), 100), default_policy=MDLC), tmp_path / "with").path
    without = train(small((toy("Aim"), 50)), tmp_path / "without").path
    for source, task, overrides, message in [
        (tmp_path, toy("Aim"), [], "holds no run"),
        (without, toy("Aim"), [], "has learned no default"),
        (with_one, WIDE, [], "for its inputs"),
        (with_one, toy("Aim"), ["control.hidden=[8]"], r"\[32, 32\] for control.hidden, and this one would have \[8\]"),
    ]:
        config = small((task, 50), default_policy=MDLC | {"start_from": str(source)})
        with pytest.raises(InputError, match=f"default_policy.start_from: .*{message}"):
            train(config, out, *overrides)
    with pytest.raises(InputError, match="start_from"):
        habitus.compare(config, overrides, out=out)
    assert not out.exists()
