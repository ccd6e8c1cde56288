"""Weights & Biases offline, and MLflow on a local store."""

import json
import struct
import threading

import pytest
from runs import curves, events, small, toy, train

from habitus.orchestration.telemetry import loggers

PHASES = (toy("Aim", "a=1"), 200), (toy("Aim", "b"), 200)


@pytest.fixture(autouse=True)
def contained(monkeypatch, tmp_path):
    for name in "CACHE", "CONFIG", "DATA":
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb"))
    settings = {"WANDB_BASE_URL": "http://127.0.0.1:9", "WANDB_ERROR_REPORTING": "false"}
    for name, value in (settings | {"MLFLOW_DISABLE_TELEMETRY": "true"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


def train_in_two_goes(out, logger):
    train(small(*PHASES[:1], name="mine", loggers=logger), out)
    train(small(*PHASES), out)
    assert not events(out, "logger_failed")
    return curves(out)["evaluation/control/a=1"]


@pytest.mark.slow
def test_mlflow_has_one_run_with_the_config_and_every_point(out, tmp_path):
    import mlflow

    store = f"sqlite:///{tmp_path}/mlflow.db"
    points = train_in_two_goes(out, {"kind": "MLflow", "address": store})
    client = mlflow.MlflowClient(store)
    (run,) = client.search_runs([client.get_experiment_by_name("habitus").experiment_id])
    assert (run.data.tags["group"], run.data.params["control.batch_size"], run.info.status) == (
        "mine",
        "32",
        "FINISHED",
    )
    logged = client.get_metric_history(run.info.run_id, "evaluation/control/a_3d_1")
    assert sorted((point.step, point.value) for point in logged) == [(s, pytest.approx(v)) for s, v in points]


def messages(data):
    """The file is LevelDB's log: blocks of 32 KiB, in which each piece of a message has a header of 7 bytes."""
    at, message = 7, b""
    while at < len(data):
        if (left := -at % 2**15) and left < 7:
            at += left
            continue
        _, size, piece = struct.unpack_from("<IHB", data, at)
        message, at = message + data[at + 7 : at + 7 + size], at + 7 + size
        if piece in (1, 4):  # A whole one, or the last.
            yield message
            message = b""


def test_weights_and_biases_has_one_id_with_the_config_and_every_point(out):
    from wandb.proto.wandb_internal_pb2 import Record

    points, records = train_in_two_goes(out, {"kind": "wandb", "offline": True}), []
    for file in sorted(out.glob("wandb/offline-run-*/*.wandb")):
        records += map(Record.FromString, messages(file.read_bytes()))
    runs = [record.run for record in records if record.HasField("run")]
    assert len({(run.run_id, run.run_group) for run in runs}) == 1 and runs[0].run_group == "mine"
    assert {item.key: json.loads(item.value_json) for item in runs[0].config.update}["control"]["batch_size"] == 32
    lines = [{item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item} for r in records]
    logged = [(line["step"], line["evaluation/control/a=1"]) for line in lines if "evaluation/control/a=1" in line]
    assert logged == [(step, pytest.approx(value)) for step, value in points]


def test_a_logger_that_fails_or_hangs_does_not_end_the_run(out, monkeypatch):
    never = threading.Event()
    monkeypatch.setitem(loggers._SERVICES, "wandb", lambda *_: never.wait())
    monkeypatch.setattr(loggers, "_CLOSING_SECONDS", 0.1)
    broken = {"kind": "mlflow", "address": "nonsense://"}
    monkeypatch.setattr(loggers, "_MOST_WAITING", 5)
    assert train(small(*PHASES, loggers=["wandb", broken]), out).summary["finished"]
    never.set()
    assert "without wandb (it does not keep up)" in str(events(out, "logger_failed"))
    assert "without mlflow" in str(events(out, "logger_failed"))
