"""Runs at a URL, against an S3 server and through fsspec's own file system."""

import contextlib
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem
from runs import command, events, rows, small, summary, toy, train
from stores import download

import habitus
from habitus import InputError, RunError
from habitus.core import store
from habitus.core.paths import location
from habitus.orchestration.storage import lease
from habitus.orchestration.storage.checkpoints import CheckpointStore
from habitus.orchestration.storage.lease import Lease, LeaseHeldError, LeaseLostError
from habitus.orchestration.storage.writing import remove, write_atomically

TWO_PHASES = small(
    (toy("Aim", "a"), 100), (toy("Aim", "b", gain=-1), 100), default_policy={"kind": "rpo", "final_updates": 5}
)
ONE_PHASE = small((toy("Aim", "a"), 100))


@pytest.fixture(params=["s3", "file"])
def folder(request, tmp_path):
    root = request.getfixturevalue("s3").bucket() if request.param == "s3" else location(f"file://{tmp_path}/store")
    return root / "a [b]*"


@pytest.fixture
def bucket(s3):
    return s3.bucket()


class StopAt(habitus.Callback):
    def __init__(self, step):
        self.step = step

    def on_episode(self, event):
        if event.step >= self.step:
            self.stop()


def outcome(out):
    return [[row | {"seconds": 0} for row in rows(out, name)] for name in ("episodes.csv", "evaluations.csv")]


def stopped_and_resumed(out):
    habitus.train(TWO_PHASES, out=out, in_process=True, quiet=True, callbacks=StopAt(130))
    assert habitus.status(out)["state"] == "stopped"
    return train(TWO_PHASES, out)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("S3://bucket/run/", "s3://bucket/run"),
        (Path("s3://bucket//run"), "s3://bucket/run"),
        (Path("file:///data/run"), "file:///data/run"),
        ("gs://bucket", "gs://bucket"),
    ],
)
def test_a_url_is_read_as_it_was_meant(given, meant):
    found = location(given)
    assert str(found) == meant
    assert location(str(found)) == found


