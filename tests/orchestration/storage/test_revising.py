"""A phase that a run has no step of can be corrected or withdrawn."""

import shutil
import socket

import pytest
from cutting import contents, train_until
from runs import events, rows, small, summary, toy, train

import habitus
from habitus import InputError, RunError
from habitus.orchestration.coordinator.coordinator import StoppedError

A, B, C = ((toy("Aim", name, gain=gain), 80) for name, gain in zip("abc", (1, -1, 0), strict=True))
OTHER_B = toy("Aim", "b"), 80
WIDE = toy("Copy", "wide", numbers=3, motors=2), 80


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(small(A), tmp_path_factory.mktemp("finished")).path


@pytest.fixture
def locked(finished, out):
    """Each try opens the appended phase, checkpoints there, and fails before it has saved a step."""
    shutil.copytree(finished, out)
    for _ in range(2):
        train_until(100, small(A, B), out)
    return out


def test_withdrawing_an_appended_phase_gives_the_finished_run_back(finished, locked):
    assert not summary(locked)["finished"]
    run = train(small(A), locked)
    for key in ("finished", "steps", "updates", "final_return", "rows"):
        assert run.summary[key] == summary(finished)[key]
    assert run.evaluate() == summary(finished)["final_return"]
    assert rows(locked, "episodes.csv") == rows(finished, "episodes.csv")
    assert {row["task"] for row in habitus.report(locked) if row["metric"] == "return"} == {"a"}
    assert any("Phase 1 is withdrawn" in note["message"] for note in events(locked, "note"))


def test_an_appended_phase_is_corrected_by_leaving_its_mistake_out(locked):
    assert train(small(A, (OTHER_B[0] | {"kwargs": {}}, 40)), locked).summary["steps"] == 120
    assert [row["step"] for row in rows(locked, "evaluations.csv") if row["task"] == "b"] == ["120"] * 2


def test_the_way_back_outlasts_any_number_of_checkpoints_without_a_step(locked, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("habitus.orchestration.coordinator.coordinator.Coordinator._train", stop)
        for _ in range(3):
            train(small(A, B), locked)
    assert train(small(A), locked).summary["finished"]


def stop(coordinator):
    raise StoppedError


def test_a_phase_that_has_a_step_stays(finished, out):
    train_until(140, small(A, B), shutil.copytree(finished, out), checkpoint_at=100)
    before = contents(out)
    for config, message in [(small(A), "it has trained in 2"), (small(A, C), r"phases\.1\.tasks\.0\.name is b, not c")]:
        with pytest.raises(InputError, match=message):
            train(config, out)
    assert contents(out) == before


def test_a_name_that_has_returns_is_not_given_to_another_task(out):
    train_until(100, small(A, B), out)
    before = contents(out)
    with pytest.raises(
        InputError, match=r"called b whose kwargs\.gain is -1, not None\. Give the changed task another"
    ):
        train(small(A, OTHER_B), out)
    assert contents(out) == before
    assert list(train(small(A), out).summary["final_return"]) == ["a"]
    assert {row["task"] for row in habitus.report(out) if row["metric"] == "return"} == {"a"}
    with pytest.raises(InputError, match="another name"):
        train(small(A, OTHER_B), out)
    assert list(train(small(A, B), out).summary["final_return"]) == ["a", "b"]


def test_policies_know_their_tasks_by_name_after_the_later_ones_have_moved(out):
    train_until(100, small(A, B, C, task_input=True), out)
    logged = habitus.load(out, phase=0).evaluate()
    train(small(A, C, (toy("Aim", "d"), 80), task_input=True), out)
    assert habitus.load(out, phase=0).evaluate() == {name: logged[name] for name in "ac"}
    assert habitus.load(out).evaluate() == summary(out)["final_return"]
    with pytest.raises(InputError, match="b has been withdrawn"):
        habitus.load(out, phase=0).probe("b")


@pytest.mark.parametrize("task_input", [False, True])
def test_an_evaluation_that_was_pending_goes_on_without_the_withdrawn_task(out, monkeypatch, task_input):
    with monkeypatch.context() as patch:
        patch.setattr("habitus.orchestration.coordinator.coordinator.Coordinator._end_phase", stop)
        train(small(A, B, task_input=task_input), out)
    run = train(small(A, task_input=task_input), out)
    assert [row["task"] for row in rows(out, "evaluations.csv") if row["step"] == "80"] == ["a", "a"]
    assert run.summary["final_return"] == run.evaluate()


def test_the_first_phase_can_be_replaced_before_its_first_step(out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("habitus.orchestration.coordinator.coordinator.Coordinator._train", stop)
        train(small(A), out)
    with pytest.raises(InputError, match="once its first warm-up is over"):
        habitus.load(out)
    assert train(small(WIDE), out).tasks == ["wide"]


def test_the_last_task_of_a_space_cannot_be_withdrawn(out):
    train_until(100, small(A, WIDE), out)
    with pytest.raises(InputError, match="Keep a task of each of these spaces"):
        train(small(A), out)


def test_a_cluster_that_cannot_be_joined_leaves_a_finished_run_finished(finished, out):
    before = contents(shutil.copytree(finished, out))
    with socket.socket() as unused, pytest.raises(RunError, match="cannot be joined"):
        unused.bind(("127.0.0.1", 0))
        habitus.train(small(A, B), out=out, address=f"127.0.0.1:{unused.getsockname()[1]}", quiet=True)
    assert [path.name for path, now in contents(out).items() if now != before[path]] == ["events.jsonl"]
