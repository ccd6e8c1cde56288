"""What is chosen for speed, and what a run says of its time. Speed itself is measured in benchmarks/."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from agents import NEEDS_GPU
from runs import SMALL_SAC, command, curves, environment, small, summary, toy, train

import habitus
from habitus.orchestration.config import execution
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.coordinator import learner_pool
from habitus.orchestration.telemetry.time_use import TimeUse

LARGE = ["control.hidden=[256, 256]", "control.batch_size=256"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], {"compile": False, "threads": 1, "precision": "float32", "cuda_graphs": False, "late_reports": False}),
        (["phases.0.steps=1e5"], {"compile": True}),
        (["phases.0.steps=1e5", "learners.compile=false"], {"compile": False}),
        (LARGE, {"precision": "auto", "threads": 4}),
        ([*LARGE, "learners.precision=float32", "learners.threads=2"], {"precision": "float32", "threads": 2}),
        (["learners.device=cuda"], {"cuda_graphs": True, "late_reports": True, "wait_for_compiler": False}),
        (
            ["learners={device: cuda, cuda_graphs: false, prefetch: false}"],
            {"cuda_graphs": False, "late_reports": False},
        ),
    ],
)
def test_each_way_to_go_faster_is_chosen_where_it_pays_and_can_be_turned_off(monkeypatch, overrides, expected):
    monkeypatch.setattr(execution, "usable_cpus", lambda: 16)
    plan = make_plan(read_config({"phases": [{"tasks": toy("Aim"), "steps": 1000}]}, overrides))
    chosen = execution.decide_execution(plan, SimpleNamespace(private=True, serial=False))
    assert {name: getattr(chosen, name) for name in expected} == expected


@pytest.mark.parametrize(("compiled", "threads"), [(True, 2), (False, 1)])
def test_on_two_cpus_only_compiled_updates_share_one_with_the_actors(monkeypatch, compiled, threads):
    monkeypatch.setattr(execution, "usable_cpus", lambda: 2)
    config = {"phases": [{"tasks": toy("Aim"), "steps": 1000}], "learners": {"compile": compiled}}
    plan, runtime = make_plan(read_config(config, LARGE)), SimpleNamespace(private=True, serial=False)
    assert execution.decide_execution(plan, runtime).threads == threads


def test_with_late_reports_a_phase_still_ends_with_its_last_weights(out, monkeypatch):
    monkeypatch.setattr(
        learner_pool, "decide_execution", lambda *given: replace(execution.decide_execution(*given), late_reports=True)
    )
    # With all updates after the last step, when weights are reported cannot change what is learned.
    config = small((toy("Aim"), 101), control={**SMALL_SAC, "warmup_steps": 100, "updates_per_step": 200})
    late = train(config, out / "late").path
    monkeypatch.undo()
    prompt = train(config, out / "prompt").path
    assert (late / "policies/phase-0.msgpack").read_bytes() == (prompt / "policies/phase-0.msgpack").read_bytes()


def test_a_run_records_every_stage_and_blames_a_simulator_that_sleeps(out, tmp_path):
    control = {**SMALL_SAC, "updates_per_step": 0.02}
    train(small((toy("Spy", folder=str(tmp_path), delay=0.005), 400), control=control), out)
    seconds = summary(out)["time"]
    assert seconds["actors"].keys() == {"acting", "simulating", "inserting", "waiting"}
    assert seconds["learners"].keys() == {"sampling", "updating", "waiting"}
    assert seconds["coordinator"].keys() >= {"starting", "training", "checkpointing"}
    assert 400 * 0.005 <= seconds["actors"]["simulating"] <= summary(out)["seconds"]
    assert "time/actors/simulating" in curves(out)
    assert "bottleneck: actors. Add actors" in command("status", out).stdout


@pytest.mark.parametrize(
    ("actors", "learners", "blamed"),
    [
        ({"acting": 4, "simulating": 4, "waiting": 2}, {"updating": 7, "waiting": 3}, "actors"),
        ({"simulating": 50, "waiting": 50}, {"updating": 9, "sampling": 1}, "learners"),
        ({"simulating": 4, "inserting": 6}, {"updating": 5, "sampling": 1, "waiting": 4}, "replay"),
    ],
)
def test_the_bottleneck_is_the_busiest_role_however_many_processes_it_has(actors, learners, blamed):
    assert TimeUse({"actors": actors, "learners": learners}).bottleneck(lately=False) == blamed


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_a_run_from_any_device_evaluates_and_resumes_where_there_is_no_gpu(out, device):
    config = small((toy("Aim"), 400), learners={"device": device})
    final = train(config, out).summary["final_return"]["aim"]
    evaluated = command("eval", out, "--json", env=environment(CUDA_VISIBLE_DEVICES=""))
    assert evaluated.stdout.strip() == f'{{"aim": {final}}}'
    train({**config, "phases": config["phases"] * 2}, out, "learners.device=cpu")
    assert habitus.status(out)["steps"] == 800
