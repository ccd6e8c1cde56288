"""Runs that are cut off, in one thread, and what their directories give back."""

import errno
import os
import shutil
import stat
from itertools import pairwise
from pathlib import Path

import pytest
from runs import curves, events, notes, rows, small, summary, toy, train

import habitus
from habitus import InputError, RunError
from habitus.orchestration.coordinator import actor_pool
from habitus.orchestration.coordinator.coordinator import Coordinator
from habitus.orchestration.storage.checkpoints import CheckpointStore

CONFIG = small(
    (toy("Aim", "a"), 600),
    (toy("Aim", "b", gain=-1), 1400),
    default_policy={"kind": "mdlc", "final_states": 1500, "final_updates": 10},
    replay={"shards": 4, "capacity": 500},
    evaluation={"every": 100, "episodes": 1},
)
UPDATES = (600 - 120) // 4 + (1400 - 280) // 4


class PowerCut(BaseException):
    pass


@pytest.fixture(scope="module")
def cut_off(tmp_path_factory):
    """Checkpointed near steps 1000 and 1300, and then logged to step 1600."""
    out, marks, advance = tmp_path_factory.mktemp("cut"), [1000, 1300], Coordinator._advance

    def scripted(self):
        advance(self)
        if marks and self.epoch.ledger.steps >= marks[0]:
            marks.pop(0)
            self._checkpoint()
        if self.epoch.ledger.steps >= 1600:
            raise PowerCut

    with pytest.MonkeyPatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(Coordinator, "_advance", scripted)
        train(CONFIG, out)
    return out


@pytest.fixture
def run(cut_off, out):
    return shutil.copytree(cut_off, out)


def newest(run):
    return max((run / "checkpoints").glob("*.msgpack"))


@pytest.mark.parametrize("shards", [4, 1, 7])
def test_replay_comes_back_whole_on_any_number_of_shards(run, shards):
    saved = events(run, "checkpoint")[-1]
    train(CONFIG, run, f"replay.shards={shards}")
    (resumed,) = events(run, "resumed")
    assert resumed["replay"] == saved["replay"] == {"experience": {"b": 500}, "distillation": {"a": 1500}}
    assert (resumed["step"], resumed["updates"]) == (saved["step"], saved["updates"])
    assert (summary(run)["steps"], summary(run)["updates"]) == (2000, UPDATES)


def test_no_curve_doubles_back_or_has_a_hole_after_the_first_resume(run):
    assert curves(run)["control/critic_loss"][-1][0] > 1500
    train(CONFIG, run)
    logged = curves(run)
    for tag, points in logged.items():
        assert all(earlier < later for (earlier, _), (later, _) in pairwise(points)), tag
    steps = [
        int(row["step"]) for row in rows(run, "evaluations.csv") if (row["task"], row["policy"]) == ("b", "control")
    ]
    assert steps == [step for step, _ in logged["evaluation/control/b"]] == list(range(0, 2001, 100))
    for column in ("step", "seconds"):
        values = [float(row[column]) for row in rows(run, "episodes.csv")]
        assert values == sorted(values)


def test_without_replay_it_warns_warms_up_again_and_owes_no_burst(run):
    saved = events(run, "checkpoint")[-1]
    shutil.rmtree(run / "checkpoints" / "replay")
    train(CONFIG, run)
    assert events(run, "resumed")[0]["step"] == saved["step"]
    assert "can never be collected again" in events(run, "replay_lost")[0]["message"]
    assert summary(run)["updates"] == saved["updates"] + (2000 - saved["step"] - 280) // 4


@pytest.mark.parametrize("part", ["checkpoint", "page"])
def test_a_torn_checkpoint_falls_back_to_the_one_before(run, part):
    torn = newest(run)
    if part == "page":
        page = next(p for p in CheckpointStore(run / "checkpoints").load(print)[0].pages if p.table == "experience")
        torn = run / "checkpoints" / "replay" / page.digest
    torn.write_bytes(torn.read_bytes()[:-40])
    earlier = events(run, "checkpoint")[-2]
    train(CONFIG, run)
    assert events(run, "checkpoint_rejected")
    assert [(e["step"], e["replay"]) for e in events(run, "resumed")] == [(earlier["step"], earlier["replay"])]
    assert (summary(run)["steps"], summary(run)["updates"]) == (2000, UPDATES)


