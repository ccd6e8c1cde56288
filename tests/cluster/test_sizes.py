"""How many processes a run gets, and gives back, on real Ray nodes."""

import os
import re
import signal

import psutil
import pytest
import ray
from clusters import autoscaling, live_nodes, nodes
from riddles import Console, GatedDials, riddle
from runs import SMALL_SAC, Training, command, curves, events, eventually, saved, small, summary, toy, train

import habitus

pytestmark = pytest.mark.slow
ENDLESS = 10**9


def test_two_learners_keep_equal_weights_through_a_phase_boundary_and_a_loss(out):
    config = small(
        (toy("Aim", "a"), 1500),
        (toy("Aim", "b", gain=-1), 3000),
        control={**SMALL_SAC, "n_step": 1},
        default_policy={"kind": "mdlc", "final_states": 1500, "final_updates": 40},
        representation={"kind": "lambda_features", "hidden": [16]},
        learners={"count": 2},
        checkpoint={"every_seconds": 2},
    )
    with nodes(1, 2) as cluster, Training(config, out, "--address", cluster.address) as training:
        status = training.until(lambda status: status["steps"] > 2000)
        sockets = psutil.Process(status["learners"][0]["pid"]).net_connections()
        assert {socket.laddr.ip for socket in sockets} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        os.kill(status["learners"][1]["pid"], signal.SIGKILL)
        assert training.wait() == 0
    assert len(events(out, "learner_lost")) == 1
    assert {event["distinct_learner_states"] for event in events(out, "checkpoint")} == {1}
    assert events(out, "checkpoint")[-1]["replay"]["distillation"] == {"a": 1500, "b": 1500}
    assert (summary(out)["steps"], summary(out)["updates"]) == (4500, 1200 // 4 + 2400 // 4)
    assert summary(out)["final_return"]["b"] > 4.3


def test_two_learners_with_unequal_shares_of_the_episodes_fill_one_memory(out):
    tasks = [toy("Counter", "short", length=2), toy("Copy", "wide", numbers=3, motors=2)]
    control = {"kind": "ppo", "hidden": [8], "batch_size": 4, "unroll": 10, "epochs": 1}
    retention = {"kind": "hippo", "coefficients": 2, "bytes": 2000}
    # Filling a share takes 16 wide episodes, and timing decides how many the sampler plays.
    config = small(
        (tasks, 1600), (tasks[0], 80), control=control, retention=retention, sampler="plr", learners={"count": 2}
    )
    with Training(config, out) as training:
        assert training.wait() == 0
    assert not events(out, "learner_lost")
    assert {event["distinct_learner_states"] for event in events(out, "checkpoint")} == {1}
    held = events(out, "checkpoint")[-1]["replay"]["memory"]
    assert curves(out)["retention/memory_bytes"][-1][1] == 37 * held["short"] + 61 * held["wide"] > 1800


def test_runs_share_a_small_cluster_with_what_fits_and_a_missing_gpu_is_waited_for_as_long_as_asked(tmp_path):
    config = small((toy("Counter"), ENDLESS), control="own_kinds:Puppet")
    with nodes(2, 2) as cluster, Training(config, tmp_path / "first", "--address", cluster.address) as first:
        before = first.until(lambda status: status["actors"])
        asked = ["learners.device=cuda", "cluster.wait_seconds=15"]
        with Training(config, tmp_path / "gpu", *asked, "--address", cluster.address) as greedy:
            assert greedy.wait() == 1
        missing = "it needs 1 GPU on one node, and the cluster has 0 free of 0"
        (waiting,), (failed,) = events(greedy.out, "waiting_for_room"), events(greedy.out, "failed")
        assert "Waiting up to 15 s" in waiting["message"] and missing in waiting["message"]
        assert "raise cluster.wait_seconds" in failed["reason"] and missing in failed["reason"]
        assert int(re.search(r"after (\d+) s", failed["reason"])[1]) >= 15

        with Training(config, tmp_path / "second", "actors.count=64", "--address", cluster.address) as second:
            second.until(lambda _: events(second.out, "actors_limited"))
            assert "Running 1 actors, while 63 more wait for room" in events(second.out, "actors_limited")[0]["message"]
            second.advance(100)
            assert habitus.stop(second.out)
        after = first.advance(100)
        assert [after[role] for role in ("actors", "learners")] == [before[role] for role in ("actors", "learners")]


def test_a_comparison_of_a2c_runs_is_queued_by_the_room_on_a_cluster_and_stays_on_policy(out, tmp_path):
    a2c = {"kind": "impala", "synchronous": True, "hidden": [], "lstm_size": 8, "unroll": 5}
    config = small((toy("Chain"), 2000), control=a2c, default_policy="distral", actors={"count": 2})
    with nodes(3, 4) as cluster:
        line = ["compare", saved(config, tmp_path), "--vary", "learners.count=1,2", "--seeds", 1, "--out", out]
        result = command(*line, "--address", cluster.address)
    assert result.returncode == 0, result.stderr
    assert "1 at a time" in result.stderr
    for run in out.glob("*/seed-0"):
        assert summary(run)["updates"] == 2000 // 40
    assert max(value for _, value in curves(out / "learners.count=1" / "seed-0")["control/off_policy"]) < 1e-5


def test_a_search_trains_its_trials_side_by_side_on_a_cluster(out, tmp_path):
    search = {"space": {"control.learning_rate": {"low": 1e-3, "high": 1e-2}}, "trials": 2, "final_seeds": 0}
    config = small((riddle(GatedDials), 300), (riddle(Console), 300), search=search)
    config["phases"][1]["settings"] = {"control.reset": False}
    with nodes(4) as cluster:
        result = command("search", saved(config, tmp_path), "--out", out, "--address", cluster.address)
    assert "2 at a time" in result.stderr and result.stderr.count(" earned ") == 2, result.stderr
    assert not events(out / "trial-0", "episode_dropped")


def test_a_run_confined_to_one_cpu_sizes_itself_for_one(out):
    config = small((toy("Counter"), ENDLESS), control="own_kinds:Puppet", actors={"count": 64, "cpus": 0.5})
    cpu = str(min(os.sched_getaffinity(0)))
    with Training(config, out, prefix=["taskset", "-c", cpu]) as training:
        training.until(lambda status: len(status["actors"]) == 2)
        (raylet,) = [process for process in training.family() if process.name() == "raylet"]
        assert "CPU,1," in " ".join(raylet.cmdline())
    assert "Running 2 of the 64 actors asked for" in events(out, "actors_limited")[0]["message"]


def test_a_learner_without_a_gpu_is_refused_at_once(out, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with pytest.raises(habitus.InputError, match="needs 1 GPU, and this machine has 0"):
        train(small((toy("Aim"), 100), learners={"device": "cuda"}), out)


def test_auto_asks_for_nodes_while_the_environment_is_slow_and_gives_them_back(out, tmp_path):
    config = small(
        (toy("Spy", folder=str(tmp_path), delay=0.1), ENDLESS),
        control={"kind": "own_kinds:Puppet", "ratio": 1, "delay": 0.01},
        actors={"count": "auto", "max": 5, "envs": 2, "unroll": 8},
        evaluation={"every": None, "episodes": 1},
    )
    with (
        autoscaling(head_cpus=2, node_cpus=2, most=2) as address,
        Training(config, out, "--address", address) as training,
    ):
        training.until(lambda status: len(status["actors"]) >= 4)
        ray.init(address)
        assert len(live_nodes()) == 3
        (tmp_path / "hurry").touch()
        status = training.until(lambda status: len(status["actors"]) == 1)
        eventually(lambda: live_nodes() == [status["learners"][0]["node"]])
        training.advance(100)
    assert {event["cause"] for event in events(out, "scaled")} == {"auto"}
    assert not events(out, "actor_lost")
