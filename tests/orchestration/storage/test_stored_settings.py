"""What a config leaves out, a run that goes on takes from what it stored."""

import pytest
from cutting import contents, train_until
from runs import events, small, toy, train

import habitus
from habitus import InputError
from habitus.orchestration.config.files import read_stored_config
from habitus.orchestration.sweeps.comparison import lay_out

A, B, C = ((toy("Aim", name), 60) for name in "abc")
BOTH = [A[0], B[0]], 60


def stored(out):
    return read_stored_config(out / "config.yaml")


def test_what_bears_on_results_is_remembered_and_what_describes_the_machine_is_not(out):
    first = ["control.kind=ddpg", "control.n_step=1", "default_policy=none", "seed=3", "evaluation.max_length=4"]
    train(small(A), out, *first, "phases.0.tasks.time_limit=3", "actors.count=2", "replay.shards=3")
    short = small(A, B, A, control={"hidden": [32, 32]})
    train(short, out)
    now = stored(out)
    assert (now.control.kind, now.control.n_step, now.seed, now.evaluation.max_length) == ("ddpg", 1, 3, 4)
    assert [phase.tasks[0].time_limit for phase in now.phases] == [3, None, 3]
    assert (now.actors.count, now.replay.shards) == (1, 2)
    assert any("seed=3" in own["message"] and "control.n_step=1" in own["message"] for own in events(out, "note"))
    with pytest.raises(InputError, match=r"control\.n_step is 1, not 3"):
        train(short, out, "control.n_step=3")


def test_a_phase_that_would_have_had_the_networks_told_the_task_is_not_appended_unsaid(out):
    train(small(A), out)
    before = contents(out)
    with pytest.raises(InputError, match=r"task_input is False, not True.*task_input=false"):
        train(small(A, BOTH), out)
    assert contents(out) == before
    train(small(A, BOTH), out, "task_input=false")
    assert train(small(A, BOTH, BOTH), out).summary["steps"] == 180


def test_what_the_phases_decided_outlasts_the_phase_that_decided_it(out):
    train_until(90, small(A, BOTH), out)
    assert train(small(A, B), out).summary["finished"]
    assert stored(out).task_input


def test_a_start_that_saved_nothing_binds_no_later_one(out):
    train_until(30, small(A), out, "control.n_step=1", "seed=1")
    train(small(B), out, "seed=2")
    assert (stored(out).control.n_step, stored(out).seed, habitus.load(out).tasks) == (3, 2, ["b"])


def test_new_seeds_and_orders_of_a_variant_take_the_settings_of_its_runs(out):
    old = ["normalise.rewards=none", "control.n_step=1"]
    train(small(A, B), out / "old" / "order-0-1" / "seed-5", *old, "seed=5", "name=old")
    runs = lay_out(small(A, B), (), {"old": [], "new": []}, 2, lambda _: [(0, 1), (1, 0)], out)
    found = {(p.config.name, p.config.seed, p.config.normalise.rewards, p.config.control.n_step) for p in runs.values()}
    assert len(runs) == 8
    assert found == {
        (*own[:1], seed, *own[1:]) for own in [("old", "none", 1), ("new", "per_task", 3)] for seed in (0, 1)
    }
    assert any("control.n_step=1" in note for note in runs[out / "old" / "order-1-0" / "seed-1"].notes)


def test_seeds_of_one_variant_whose_settings_differ_are_refused(out):
    train(small(A), out / "seed-0", "control.n_step=1")
    train(small(A), out / "seed-1", "seed=1")
    with pytest.raises(InputError, match=r"seed-1 holds a run whose control\.n_step is 3, not 1"):
        habitus.compare(small(A), out=out)
