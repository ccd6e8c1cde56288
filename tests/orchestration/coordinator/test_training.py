"""Whole runs in one thread."""

import json
import shutil
from statistics import fmean

import pytest
from runs import SMALL_SAC, curves, events, rows, small, summary, toy, train
from written_runs import Measured

import habitus
from habitus import InputError, RunError

ALL_THREE = {
    "default_policy": {"kind": "mdlc", "final_states": 300, "final_updates": 40},
    "representation": {"kind": "lambda_features", "hidden": [16]},
}
TASKS = ["a", "b", "c"]
SEQUENCE = small(
    *((toy("Aim", name, gain=gain), 1001) for name, gain in zip(TASKS, (1, -1, 0), strict=True)), **ALL_THREE
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(SEQUENCE, tmp_path_factory.mktemp("finished")).path


def task_phase_matrix(out, policy="control"):
    own = [row for row in rows(out, "evaluations.csv") if row["policy"] == policy]
    ends = ["1001", "2002", "3003"]
    return {
        task: [fmean(float(row["return"]) for row in own if (row["task"], row["step"]) == (task, end)) for end in ends]
        for task in TASKS
    }


def policy_bytes(out):
    return (out / "policies" / "latest.msgpack").read_bytes()


def test_a_run_ends_on_its_exact_budgets(finished):
    assert {key: summary(finished)[key] for key in ("finished", "steps", "updates")} == {
        "finished": True,
        "steps": 3003,
        "updates": 3 * ((1001 - 200) // 4),
    }
    assert {(row["phase"], row["task"]) for row in rows(finished, "episodes.csv")} == {
        ("0", "a"),
        ("1", "b"),
        ("2", "c"),
    }
    assert sorted(path.stem for path in (finished / "policies").iterdir()) == [
        *("best-0", "best-1", "best-2"),
        "latest",
        "phase-0",
        "phase-1",
        "phase-2",
    ]


def test_every_task_has_its_own_curves_and_a_row_of_the_matrix(finished):
    logged = curves(finished)
    for name in TASKS:
        steps = [step for step, _ in logged[f"evaluation/control/{name}"]]
        assert steps == [0, 500, 1000, 1001, 1500, 2000, 2002, 2500, 3000, 3003]
        assert [step for step, _ in logged[f"evaluation/default/{name}"]] == [1001, 2002, 3003]
        assert logged[f"training/{name}"]
    matrix = task_phase_matrix(finished)
    assert [max(TASKS, key=lambda name: matrix[name][phase]) for phase in range(3)] == TASKS
    assert summary(finished)["final_return"] == {name: pytest.approx(matrix[name][2]) for name in TASKS}


def test_tensorboard_has_losses_sparsity_gates_rates_lag_and_shards(finished):
    assert curves(finished).keys() >= {
        *("control/critic_loss", "control/actor_loss", "representation/loss", "representation/reward_r2/a"),
        *("default_policy/kl", "default_policy/sparsity", "default_policy/gates/observation"),
        *("system/steps_per_second", "system/updates_per_second", "system/policy_lag"),
        *("replay/experience/shard_0", "replay/experience/shard_1", "replay/distillation/shard_1"),
    }


def test_the_same_seed_gives_the_same_bytes_however_often_it_checkpoints(finished, tmp_path):
    again = train(SEQUENCE, tmp_path / "again", "checkpoint.every_seconds=0.2").path
    assert len(events(again, "checkpoint")) > len(events(finished, "checkpoint"))
    assert policy_bytes(again) == policy_bytes(finished)
    assert [row["return"] for row in rows(again, "evaluations.csv")] == [
        row["return"] for row in rows(finished, "evaluations.csv")
    ]
    assert policy_bytes(train(SEQUENCE, tmp_path / "other", "seed=1").path) != policy_bytes(finished)


@pytest.mark.parametrize("policy", ["control", "default"])
def test_a_stored_policy_scores_exactly_what_training_logged(finished, policy):
    logged = task_phase_matrix(finished, policy)
    for phase in range(3):
        assert habitus.load(finished, phase=phase).evaluate(policy=policy) == {
            name: logged[name][phase] for name in TASKS
        }


def test_a_finished_run_is_left_as_it_is(finished):
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*") if path.suffix != ".lock"}
    train(SEQUENCE, finished)
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_a_different_experiment_is_refused_by_key(finished):
    with pytest.raises(InputError, match=r"control\.n_step is 3, not 1"):
        train(SEQUENCE, finished, "control.n_step=1")
    with pytest.raises(InputError, match="number of phases is 3, not 2"):
        train({**SEQUENCE, "phases": SEQUENCE["phases"][:2]}, finished)


def test_a_folder_of_other_files_is_not_written_over(out):
    out.mkdir()
    (out / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"has a config\.yaml"):
        train(SEQUENCE, out)
    assert (out / "config.yaml").read_text() == "mine"


def test_another_program_s_manifest_is_not_taken_for_a_later_format(out):
    out.mkdir()
    (out / "manifest.json").write_text('{"icons": []}')
    for use in (lambda: train(SEQUENCE, out), lambda: habitus.compare(SEQUENCE, out=out)):
        with pytest.raises(InputError, match="is not one that habitus wrote"):
            use()


def test_a_run_whose_checkpoints_are_deleted_is_not_started_over(finished, out):
    shutil.copytree(finished, out, ignore=shutil.ignore_patterns("checkpoints"))
    with pytest.raises(InputError, match="its checkpoints are gone"):
        train({**SEQUENCE, "phases": SEQUENCE["phases"] * 2}, out)
    assert summary(out) == summary(finished)


def test_a_later_format_is_refused(finished, out):
    shutil.copytree(finished, out)
    (out / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="format 2"):
        habitus.load(out)


def test_a_phase_with_a_new_task_can_be_added_to_a_finished_run(out):
    phases = [([toy("Aim", "a"), toy("Aim", "b", gain=-1)], 600), (toy("Aim", "c", gain=0), 600)]
    control = {**SMALL_SAC, "reset": False}
    first = train(small(phases[0], control=control, **ALL_THREE), out).summary
    second = train(small(*phases, control=control, **ALL_THREE), out).summary
    assert (second["finished"], second["steps"], second["updates"]) == (True, 1200, 2 * first["updates"])
    assert events(out, "checkpoint")[-1]["replay"]["distillation"].keys() == {"a", "b", "c"}
    assert habitus.load(out, phase=0).evaluate() == first["final_return"]


def test_capacity_counts_transitions_over_all_shards_and_steps_count_repeats(out):
    config = small((toy("Counter", length=10), 4000), action_repeat=2, replay={"shards": 4, "capacity": 1001})
    train(config, out, "control=own_kinds:Puppet")
    logged = curves(out)
    assert sum(logged[f"replay/experience/shard_{index}"][-1][1] for index in range(4)) == 1001
    assert (logged["counters/steps"][-1][1], logged["counters/transitions"][-1][1]) == (4000, 2000)


def test_experience_outlives_its_phase_only_when_asked(out):
    train(small((toy("Aim", "a"), 100), (toy("Aim", "b"), 100), replay={"across_phases": True}), out)
    assert events(out, "checkpoint")[-1]["replay"] == {"experience": {"a": 100, "b": 100}}


def test_only_as_many_environments_run_as_can_finish_several_episodes(out):
    train(
        small(({**toy("Counter", length=999), "time_limit": 100}, 800), actors={"envs": 16}),
        out,
        "control=own_kinds:Puppet",
    )
    assert len(rows(out, "episodes.csv")) == 8


@pytest.mark.parametrize("ratio", ["null", "0.01", "256"])
@pytest.mark.parametrize("lag", [0, "auto"])
def test_any_pacing_makes_progress_even_with_warm_up_above_capacity_and_a_starved_shard(out, ratio, lag):
    steps = 61 if ratio == "256" else 400
    control = {**SMALL_SAC, "hidden": [4], "updates_per_step": None, "max_lag": lag, "warmup_steps": 60}
    config = small((toy("Aim"), steps), control=control, replay={"shards": 16, "capacity": 20})
    ended = train(config, out, f"control.updates_per_step={ratio}").summary
    assert ended["steps"] == steps
    assert ended["updates"] == {"0.01": 3, "256": 256}[ratio] if ratio != "null" else ended["updates"] > 0


def test_dropped_episodes_are_reported_and_the_run_goes_on(out):
    assert train(small((toy("Faulty", fault="reward", period=7), 400)), out).summary["steps"] == 400
    assert "faulty: ValueError: the reward is nan" in events(out, "episode_dropped")[0]["message"]


def test_a_loss_that_is_never_finite_ends_the_run(out):
    with pytest.raises(RunError, match="the loss of control was not finite"):
        train(small((toy("Aim", pay=1e30), 5000), normalise={"rewards": "none"}), out)
    assert events(out, "updates_skipped")
    assert habitus.status(out)["state"] == "failed"


def test_replay_that_cannot_fit_in_memory_is_refused_before_anything_starts(out):
    with pytest.raises(InputError, match=r"replay would take 3\d,\d{3}\.\d GB"):
        train(small((toy("Pixels"), 10**9), replay={"capacity": 10**9}), out)
    assert not out.exists()


def test_other_tasks_may_be_evaluated_only_at_the_ends_of_phases_and_no_measure_misses_them(out):
    phases = [(toy("Aim", name) | {"score_range": [0, 5]}, 100) for name in "abc"]
    sparing = small(*phases, evaluation={"every": 50, "episodes": 1, "other_tasks": "phase_end"})
    train(sparing, out / "sparing")
    train(sparing, out / "always", "evaluation.other_tasks=always")
    steps = {
        task: [int(r["step"]) for r in rows(out / "sparing", "evaluations.csv") if r["task"] == task] for task in "abc"
    }
    assert steps == {"a": [0, 50, 100, 200, 300], "b": [0, 100, 150, 200, 300], "c": [0, 100, 200, 250, 300]}
    measured, whole = Measured(out / "sparing"), Measured(out / "always")
    assert [row["value"] for row in measured.rows] == [row["value"] for row in whole.rows]
    assert "missing" not in measured.notes
