"""Programs keep working, and stored runs keep opening. The runs in stored/ are never written again."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runs import events, rows, summary, train

import habitus
from habitus.orchestration.config_files import read_yaml

HERE = Path(__file__).parent


def test_the_public_interface_has_lost_nothing_and_is_all_pinned():
    script = runpy.run_path(str(HERE.parents[1] / "scripts" / "interface.py"))
    now, pinned = script["interface"](), script["pinned"]()
    assert pinned - now == set(), "programs may rely on these"
    assert now - pinned == set(), "if these are meant to be public, run scripts/interface.py"


def test_help_loads_no_large_library():
    line = [sys.executable, "-X", "importtime", "-m", "habitus", "--help"]
    loaded = {own.split()[-1] for own in subprocess.run(line, capture_output=True, text=True).stderr.splitlines()}
    assert loaded & {"typer", "torch", "ray", "numpy", "pydantic", "gymnasium"} == {"typer"}


@pytest.mark.parametrize("stored", sorted((HERE / "stored").glob("format-*/*")), ids=lambda path: path.name)
def test_a_stored_run_opens_evaluates_reports_and_resumes(stored, out):
    shutil.copytree(stored, out)
    before, logged = summary(out), rows(out, "evaluations.csv")
    assert habitus.status(out)["state"] == "finished"
    for phase in (0, 1):
        run = habitus.load(out, phase=phase)
        assert run.policies == ["control", "default"]
        for policy in run.policies:
            last = {r["task"]: float(r["return"]) for r in logged if (r["phase"], r["policy"]) == (str(phase), policy)}
            assert run.evaluate(policy=policy) == pytest.approx(last, abs=1e-3)
    reported = {r["task"]: r["value"] for r in habitus.report(out) if (r["metric"], r["phase"]) == ("return", 1)}
    assert reported == pytest.approx(before["final_return"], abs=1e-3)

    config = read_yaml(out / "config.yaml")
    train(config | {"phases": [*config["phases"], config["phases"][0]]}, out)
    (resumed,) = events(out, "resumed")
    assert (resumed["step"], resumed["updates"]) == (before["steps"], before["updates"])
    assert resumed["replay"] == events(stored, "checkpoint")[-1]["replay"]
    assert summary(out)["steps"] == before["steps"] + config["phases"][0]["steps"]
    assert rows(out, "evaluations.csv")[: len(logged)] == logged
    assert json.loads((out / "manifest.json").read_text())["epoch"] == 2
