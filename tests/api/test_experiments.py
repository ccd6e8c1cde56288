"""Tasks that are only evaluated, cycles, settings and ends of phases, new spaces, and the best policy."""

import json
import shutil

import gymnasium
import numpy as np
import pytest
from riddles import QUICK, Gated, Lever, Riddle, riddle
from runs import command, curves, events, rows, small, toy, train

import habitus
from habitus import InputError
from habitus.analysis.report import Report
from habitus.orchestration.config.files import read_config, read_stored_config
from habitus.orchestration.storage.resuming import plan_anew

LEFT, RIGHT = toy("Aim", "left", gain=-1.0), toy("Aim", "right", gain=1.0)
SELDOM = {"every": None, "episodes": 4}


def last_returns(out, task):
    own = [row for row in rows(out, "evaluations.csv") if (row["task"], row["policy"]) == (task, "control")]
    return [float(row["return"]) for row in own if row["step"] == own[-1]["step"]]


def test_a_task_that_is_only_evaluated_changes_nothing_and_eval_repeats_it(tmp_path):
    held = toy("Aim", "held", gain=1.0, pay=2.0)
    plain = train(small((RIGHT, 600)), tmp_path / "plain")
    run = train(small((RIGHT, 600), evaluation={"every": 500, "episodes": 2, "tasks": held}), tmp_path / "run")
    returns = run.summary["final_return"]
    assert returns["right"] == plain.summary["final_return"]["right"]
    assert returns["held"] == pytest.approx(2 * returns["right"], rel=0.1)
    assert run.evaluate() == returns
    assert plain.evaluate(held) == {"held": returns["held"]}
    said = command("eval", plain.path, "--task", json.dumps(held), "--json")
    assert json.loads(said.stdout) == {"held": returns["held"]}
    assert any(row["task"] == "held" for row in habitus.report(run.path, quiet=True))
    with pytest.raises(InputError, match=r"has returns of a task called held whose kwargs\.pay"):
        train(small((RIGHT, 600), (LEFT, 100), evaluation={"tasks": toy("Aim", "held", gain=1.0, pay=3.0)}), run.path)


def test_a_policy_that_is_told_its_task_plays_another_as_the_one_that_is_named(out):
    run, twin = train(small(([LEFT, RIGHT], 1500), evaluation=SELDOM), out), toy("Aim", "twin", gain=1.0)
    with pytest.raises(InputError, match="Give it played_as"):
        run.evaluate(twin)
    as_right, as_left = (run.evaluate(twin | {"played_as": name}, episodes=20)["twin"] for name in ("right", "left"))
    assert as_right == pytest.approx(run.evaluate("right", episodes=20)["right"], abs=0.3)
    assert as_left < as_right - 2
    with pytest.raises(InputError, match="but the policy needs 2 numbers"):
        run.evaluate(Riddle)


def order(**sections):
    config = read_config(small(*((toy("Aim", name), 10) for name in "abcde"), **sections))
    return "".join(phase.tasks[0].name for phase in plan_anew(config).config.phases)


def test_cycles_are_in_the_order_that_the_seed_draws():
    assert order(repeat=2) == "abcde" * 2
    once, each = order(repeat=3, shuffle="once"), order(repeat=3, shuffle="each_cycle")
    assert once == once[:5] * 3 != order(repeat=3, shuffle="once", seed=1)
    assert [sorted(each[at : at + 5]) for at in (0, 5, 10)] == [[*"abcde"]] * 3
    assert each.startswith(order(repeat=2, shuffle="each_cycle")) and each[:5] != each[5:10]
    with pytest.raises(InputError, match="limit is 10,000"):
        order(repeat=10**9)


@pytest.mark.slow
def test_each_seed_of_a_comparison_has_its_order_and_more_cycles_can_follow(out):
    config = small(
        *((toy("Aim", name), 20) for name in "abcd"), shuffle="once", evaluation={"every": None, "episodes": 1}
    )
    habitus.compare(config, seeds=2, out=out, quiet=True)
    habitus.compare(config, ["repeat=2"], seeds=2, out=out, quiet=True)
    orders = [[event["tasks"] for event in events(out / f"seed-{seed}", "phase_started")] for seed in (0, 1)]
    assert orders[0] != orders[1] and all(its == its[:4] * 2 for its in orders)
    habitus.report(out, quiet=True)
    assert "cycle" in (out / "report" / "cycles.svg").read_text()