@pytest.mark.slow
def test_a_run_in_a_store_is_the_run_that_a_disk_would_hold(folder, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    on_disk, stored = stopped_and_resumed(tmp_path / "disk"), stopped_and_resumed(str(folder))
    assert not [*here.iterdir()]
    assert stored.path == folder
    assert habitus.status(str(folder))["state"] == "finished"
    assert stored.evaluate() == on_disk.evaluate()
    assert outcome(folder) == outcome(on_disk.path)
    assert [e["event"] for e in events(folder)] == [e["event"] for e in events(on_disk.path)]
    assert events(folder, "resumed")[0]["replay"] == events(on_disk.path, "resumed")[0]["replay"]

    copy = download(folder, tmp_path / "copy")
    assert {page.digest for page in CheckpointStore(copy / "checkpoints").load(pytest.fail)[0].pages}
    assert len([*copy.glob("checkpoints/replay/*")]) == len([*on_disk.path.glob("checkpoints/replay/*")])
    longer = TWO_PHASES | {"phases": [*TWO_PHASES["phases"], TWO_PHASES["phases"][0]]}
    assert train(longer, copy).summary["steps"] == 300


@pytest.mark.slow
def test_every_command_takes_a_url(bucket, tmp_path):
    variants = {"scratch": [], "fine tuning": ["control.reset=false"]}
    for out in (bucket / "both", tmp_path / "both"):
        runs = habitus.compare(TWO_PHASES, variants=variants, seeds=1, share=1, out=str(out), quiet=True)
    assert "Training in s3://" in (bucket / "both/scratch/seed-0/train.log").read_text()

    def measures(runs):
        return [row for row in habitus.report(runs, quiet=True) if "second" not in str(row)]

    assert str(measures(bucket / "both")) == str(measures(runs))
    assert command("report", bucket / "both").returncode == 0  # It knows the first for a report, and replaces it.
    assert "scratch" in (bucket / "both/report/report.html").read_text()

    run = bucket / "both/scratch/seed-0"
    assert json.loads(command("eval", run, "--json").stdout) == pytest.approx(summary(run)["final_return"])
    assert json.loads(command("status", run, "--json").stdout)["steps"] == 200
    habitus.load(run).export(f"{bucket}/policy.pt2", "a")
    assert (bucket / "policy.pt2").read_bytes().startswith(b"PK")
    assert train(ONE_PHASE, tmp_path / "heir", f"default_policy={{kind: rpo, start_from: '{run}'}}").summary["finished"]

    space = {"space": {"control.learning_rate": [1e-3, 1e-2, 3e-2]}, "final_seeds": 0}
    first, second = (
        habitus.search(ONE_PHASE | {"search": space | {"trials": trials}}, out=bucket / "search", quiet=True)
        for trials in (1, 2)
    )
    assert second["trials"][:1] == first["trials"]
    assert json.loads((bucket / "search/search.json").read_text())["trials"] == second["trials"]


@pytest.mark.slow
def test_passing_errors_change_nothing(s3, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setattr(store, "_FIRST_PAUSE_SECONDS", 0.001)
    faults = itertools.cycle(["refused", None, None, "lost", None, None, None])
    s3.fault = lambda method, path: next(faults)
    stopped_and_resumed(bucket / "run")
    assert outcome(bucket / "run") == outcome(stopped_and_resumed(tmp_path / "disk").path)
    assert not events(bucket / "run", "checkpoint_rejected") + events(bucket / "run", "replay_lost")


@pytest.mark.slow
def test_a_store_that_stays_down_is_named_and_nothing_is_taken_for_lost(s3, bucket, monkeypatch, caplog):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setattr(store, "PATIENCE_SECONDS", 0.3)
    out = bucket / "run"
    habitus.train(ONE_PHASE, out=out, in_process=True, quiet=True, callbacks=StopAt(50))
    before = {*(out / "checkpoints").rglob("*")}
    for fault, part in ("refused", "checkpoints/"), ("refused", ".csv"), ("denied", "replay/"):
        s3.fault = lambda method, path, fault=fault, part=part: fault if part in path else None
        with pytest.raises(RunError, match="cannot be reached" if fault == "refused" else "Permission denied"):
            train(ONE_PHASE, out)
        s3.fault = lambda method, path: None
        assert {*(out / "checkpoints").rglob("*")} == before
    assert "Waiting up to 0.3 s for s3://" in caplog.text
    assert train(ONE_PHASE, out).summary["steps"] == 100
    assert not {"checkpoint_rejected", "replay_lost", "log_lost"} & {event["event"] for event in events(out)}


@pytest.mark.slow
def test_a_damaged_page_costs_its_rows_and_says_so(bucket):
    habitus.train(ONE_PHASE, out=bucket / "run", in_process=True, quiet=True, callbacks=StopAt(50))
    for page in (bucket / "run/checkpoints/replay").iterdir():
        page.write_bytes(b"torn")
    assert train(ONE_PHASE, bucket / "run").summary["steps"] == 100
    assert "is damaged" in events(bucket / "run", "replay_lost")[0]["message"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://no-such-bucket/run", "its bucket does not exist"),
        ("nonsense://bucket/run", "Protocol not known"),
        ("simplecache::s3://bucket/run", "is a chain of URLs"),
        ("s3://bucket/../run", r"has a \.\. in it"),
    ],
)
def test_a_url_that_cannot_hold_a_run_is_refused(s3, tmp_path, monkeypatch, url, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        train(ONE_PHASE, url)
    assert not [*tmp_path.iterdir()]


def test_a_store_that_ignores_conditions_is_refused(s3, bucket):
    s3.fault = lambda method, path: "unconditional"
    with pytest.raises(InputError, match="nothing would keep two writers apart"):
        train(ONE_PHASE, bucket / "run")
    assert not [*bucket.rglob("*")]


def test_of_many_that_start_at_once_one_gets_the_lease(folder):
    def contend(_):
        try:
            with Lease.holding(folder, 1):
                time.sleep(1.5)
                return Lease.is_held(folder)
        except LeaseHeldError:
            return None

    assert not folder.exists()
    with ThreadPoolExecutor(4) as pool:
        assert [*filter(None, pool.map(contend, range(4)))] == [True]
    assert not Lease.is_held(folder)


def test_of_two_that_both_find_no_lease_on_a_disk_the_later_is_refused(tmp_path, monkeypatch):
    folder, opening = location(f"file://{tmp_path}/run"), LocalFileSystem._open
    first, second = (Lease(folder, 30, tmp_path) for _ in range(2))

    def overtaken(self, *args, **kwargs):
        monkeypatch.setattr(LocalFileSystem, "_open", opening)
        first._take()
        return opening(self, *args, **kwargs)

    monkeypatch.setattr(LocalFileSystem, "_open", overtaken)
    with pytest.raises(LeaseHeldError):
        second._take()
    first.write(folder / "summary.json", b"first")


@pytest.mark.parametrize("holder_lives", [True, False])
def test_a_lease_without_terms_is_taken_over_only_if_they_do_not_come(tmp_path, monkeypatch, holder_lives):
    folder = location(f"file://{tmp_path}/run")
    first, second = (Lease(folder, 30, tmp_path) for _ in range(2))
    first._take()
    first._file.write_bytes(b"")
    monkeypatch.setattr(time, "sleep", lambda _: holder_lives and first._renew())
    with pytest.raises(LeaseHeldError) if holder_lives else contextlib.nullcontext():
        second._take()
    with contextlib.nullcontext() if holder_lives else pytest.raises(LeaseLostError):
        first.check()


@pytest.mark.parametrize("paused_before", range(8))
def test_a_writer_that_is_paused_before_any_request_cannot_overwrite_its_successor(
    folder, tmp_path, monkeypatch, paused_before
):
    file, ask, requests = folder / "summary.json", store._Store.ask, itertools.count()
    first, second = (Lease(folder, 0, tmp_path) for _ in range(2))
    first._take()
    first.write(file, b"old")

    def pausing(self, url, request):
        if next(requests) == paused_before:
            second._take()
            second.write(file, b"successor")
        return ask(self, url, request)

    monkeypatch.setattr(store._Store, "ask", pausing)
    with pytest.raises(LeaseLostError):
        for _ in range(3):
            first.write(file, b"late")
    assert file.read_bytes() == b"successor"
    monkeypatch.setitem(lease._HELD, folder, first)
    for act in (lambda: remove([file]), lambda: write_atomically(file, b"", durable=False)):
        with pytest.raises(LeaseLostError, match="has taken over"):
            act()
    assert file.read_bytes() == b"successor"
