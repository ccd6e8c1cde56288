"""Runs whose agent is not told of their phases."""

import json
import time

import numpy as np
import pytest
from made_up import run_spec
from runs import SMALL_SAC, Training, curves, events, reach, rows, small, summary, toy, train

import habitus
from habitus.core import codec
from habitus.extend import Detector, DetectorKind
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import kind_class
from habitus.orchestration.storage.checkpoints import CheckpointStore

MBCD = {"kind": "mbcd", "grace": 500, "hidden": [32, 32], "updates_per_step": 0.5, "learning_rate": 0.01}
QUICK = {"final_states": 8, "final_updates": 2, "fisher_batches": 2, "recent": 32, "length": 4, "coefficients": 2}
TINY_SAC = SMALL_SAC | {"hidden": [8], "batch_size": 4, "updates_per_step": 0.1}


def aim(name, gain, pay=1.0):
    return toy("Aim", name, gain=gain, pay=pay) | {"time_limit": 8}


def checkpoint(out):
    return CheckpointStore(out / "checkpoints").newest()


def contexts(out):
    return [(entry["from"], entry["context"]) for entry in summary(out)["contexts"]]


class SignOfReward(Detector):
    """Context 1 is where the last reward was far below 0."""

    def watch(self, steps):
        assert steps["step"].diff().min() == 1
        assert not steps.task.unique().numel() > 1
        return int(steps["reward"][-1] < -50)


class SignOfRewardConfig(DetectorKind):
    def detector(self, run):
        return SignOfReward()


BY_SIGN = {"kind": f"{__name__}:SignOfRewardConfig", "contexts": 2, "steps": 96}
LOSING = aim("losing", 1) | {"drift": {"of": "reward_shift", "at": {0: -100}}}


@pytest.mark.parametrize(
    ("boundaries", "sections"),
    [
        ("hidden", {"retention": "clear", "control": SMALL_SAC | {"reset": False}, "task_input": True}),
        ({"kind": "periodic", "steps": 300}, {"control": SMALL_SAC | {"reset": "auto"}}),
        (MBCD, {"default_policy": {"kind": "rpo", "final_updates": 5}, "task_input": True}),
        ("hidden", {"control": {"kind": "ppo", "batch_size": 4, "unroll": 8, "hidden": [8]}}),
    ],
)
@pytest.mark.slow
def test_relabelling_the_tasks_changes_no_weight(tmp_path, boundaries, sections):
    def learned(folder, names, boundaries):
        phases = [(aim(name, *kind), 400) for name, kind in zip(names, [(1, 1), (-1, 30), (1, 1)], strict=True)]
        train(small(*phases, boundaries=boundaries, **sections), tmp_path / folder)
        return checkpoint(tmp_path / folder).learner

    assert learned("same", "aba", boundaries) == learned("other", "zyx", boundaries)
    if boundaries == "hidden":  # The test can fail.
        assert learned("told same", "aba", "told") != learned("told other", "zyx", "told")


def test_a_hidden_phase_has_no_reset_no_warm_up_and_no_emptied_replay_and_metrics_know_it(tmp_path):
    control = SMALL_SAC | {"warmup_steps": 100, "updates_per_step": 0.25}
    train(small((aim("a", 1), 404), (aim("b", 1), 396), boundaries="hidden", control=control), tmp_path)
    assert summary(tmp_path)["updates"] == (800 - 100) // 4
    assert events(tmp_path, "checkpoint")[-1]["replay"] == {"experience": {"context 0": 800}}
    state = codec.decode(checkpoint(tmp_path).learner)
    assert state["by_role.control.actor_optimiser.steps"] == 175
    assert state["by_role.control.log_temperature"].shape == (1,)
    assert [(event["phase"], event["step"]) for event in events(tmp_path, "phase_ended")] == [(0, 404), (1, 800)]
    episodes = rows(tmp_path, "episodes.csv")
    assert {(row["phase"], row["task"], int(row["step"]) <= 404) for row in episodes} == {
        ("0", "a", True),
        ("1", "b", False),
    }
    assert {(row["step"], row["phase"]) for row in rows(tmp_path, "evaluations.csv")} == {
        *[("0", "0"), ("404", "0"), ("500", "1"), ("800", "1")]
    }
    assert habitus.load(tmp_path, phase=0).evaluate("a")["a"] == pytest.approx(
        events(tmp_path, "phase_ended")[0]["returns"]["a"]
    )


def test_the_reward_of_every_step_is_counted_whether_or_not_its_episode_ends(tmp_path):
    train(small((toy("Counter", length=7), 100), (toy("Counter", "b", length=9), 50), control=TINY_SAC), tmp_path)
    assert summary(tmp_path)["reward"] == curves(tmp_path)["counters/reward"][-1][1] == 150


