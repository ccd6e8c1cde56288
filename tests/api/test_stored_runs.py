"""Stored runs keep opening. Those in stored/ were written by releases, and are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from agents import last_agent
from runs import events, rows, summary, train

import habitus
from habitus.configs.upgrades import upgraded
from habitus.core import codec
from habitus.learners.engine.state import export_state
from habitus.networks.upgrades import with_current_names
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.files import read_yaml
from habitus.orchestration.config.schema import ROLES
from habitus.orchestration.storage.checkpoints import CheckpointStore

STORED = Path(__file__).parent / "stored"
RUNS = sorted(STORED.glob("format-*/*"))
SINCE = {"hidden", "periodic"}
"""The kinds that no release has had yet, or that store nothing."""


@pytest.fixture(params=RUNS, ids=lambda path: path.name)
def stored(request, out, monkeypatch):
    """The original, of which `out` is a copy."""
    monkeypatch.syspath_prepend(STORED / "configs")
    shutil.copytree(request.param, out)
    return request.param


def test_every_released_kind_is_in_a_stored_run():
    configs = [upgraded(read_yaml(run / "config.yaml")) for run in RUNS]
    for role in ROLES:
        assert set(catalogue.names(role)) - {config[role]["kind"] for config in configs} <= SINCE
    assert set(catalogue.names("addons")) <= {addon["kind"] for config in configs for addon in config.get("addons", ())}
    assert {summary(run)["finished"] for run in RUNS} == {False, True}


def test_its_policies_earn_what_they_did(stored, out):
    logged, phases = rows(out, "evaluations.csv"), events(out, "phase_ended")
    for ended in phases:
        run = habitus.load(out, phase=ended["phase"])
        then = [row for row in logged if (row["phase"], row["step"]) == (str(ended["phase"]), str(ended["step"]))]
        assert set(run.policies) == {row["policy"] for row in then}
        for policy in run.policies:
            returns = {row["task"]: float(row["return"]) for row in then if row["policy"] == policy}
            assert run.evaluate(policy=policy) == pytest.approx(returns, abs=1e-3)
    if not summary(out)["finished"]:
        for policy, returns in json.loads((out / "latest.json").read_text()).items():
            assert habitus.load(out).evaluate(policy=policy) == pytest.approx(returns, abs=1e-3)


def test_its_checkpoint_loads_whole(stored, out):
    saved = codec.decode(CheckpointStore(out / "checkpoints").load(print)[0].learner)
    loaded = export_state(agent := last_agent(out))
    renamed = with_current_names(agent, saved)
    assert len(renamed) == len(saved)
    for name, value in renamed.items():
        if isinstance(value, dict):
            assert value.items() <= loaded[name].items()
        else:
            np.testing.assert_array_equal(loaded[name], value, name)


def test_it_goes_on_from_the_short_config_that_started_it(stored, out):
    before, logged = summary(out), rows(out, "evaluations.csv")
    assert habitus.status(out)["state"] == ("finished" if before["finished"] else "stopped")
    config = read_yaml(STORED / "configs" / f"{stored.name}.yaml")
    if before["finished"]:
        final = {r["task"]: r["value"] for r in habitus.report(out) if (r["metric"], r["phase"]) == ("return", 1)}
        assert final == pytest.approx(before["final_return"], abs=1e-3)
    phases = config["phases"] + config["phases"][:1] * ("boundaries" not in config)  # Hidden ones cannot be added to.
    train(config | {"phases": phases}, out)

    (resumed,) = events(out, "resumed")
    assert (resumed["step"], resumed["updates"]) == (before["steps"], before["updates"])
    assert resumed["replay"] == events(stored, "checkpoint")[-1]["replay"]
    assert (summary(out)["finished"], summary(out)["steps"]) == (True, 80 * len(phases))
    assert not events(out, "updates_skipped")
    assert rows(out, "evaluations.csv")[: len(logged)] == logged
    assert json.loads((out / "manifest.json").read_text())["epoch"] == 2
    was, now = upgraded(read_yaml(stored / "config.yaml")), read_yaml(out / "config.yaml")
    for role in ROLES:
        assert {key: value for key, value in was[role].items() if now[role][key] != value} == {}