def with_settings(settings, **control):
    config = small((RIGHT, 400), (LEFT, 400), (LEFT, 400), evaluation=SELDOM)
    config["phases"][1]["settings"], config["control"] = settings, config["control"] | control
    return config


def test_settings_hold_in_their_phase_alone(out):
    train(with_settings({"control": {"learning_rate": 1e-12, "reset": False}, "control.updates_per_step": 0.5}), out)
    ends = events(out, "phase_ended")
    assert np.diff([0, *(end["updates"] for end in ends)]).tolist() == [80, 160, 80]
    assert ends[1]["returns"] == pytest.approx(ends[0]["returns"], abs=1e-3)
    assert ends[2]["returns"]["left"] > ends[1]["returns"]["left"] + 1


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"control.hidden": [8]}, "would change the networks"),
        ({"control.network.activation": "tanh"}, "would change the networks"),
        ({"control.temperature": 3, "control.reset": False}, "how control.log_temperature starts"),
        ({"control.kind": "ppo"}, "holds for the whole run"),
        ({"default_policy.start_from": "other"}, "holds for the whole run"),
        ({"actors.count": 2}, "holds for the whole run"),
        ({"control.lerning_rate": 1}, "Did you mean learning_rate"),
    ],
)
def test_a_setting_that_one_phase_cannot_have_is_refused(settings, reason):
    with pytest.raises(InputError, match=rf"phases\.1\.settings.*{reason}"):
        plan_anew(read_config(with_settings(settings)))


def test_a_phase_ends_once_it_reaches_its_return(out):
    config = small((riddle(Riddle), 5000), (riddle(Riddle, "b"), 300), control=QUICK["ppo"])
    config["phases"][0]["until_return"] = config["phases"][1]["until_return"] = 10
    config["phases"][1]["until_return"] = 11
    train(config, out, "evaluation.every=64")
    reached = next(step for step, mean in curves(out)["evaluation/control/riddle"] if mean == 10)
    first, second = (event["step"] for event in events(out, "phase_ended"))
    assert reached < first <= reached + 128 and second == first + 300
    with pytest.raises(InputError, match="until_return needs an evaluation within the phase"):
        train(config, out.with_name("other"), "evaluation.every=null")


def test_the_best_policy_of_each_phase_is_kept(out):
    train(small((RIGHT, 600), (LEFT, 600), control=QUICK["sac"] | {"learning_rate": 0.1}), out, "evaluation.every=25")
    for phase, task in enumerate(["right", "left"]):
        returns = [mean for step, mean in curves(out)[f"evaluation/control/{task}"] if (step > 600) == phase]
        assert habitus.load(out, phase=phase, best=True).evaluate(task)[task] == pytest.approx(max(returns))
    assert any(
        habitus.load(out, phase=p, best=True).evaluate() != habitus.load(out, phase=p).evaluate() for p in (0, 1)
    )
    assert json.loads(command("eval", out, "--best", "--json").stdout)["left"] == pytest.approx(max(returns))


PENDULUM, HOPPER = ({"id": f"gym/{name}", "name": name, "time_limit": 20} for name in ("Pendulum-v1", "Hopper-v5"))
CARTPOLE, ACROBOT = ({"id": f"gym/{name}", "name": name, "time_limit": 20} for name in ("CartPole-v1", "Acrobot-v1"))
BRIEFLY = {"final_updates": 20}


def as_image(env):
    return gymnasium.wrappers.TransformObservation(
        env, lambda _: np.zeros((4, 4), np.uint8), gymnasium.spaces.Box(0, 9, (4, 4), np.uint8)
    )