def test_periodic_boundaries_keep_their_own_time(tmp_path):
    boundaries = {"kind": "periodic", "steps": 100}
    train(small((aim("a", 1), 150), (aim("b", -1), 50), (aim("a", 1), 130), boundaries=boundaries), tmp_path)
    assert contexts(tmp_path) == [(0, 0), (100, 1), (200, 2)]
    assert [event["step"] for event in events(tmp_path, "phase_ended")] == [150, 200, 330]
    assert summary(tmp_path)["updates"] == 80 // 4 + 80 // 4 + 104 // 4
    assert events(tmp_path, "checkpoint")[-1]["replay"] == {"experience": {"context 2": 130}}


@pytest.mark.parametrize("boundaries", [{"kind": "periodic", "steps": 96}, BY_SIGN], ids=["periodic", "detected"])
@pytest.mark.parametrize(
    ("role", "name"),
    [
        *((role, name) for role in ("default_policy", "retention") for name in catalogue.names(role) if name != "none"),
        ("representation", "lambda_features"),
        ("retention", "none"),
    ],
)
@pytest.mark.slow
def test_every_method_consolidates_at_the_agents_own_boundaries(tmp_path, boundaries, role, name):
    known = kind_class(role, {"kind": name}).model_fields
    section = {"kind": name} | {key: value for key, value in QUICK.items() if key in known}
    section |= {"compose": {"enabled": True, "final_updates": 2}} if role == "representation" else {}
    reset = {"progressive": True, "none": "auto"}.get(name, False)
    phases = (aim("a", 1), 100), (LOSING, 150), (aim("a", 1), 150)
    config = small(*phases, boundaries=boundaries, control=TINY_SAC | {"reset": reset}, **{role: section})
    run = train(config | {"task_input": name == "manual_ia" or "auto"}, tmp_path)
    began = contexts(tmp_path)
    if boundaries == BY_SIGN:
        assert [context for _, context in began] == [0, 1, 0]
        assert 100 < began[1][0] <= 140
        assert 250 < began[2][0] <= 290
    if role == "default_policy" and name != "vdo":
        assert codec.decode(checkpoint(tmp_path).learner)["by_role.default_policy._extra_state"]["phases"] == len(began)
    elif role == "representation":
        assert "gpi" in run.policies
    elif name == "none":
        assert len(events(tmp_path, "control_chosen")) >= len(began) - 1
    elif role == "retention":  # It has consolidated before the run's end.
        assert {step for step, _ in curves(tmp_path)["retention/memory_bytes"]} >= {step for step, _ in began[1:]}
    assert run.evaluate("a")["a"] == pytest.approx(summary(tmp_path)["final_return"]["a"])


def returning(change=("action_gain", -1), **sections):
    left, right = reach("left", -0.7, 0), reach("right", 0.7, 0)
    turned = left | {"name": "turned", "drift": {"of": change[0], "at": {0: change[1]}}}
    control = SMALL_SAC | {"reset": "auto", "discount": 0.8}
    phases = [(task, 1500) for task in (left, right, turned, left, right)]
    return small(*phases, boundaries=MBCD | {"steps": 1500}, control=control, retention=DISTILLED, **sections)


DISTILLED = {"kind": "distillation", "final_updates": 300, "hidden": [32]}


def check_recognised(out, delay):
    began = contexts(out)
    assert [context for _, context in began] == [0, 1, 2, 0, 1]
    assert all(0 < step - 1500 * phase <= delay for phase, (step, _) in enumerate(began) if phase)


@pytest.mark.slow
def test_mbcd_finds_changes_of_reward_and_dynamics_and_an_agent_goes_on_where_it_left_a_context(tmp_path):
    habitus.train(returning(), out=tmp_path, in_process=True, quiet=True, callbacks=[StopAt(4000)])
    run = train(returning(), tmp_path)
    check_recognised(tmp_path, delay=200)
    assert [event["known"] for event in events(tmp_path, "context_entered")] == [False, False, True, True]
    assert [event["origin"] for event in events(tmp_path, "control_chosen") if event["phase"] > 2] == [0, 1]
    logged = curves(tmp_path)
    agreeing = [
        ours == true for ours, true in zip(logged["boundaries/context"], logged["boundaries/true_task"], strict=True)
    ]
    assert 0.85 < np.mean(agreeing) < 1
    assert max(value for _, value in logged["boundaries/evidence/new_dynamics"]) > 0
    # Each task is played in its own context, and with no task named, the present one is.
    assert min(summary(tmp_path)["final_return"].values()) > 19
    centre = np.zeros(2, np.float32)
    assert run.act(centre, "left")[0] < 0 < run.act(centre, "turned")[0]
    assert run.act(centre)[0] > 0