def test_with_no_readable_checkpoint_nothing_is_thrown_away(run):
    for path in (run / "checkpoints").glob("*.msgpack"):
        path.write_bytes(b"")
    before = rows(run, "evaluations.csv")
    with pytest.raises(InputError, match="no checkpoint"):
        train(CONFIG, run)
    assert rows(run, "evaluations.csv") == before


@pytest.mark.parametrize("writes", [1, 7, 12, 25])
@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_usable(run, monkeypatch, writes):
    left, fsync = iter(range(writes)), os.fsync

    def filling(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(os, "fsync", filling)
        train(CONFIG, run, "checkpoint.every_seconds=0.001")
    saved = events(run, "checkpoint")[-1]
    assert train(CONFIG, run).summary["steps"] == 2000
    assert events(run, "resumed")[-1]["step"] == saved["step"]
    assert not events(run, "checkpoint_rejected")


def test_old_checkpoints_and_their_pages_are_removed(run):
    train(CONFIG, run, "checkpoint.every_seconds=0.001")
    assert len(list((run / "checkpoints").glob("*.msgpack"))) == 2
    assert len(list((run / "checkpoints" / "replay").iterdir())) <= 2 * 4 * 3


@pytest.mark.parametrize("folder", ["checkpoints", "replay"])
def test_a_passing_read_error_is_not_taken_for_damage(run, monkeypatch, folder):
    saved, files, read = events(run, "checkpoint")[-1], set(run.glob("checkpoints/**/*")), Path.read_bytes
    pages = CheckpointStore(run / "checkpoints").newest().pages
    unlucky = newest(run).name if folder == "checkpoints" else next(p.digest for p in pages if p.table == "experience")

    def failing(path):
        if path.name == unlucky:
            raise OSError(errno.EIO, "Input/output error", str(path))
        return read(path)

    with monkeypatch.context() as patch, pytest.raises(habitus.HabitusError, match="Input/output error"):
        patch.setattr(Path, "read_bytes", failing)
        train(CONFIG, run)
    assert set(run.glob("checkpoints/**/*")) == files
    train(CONFIG, run)
    assert [(e["step"], e["replay"]) for e in events(run, "resumed")] == [(saved["step"], saved["replay"])]


def test_torn_reports_are_written_again_and_other_files_among_the_checkpoints_are_left(run):
    for name in ("summary.json", "status.json"):
        (run / name).write_text('{"finished": fa')
    (run / "checkpoints" / "replay" / "backup").mkdir()
    (run / "checkpoints" / "replay" / "notes.txt").write_text("mine")
    assert train(CONFIG, run).summary["finished"]
    assert {"backup", "notes.txt"} <= {path.name for path in (run / "checkpoints" / "replay").iterdir()}


def test_a_run_whose_config_is_gone_is_refused(run):
    (run / "config.yaml").unlink()
    with pytest.raises(InputError, match=r"config\.yaml is gone"):
        train(CONFIG, run, "control.hidden=[8]")


@pytest.mark.parametrize("name", ["summary.json", "manifest.json", "config.yaml", "latest.msgpack"])
def test_a_file_that_may_not_be_read_is_named(run, monkeypatch, name):
    read = Path.read_bytes

    def refusing(path):
        if path.name == name:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", refusing)
    with pytest.raises(InputError, match=f"{name} cannot be read .Permission denied"):
        habitus.load(run) if name == "latest.msgpack" else train(CONFIG, run)


def test_an_unfinished_run_has_no_final_return(cut_off):
    assert summary(cut_off)["final_return"] == {"a": None, "b": None}


def test_an_unfinished_run_can_be_evaluated(cut_off):
    returns = habitus.load(cut_off).evaluate()
    assert returns["b"] > returns["a"]


def test_no_two_environments_share_a_seed_even_across_restarts_from_nothing(out, tmp_path, monkeypatch):
    config = small(
        (toy("Spy", folder=str(tmp_path)), 200), control="own_kinds:Puppet", evaluation={"episodes": 1, "every": None}
    )

    def power_cut(*_):
        raise PowerCut

    monkeypatch.setattr(actor_pool.ActorPool, "count", power_cut)
    for _ in range(3):
        with pytest.raises(PowerCut):
            train(config, out)
    (seeds,) = notes(tmp_path, "seed").values()
    # The check of the config and the first evaluation use the same seeds each time.
    assert sum(seeds.count(seed) == 1 for seed in seeds) == 3 * 4