@pytest.mark.parametrize(
    ("old", "new", "sections"),
    [
        ([PENDULUM], HOPPER, {"retention": "rehearsal", "default_policy": {"kind": "mdlc", **BRIEFLY}}),
        ([PENDULUM, riddle(Lever)], HOPPER, {"replay": {"across_phases": True}, "task_input": True}),
        ([CARTPOLE], ACROBOT, {"control": QUICK["ppo"], "retention": {"kind": "ewc", "fisher_batches": 2}}),
        ([CARTPOLE], riddle(Gated), {"control": QUICK["dqn"]}),
        (
            [PENDULUM, RIGHT],
            HOPPER,
            {"control": QUICK["sac"] | {"reset": "auto"}, "retention": {"kind": "distillation", **BRIEFLY}},
        ),
        ([CARTPOLE, riddle(Riddle)], ACROBOT, {"retention": "progressive"}),
    ],
)
def test_a_phase_with_a_new_space_is_appended_and_the_old_tasks_are_played_as_before(out, old, new, sections):
    phases = [(task, 200) for task in old]
    before = train(small(*phases, evaluation=SELDOM, **sections), out).summary["final_return"]
    saved = habitus.load(out).evaluate()
    config = small(*phases, (new, 200), evaluation=SELDOM, **sections)
    config["phases"][-1]["settings"] = {"control.learning_rate": 1e-12}
    if sections.get("control", {}).get("reset") != "auto" and "retention" not in sections:
        config["phases"][-1]["settings"]["control.reset"] = False
    after = train(config, out).summary["final_return"]
    assert {name: after[name] for name in before} == pytest.approx(
        before, rel=0.3 if "final_updates" in str(sections.get("retention")) else 1e-3
    )
    assert habitus.load(out, phase=len(old) - 1).evaluate() == saved
    assert not events(out, "episode_dropped") and len(read_stored_config(out / "config.yaml").phases) == len(old) + 1


@pytest.mark.parametrize(
    ("new", "reason"),
    [(CARTPOLE, "actions are of another type"), (PENDULUM | {"name": "seen", "wrappers": [as_image]}, "other shapes")],
)
def test_a_space_that_needs_another_kind_of_network_is_refused_and_the_run_stays(out, new, reason):
    train(small((PENDULUM, 100)), out)
    with pytest.raises(InputError, match=f"have no room: .*{reason}"):
        train(small((PENDULUM, 100), (new, 100)), out)
    assert train(small((PENDULUM, 100)), out).summary["finished"]


def test_after_an_early_end_eval_plays_an_untrained_task_as_training_did(out):
    def shifted(name):
        return toy("Aim", name) | {"drift": {"of": "observation_shift", "at": {0: 50}}}

    config = small((RIGHT, 5000), (shifted("far"), 400), evaluation={"every": 100, "tasks": shifted("held")})
    config["phases"][0]["until_return"] = -100
    run = train(config, out)
    assert run.evaluate() == run.summary["final_return"]
    assert [*run.evaluate(toy("Aim", "new") | {"levels": 2})] == ["new", "new/held-out"]


def test_a_task_that_was_only_evaluated_can_be_trained_and_cycles_are_remembered(out):
    class Stopping(habitus.Callback):
        def on_episode(self, event):
            self.stop()

    config = small((RIGHT, 40), (LEFT, 40), evaluation={"episodes": 1, "tasks": toy("Aim", "held")})
    habitus.train(config, ["repeat=3", "shuffle=each_cycle"], out=out, in_process=True, callbacks=Stopping())
    planned = read_stored_config(out / "config.yaml").phases
    assert train(config, out).summary["steps"] == 240 and read_stored_config(out / "config.yaml").phases == planned
    config["phases"] = [*(phase.model_dump() for phase in planned), {"tasks": toy("Aim", "held"), "steps": 40}]
    assert train(config, out, "evaluation.tasks=[]").summary["steps"] == 280


def test_a_run_whose_replay_was_deleted_gains_a_space_but_is_no_trunk(out, tmp_path):
    train(small((PENDULUM, 100)), out)
    shutil.rmtree(out / "checkpoints" / "replay")
    with pytest.raises(InputError, match="the replay of its checkpoint is gone"):
        train(small((PENDULUM, 100), (PENDULUM, 100), branch_from=str(out)), tmp_path / "branch")
    assert train(small((PENDULUM, 100), (HOPPER, 100)), out).summary["finished"] and events(out, "replay_lost")


def test_a_report_tells_which_visit_to_a_task_had_the_settings(tmp_path):
    for at in 0, 1:
        config = small((RIGHT, 20), (RIGHT, 20), evaluation={"episodes": 1})
        config["phases"][at]["settings"] = {"control.learning_rate": 1e-9}
        train(config, tmp_path / str(at))
    assert len(Report([tmp_path], [], 1).sections[0].experiment.variants) == 2