@pytest.mark.slow
def test_a_run_on_ray_that_is_killed_resumes_with_its_contexts(tmp_path):
    # Reversed motors lead to states that the model does not know, so on Ray the delay would be a matter of chance.
    actors = {"count": 3, "envs": 2, "unroll": 8}
    config = returning(("reward_shift", 2), actors=actors, checkpoint={"every_seconds": 1})
    out = tmp_path / "run"
    with Training(config, out) as training:
        training.until(lambda status: status["steps"] > 3300 and len(checkpoint(out).hidden["changes"]) >= 2)
        training.process.kill()
    with Training(config, out) as training:
        (watcher,) = training.until(lambda status: status["steps"] > 5000)["watchers"]
        next(process for process in training.family() if process.pid == watcher["pid"]).kill()
        assert training.wait() == 0
    assert events(out, "resumed")
    assert events(out, "watcher_lost")
    assert summary(out)["steps"] == 7500
    check_recognised(out, delay=1400)


class Slow(Detector):
    most = 0

    def watch(self, steps):
        time.sleep(0 if self.most else 5)
        self.most = max(self.most, len(steps["step"]))
        return 0

    def measure(self):
        return {"most": self.most}


class SlowConfig(DetectorKind):
    def detector(self, run):
        return Slow()


@pytest.mark.slow
def test_actors_wait_for_a_slow_detector(tmp_path):
    config = small((aim("a", 1), 1500), boundaries={"kind": f"{__name__}:SlowConfig"}, control=TINY_SAC)
    habitus.train(config | {"actors": {"count": 1, "envs": 2, "unroll": 8}}, out=tmp_path, quiet=True)
    assert 0 < curves(tmp_path)["boundaries/most"][-1][1] <= 256 + 2 * 16  # The actor holds two grants.


class StopAt(habitus.Callback):
    def __init__(self, step):
        self.step = step

    def on_episode(self, event):
        if event.step >= self.step:
            self.stop()


@pytest.mark.parametrize("step", [96, 100, 120, 200])
def test_a_stopped_run_resumes_on_either_side_of_either_boundary(tmp_path, step):
    config = small((aim("a", 1), 100), (LOSING, 150), (aim("a", 1), 150), boundaries=BY_SIGN, control=TINY_SAC)
    habitus.train(config, out=tmp_path, in_process=True, quiet=True, callbacks=[StopAt(step)])
    assert not summary(tmp_path)["finished"]
    train(config, tmp_path)
    assert [context for _, context in contexts(tmp_path)] == [0, 1, 0]
    assert [event["step"] for event in events(tmp_path, "phase_ended")] == [100, 250, 400]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"phases": [{"tasks": [aim("a", 1), reach("b", 0, 0)], "steps": 99}]}, "other spaces"),
        ({"phases": [{"tasks": aim("a", 1), "steps": 99, "settings": {"control.polyak": 0.1}}]}, "of its own"),
        ({"phases": [{"tasks": aim("a", 1), "steps": 9999, "until_return": 1}]}, "until_return"),
        ({"boundaries": {"kind": "periodic", "steps": 1}, "repeat": 20}, "limit is 1,000"),
        ({"boundaries": "none"}, "hidden"),
        ({"boundaries": "mbcd", "phases": [{"tasks": toy("Pixels"), "steps": 99}]}, "images"),
        ({"boundaries": "mbcd", "control": {"optimiser": {"schedule": "linear", "schedule_over": "run"}}}, "how long"),
        ({"boundaries": "told", "addons": ["mbcd"]}, "mbcd"),
    ],
)
def test_what_cannot_be_hidden_is_refused(tmp_path, change, message):
    with pytest.raises(habitus.InputError, match=message):
        train(small((aim("a", 1), 99), boundaries="hidden") | change, tmp_path)


def test_hidden_phases_cannot_be_added_to_branched_or_ended(tmp_path):
    config = small((aim("a", 1), 64), boundaries="hidden", control=TINY_SAC)
    train(config, tmp_path / "run")
    longer = config | {"phases": config["phases"] * 2}
    with pytest.raises(habitus.InputError, match="cannot change"):
        train(longer, tmp_path / "run")
    with pytest.raises(habitus.InputError, match="hidden"):
        train(longer, tmp_path / "branch", f"branch_from={json.dumps(str(tmp_path / 'run'))}")

    class Impatient(habitus.Callback):
        def on_episode(self, event):
            self.end_phase()

    with pytest.raises(habitus.RunError, match="cannot end early"):
        habitus.train(longer, out=tmp_path / "ended", in_process=True, quiet=True, callbacks=[Impatient()])


def test_a_change_that_is_noticed_late_takes_no_phase_from_the_plan():
    detector = kind_class("boundaries", {"kind": "mbcd"})(kind="mbcd", steps=500)
    assert [phase.start for phase in detector.agent_run(run_spec(), [(540, 1)]).phases] == [0, 540, 1040, 1540]
