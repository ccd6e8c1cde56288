"""Whole runs on a private Ray instance, through the command line."""

import ipaddress
import json
import os
import signal
import stat
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import tidy
from runs import (
    Training,
    alive,
    command,
    curves,
    environment,
    events,
    eventually,
    notes,
    rows,
    saved,
    small,
    summary,
    toy,
)

import habitus
from habitus.core.spaces import OBSERVATION
from habitus.core.trajectories import Trajectories
from habitus.orchestration.storage.checkpoints import CheckpointStore

ENDLESS = 10**9


@pytest.mark.slow
def test_a_killed_run_resumes_by_the_same_command_and_ends_on_its_budget(out, tmp_path):
    spy = {"folder": str(tmp_path), "delay": 0.001}
    config = small(
        (toy("Spy", "a", **spy), 1000),
        (toy("Spy", "b", **spy), 5001),
        default_policy={"kind": "mdlc", "final_states": 500, "final_updates": 40},
        representation={"kind": "lambda_features", "hidden": [16]},
        checkpoint={"every_seconds": 2},
    )
    with Training(config, out, "actors.count=2") as first:
        first.until(lambda _: any(event["step"] > 1000 for event in events(out, "checkpoint")))
        status = first.advance(300)
        family = first.family()
        assert {entry["pid"] for role in ("actors", "shards", "learners") for entry in status[role]} <= {
            p.pid for p in family
        }
        assert [shard["size"] > 0 for shard in status["shards"]] == [True, True]
        first.signal(signal.SIGKILL)
    eventually(lambda: not alive(family), seconds=20)
    assert habitus.status(out)["state"] == "interrupted"
    assert "only --in-process on a CPU gives the same result twice" in first.log.read_text()
    saved_last = events(out, "checkpoint")[-1]

    with Training(config, out, "actors.count=2") as second:
        assert second.wait() == 0
    assert (summary(out)["steps"], summary(out)["updates"]) == (6001, 800 // 4 + 4001 // 4)
    (resumed,) = events(out, "resumed")
    assert (
        resumed["replay"]
        == saved_last["replay"]
        == {"experience": {"b": resumed["step"] - 1000}, "distillation": {"a": 500}}
    )
    assert events(out, "checkpoint")[-1]["replay"]["experience"] == {"b": 5001}
    for tag, points in curves(out).items():
        assert all(earlier < later for (earlier, _), (later, _) in pairwise(points)), tag
    logged = [(row["task"], row["policy"], row["episode"], row["step"]) for row in rows(out, "evaluations.csv")]
    assert len(logged) == len(set(logged))
    actors = [event["pid"] for event in events(out, "actor_started")]
    seeds = [seed for pid in actors for seed in notes(tmp_path, "seed").get(pid, ())]
    assert len(seeds) == len(set(seeds)) > 8


@pytest.mark.slow
def test_a_recurrent_policy_on_images_goes_through_actor_shard_and_checkpoint(out):
    config = small((toy("Recall"), 6000), control={"kind": "own_kinds:Recurrent", "batch_size": 64})
    with Training(config, out, "evaluation.episodes=16") as first:
        first.until(lambda status: status["steps"] > 0)
        first.signal(signal.SIGINT)
        family = first.family()
        assert first.wait() == 130
    eventually(lambda: not alive(family), seconds=20)
    store = CheckpointStore(out / "checkpoints")
    checkpoint, _ = store.load(print)
    assert checkpoint.ledger["steps"] == habitus.status(out)["steps"] == sum(page.rows for page in checkpoint.pages) > 0
    steps = Trajectories.decode(store.read_page(checkpoint.pages[0].digest)).steps
    pictures = steps[OBSERVATION + "image0"]
    assert (pictures.dtype, pictures.shape[1:], steps["action"].dtype) == ("uint8", (4, 4, 1), "int64")
    # Only an episode's first picture shows anything, and only there is the memory empty.
    assert (pictures.any(axis=(1, 2, 3)) != steps["memory"].any(axis=1)).all()

    with Training(config, out, "evaluation.episodes=16") as second:
        assert second.wait() == 0
    assert summary(out)["final_return"] == {"recall": 1}
    run, blank = habitus.load(out), pictures[0] * 0
    for side in (0, 1):
        cue = blank.copy()
        cue[:, 2 * side : 2 * side + 2] = 255
        run.reset()
        assert [run.act(picture) for picture in (cue, blank, blank)][-1] == side


@pytest.mark.slow
@pytest.mark.parametrize(("variable", "ending"), [(None, "term"), ("1", "twice"), ("64", "stop")])
def test_threads_and_priority_are_as_configured_and_no_process_outlives_the_run(out, tmp_path, variable, ending):
    home = tmp_path / "home"
    home.mkdir()
    env = {key: value for key, value in environment(HOME=str(home)).items() if key != "OMP_NUM_THREADS"}
    env |= {"OMP_NUM_THREADS": variable} if variable else {}
    config = small((toy("Spy", folder=str(tmp_path)), ENDLESS), control="own_kinds:Puppet", learners={"threads": 3})
    with Training(config, out, env=env) as training:
        status = training.until(lambda status: status["updates"] and "control/threads" in curves(out))
        family = training.family()
        sockets = [c for process in alive(family) for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
        addresses = [ipaddress.ip_address(socket.laddr.ip) for socket in sockets]
        assert len(addresses) > 4
        assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses)
        assert len(psutil.Process(status["learners"][0]["pid"]).environ()["RAY_AUTH_TOKEN"]) == 64
        (raylet,) = [process for process in alive(family) if process.name() == "raylet"]
        # The tests may have the lowest priority there is, so the daemons' setting is looked at too.
        workers = [psutil.Process(role["pid"]) for name in ("actors", "learners", "shards") for role in status[name]]
        assert {worker.nice() for worker in workers} == {psutil.Process().nice()}
        assert raylet.environ()["RAY_worker_niceness"] == "0"
        private = Path(raylet.environ()["HOME"])
        assert stat.S_IMODE(private.stat().st_mode) == 0o700
        assert (private / "ray_bootstrap_config.yaml").exists()
        assert [*private.glob("*/session_latest/sockets/raylet")] and [*private.glob("*/session_latest/logs")]

        if ending == "term":
            second = command("train", saved(config, tmp_path), "--out", out)
            assert (second.returncode, "another process is training" in second.stderr) == (2, True)
            training.signal(signal.SIGTERM)
        elif ending == "twice":
            # The learner cannot answer, so the checkpoint of the first interrupt would take a minute.
            os.kill(status["learners"][0]["pid"], signal.SIGSTOP)
            training.signal(signal.SIGINT)
            training.until(lambda status: "checkpoint" in (status["waiting_for"] or ""))
            training.signal(signal.SIGINT)
        else:
            assert command("stop", out).returncode == 0
        assert training.wait(50) == {"term": 143, "twice": 130, "stop": 0}[ending]
    eventually(lambda: not alive(family), seconds=20)
    assert set(notes(tmp_path, "threads")[status["actors"][0]["pid"]]) == {1}
    assert {value for _, value in curves(out)["control/threads"]} == {3}
    assert not (home / ".ray").exists() and not private.exists()
    if ending != "twice":
        assert events(out, "checkpoint")[-1]["step"] == habitus.status(out)["steps"] >= status["steps"]
        assert habitus.status(out)["state"] == "stopped"


@pytest.mark.slow
def test_environments_are_closed_when_an_actor_is_retired_and_when_a_run_is_stopped_or_finished(out, tmp_path):
    def marks(state, pid="*"):
        return [*tmp_path.glob(f"{state}-{pid}-*")]

    config = small((tidy.task(tmp_path), ENDLESS), control="own_kinds:Puppet", evaluation={"every": None})
    with Training(config, out, "actors.count=2") as training:
        status = training.until(lambda s: sum(bool(marks("open", actor["pid"])) for actor in s["actors"]) == 2)
        habitus.scale(out, 1)
        (kept,) = training.until(lambda status: len(status["actors"]) == 1)["actors"]
        (retired,) = {actor["pid"] for actor in status["actors"]} - {kept["pid"]}
        eventually(lambda: not psutil.pid_exists(retired))
        assert marks("closed", retired) and not marks("open", retired) and marks("open", kept["pid"])
        training.until(lambda status: status["returns"])
        training.signal(signal.SIGTERM)
        assert training.wait() == 143
    assert not marks("open")

    before = len(marks("closed"))
    with Training(config, tmp_path / "brief", "phases.0.steps=200") as training:
        assert training.wait() == 0
    assert len(marks("closed")) > before + 4 and not marks("open")


@pytest.mark.slow
def test_walker_trains_from_python_with_no_display_and_evaluates_without_ray(out, tmp_path, monkeypatch):
    for name in ("DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    shorter = [f"phases.{index}.steps=1000" for index in range(3)]
    before = dict(os.environ)
    shorter += ["default_policy.final_updates=40", "default_policy.final_states=1000"]
    run = habitus.train("quickstart", [*shorter, "evaluation={episodes: 1, max_length: 50}"], out=out)
    assert (run.summary["steps"], run.summary["transitions"]) == (3000, 1500)
    assert {key: os.environ.get(key) for key in ("HOME", "RAY_AUTH_TOKEN")} == {
        "HOME": before["HOME"],
        "RAY_AUTH_TOKEN": None,
    }

    (tmp_path / "ray.py").write_text("raise ImportError('there is no Ray here')")
    evaluated = command("eval", out, "--json", env=environment(PYTHONPATH=str(tmp_path)))
    assert json.loads(evaluated.stdout) == run.summary["final_return"]
