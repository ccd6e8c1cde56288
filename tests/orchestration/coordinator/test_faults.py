"""The coordinator under random losses and delays. `tests/cluster` does the same on real nodes."""

from itertools import pairwise

import pytest
from flaky import FlakyRuntime
from runs import curves, events, rows, small, summary, toy, train

from habitus import RunError
from habitus.orchestration.coordinator import training
from habitus.orchestration.storage.checkpoints import CheckpointStore

ACTORS = {"collect": 0.04}
SHARDS = {
    "insert": 0.005,
    "sample": 0.003,
    "cut": 0.02,
    "page": 0.01,
    "write": 0.01,
    "settle": 0.02,
    "start_phase": 0.05,
}
LEARNERS = {"update": 0.005, "save": 0.02, "consolidate": 0.03, "load": 0.02}
CONFIG = small(
    # With one-step episodes, each stored step is exactly one row of episodes.csv.
    *((toy("Counter", name, length=1), 701) for name in "abc"),
    control={"kind": "own_kinds:Puppet"},
    actors={"count": 3, "envs": 2, "unroll": 8},
    replay={"shards": 3},
    evaluation={"every": 200, "episodes": 1},
    checkpoint={"every_seconds": 0.05},
)


@pytest.fixture
def flaky(monkeypatch):
    def install(seed, chances):
        runtime = FlakyRuntime(seed, chances)
        monkeypatch.setattr(training, "LocalRuntime", lambda: runtime)
        monkeypatch.setattr("time.monotonic", lambda: runtime.now)
        monkeypatch.setattr("time.sleep", runtime.sleep)
        return runtime

    return install


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_lost_each_step_and_update_counts_once(out, flaky, seed):
    runtime = flaky(seed, ACTORS | SHARDS | LEARNERS | {"play": 0.05, "build": 0.02})
    train(CONFIG, out)
    assert runtime.kills.total() > 5
    assert (summary(out)["steps"], summary(out)["updates"]) == (2103, 3 * 34)
    assert [row["task"] for row in rows(out, "episodes.csv")] == [name for name in "abc" for _ in range(701)]
    evaluated = [(row["task"], int(row["step"])) for row in rows(out, "evaluations.csv")]
    assert len(evaluated) == len(set(evaluated))
    assert set(evaluated) >= {(name, step) for name in "abc" for step in (701, 1402, 2103)}
    for tag, points in curves(out).items():
        assert all(earlier < later for (earlier, _), (later, _) in pairwise(points)), tag
    assert not events(out, "checkpoint_rejected")
    assert CheckpointStore(out / "checkpoints").load(print)[1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_while_no_shard_is_lost_every_checkpoint_holds_exactly_the_steps_that_it_counts(out, flaky, seed):
    flaky(seed, {"collect": 0.1, "update": 0.01})
    train(CONFIG, out)
    for saved in events(out, "checkpoint"):
        assert sum(saved["replay"]["experience"].values()) == saved["step"] - 701 * saved["phase"]


@pytest.mark.parametrize("seed", range(4))
def test_consolidation_survives_the_loss_of_shards_and_learners(out, flaky, seed):
    flaky(seed, {"consolidate": 0.05, "write": 0.05, "play": 0.05})
    default = {"kind": "mdlc", "final_states": 1500, "final_updates": 40}
    train(small((toy("Aim", "a"), 200), (toy("Aim", "b"), 200), default_policy=default), out)
    assert events(out, "checkpoint")[-1]["replay"]["distillation"] == {"a": 1500, "b": 1500}


@pytest.mark.parametrize(
    ("method", "role"),
    [("collect", "an actor"), ("cut", "a shard"), ("update", "a learner"), ("play", "the evaluator")],
)
def test_a_role_that_always_dies_ends_the_run(out, flaky, method, role):
    flaky(0, {method: 1})
    with pytest.raises(RunError, match=f"{role} was lost"):
        train(CONFIG, out, "checkpoint.every_seconds=100")


def test_a_task_can_be_added_to_a_run_that_stopped_with_an_evaluation_pending(out, flaky, monkeypatch):
    flaky(0, {})
    first, second = ([toy("Aim", "a"), toy("Aim", "b")], 100), (toy("Aim", "c"), 100)

    def play(*_):
        return None

    with monkeypatch.context() as patch:
        patch.setattr(training.Coordinator, "_end_phase", lambda self: (_ for _ in ()).throw(KeyboardInterrupt))
        patch.setattr("habitus.actors.evaluator.Evaluator.play", play)
        with pytest.raises(KeyboardInterrupt):
            train(small(first, representation="lambda_features"), out)
    train(small(first, second, representation="lambda_features"), out)
    evaluated = {(int(row["step"]), row["task"]) for row in rows(out, "evaluations.csv")}
    assert evaluated == {(0, "a"), (0, "b"), (100, "a"), (100, "b"), (200, "a"), (200, "b"), (200, "c")}


def test_a_run_cut_off_while_its_actors_wait_for_updates_goes_on_with_fewer_roles(out, flaky, monkeypatch):
    config = small(
        (toy("Counter"), 400), control={"kind": "own_kinds:Puppet", "ratio": 8}, checkpoint={"every_seconds": 1e-3}
    )
    commit = CheckpointStore.commit

    def cut_off(self, checkpoint):
        commit(self, checkpoint)
        if checkpoint.ledger["steps"] > 250:
            raise KeyboardInterrupt

    flaky(0, {})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointStore, "commit", cut_off)
        train(config, out, "actors.count=8", "replay.shards=4")
    train(config, out, "actors.count=1", "replay.shards=1")
    (resumed,) = events(out, "resumed")
    assert resumed["replay"] == {"experience": {"counter": resumed["step"]}}
    assert 8 * (resumed["step"] - 10) - resumed["updates"] > 8 * 64, "the actors were not held back at the cut"
    assert (summary(out)["steps"], summary(out)["updates"]) == (400, 8 * 390)
