"""Processes and nodes that die or hang, on real Ray nodes."""

import os
import re
import signal
import time

import psutil
import pytest
from clusters import nodes
from runs import SMALL_SAC, Training, alive, command, curves, events, eventually, notes, small, summary, toy

import habitus

pytestmark = pytest.mark.slow
ENDLESS = 10**9


def pids(status, role):
    return {entry["pid"] for entry in status[role]}


def replaced(training, role, pid, count):
    training.until(lambda status: len(status[role]) == count and pid not in pids(status, role))
    return training.advance(50)


def test_a_run_is_scaled_and_loses_each_role_and_a_node_and_ends_on_its_budget(out, tmp_path):
    config = small(
        (toy("Spy", folder=str(tmp_path), delay=0.03), 10_000),
        control={**SMALL_SAC, "n_step": 1, "warmup_steps": 100},
        evaluation={"every": None, "episodes": 8},
        checkpoint={"every_seconds": 2},
    )
    with nodes(2, 2, 2) as cluster, Training(config, out, "--address", cluster.address) as training:
        status = training.until(lambda status: len(status["actors"]) == 1)
        assert len({shard["node"] for shard in status["shards"]}) == 2
        assert command("scale", out, "--actors", 4).returncode == 0
        training.until(lambda status: len(status["actors"]) == 4)
        habitus.scale(out, 2)
        status = training.until(lambda status: len(status["actors"]) == 2, seconds=10)
        saved = len(events(out, "checkpoint"))
        training.until(lambda _: len(events(out, "checkpoint")) > saved)
        assert events(out, "checkpoint")[-1]["replay"]["experience"]["spy"] == events(out, "checkpoint")[-1]["step"]

        for role, count in (("actors", 2), ("shards", 2), ("learners", 1)):
            os.kill(pid := status[role][0]["pid"], signal.SIGKILL)
            status = replaced(training, role, pid, count)
        cluster.remove(node := next(shard["node"] for shard in status["shards"] if shard["node"] != cluster.head))
        training.until(lambda s: len(s["shards"]) == 2 and node not in {e["node"] for e in s["shards"] + s["learners"]})
        (tmp_path / "hurry").touch()
        assert training.wait() == 0
    assert (summary(out)["steps"], summary(out)["updates"]) == (10_000, 9900 // 4)
    assert summary(out)["final_return"]["spy"] > 4.5
    assert [event["actors"] for event in events(out, "scaled")] == [4, 2]
    assert "steps_in_flight" in events(out, "actor_lost")[0]
    assert "rows_lost" in events(out, "shard_replaced")[0]
    assert "updates_lost" in events(out, "learner_lost")[0]


def test_losing_the_node_of_each_role_with_large_results_in_flight(out):
    roles = {"actors": "actor", "replay": "shard", "learners": "learner"}
    config = small(
        (toy("Pixels"), ENDLESS),
        control={"kind": "own_kinds:Puppet", "ratio": 1},
        checkpoint={"every_seconds": 2},
        **{section: {"resources": {role: 0.1}} for section, role in roles.items()},
    )
    with nodes(0) as cluster:
        for role in roles.values():
            cluster.add(1, **{role: 1})
        with Training(config, out, "replay.capacity=400", "--address", cluster.address) as training:
            status = training.until(lambda _: events(out, "checkpoint"))
            for role in roles.values():
                entry = status[f"{role}s"][0]
                cluster.remove(entry["node"])
                cluster.add(1, **{role: 1})
                status = replaced(training, f"{role}s", entry["pid"], len(status[f"{role}s"]))
                assert events(out, f"{role}_lost")
    assert events(out, "shard_lost")[0]["rows"] == {"experience": 200}


def test_hung_roles_are_replaced_and_every_actor_takes_up_new_weights(out, tmp_path):
    strings = tmp_path / "strings"
    strings.write_text("")
    config = small(
        (toy("Spy", folder=str(tmp_path), delay=0.002), ENDLESS),
        control={"kind": "own_kinds:Puppet", "strings": str(strings)},
        actors={"count": 2, "envs": 2, "unroll": 8, "timeout_seconds": 8},
        replay={"timeout_seconds": 4},
        learners={"timeout_seconds": 25},
        evaluation={"every": None, "episodes": 1},
        checkpoint={"every_seconds": 1},
    )
    with Training(config, out) as training:
        status = training.until(lambda status: len(status["actors"]) == 2)
        strings.write_text("0.5")
        for pid in pids(status, "actors"):
            eventually(lambda pid=pid: notes(tmp_path, "action").get(pid, [0])[-1:] == [0.5])
        first, hung = pids(status, "actors"), status["actors"][0]["pid"]

        (tmp_path / f"hang-{hung}").touch()
        saved = len(events(out, "checkpoint"))
        training.until(lambda _: len(events(out, "checkpoint")) > saved + 2)
        assert not events(out, "actor_lost"), "the checkpoints waited for the hung actor"
        habitus.scale(out, 3)
        status = replaced(training, "actors", hung, 3)
        assert "silent for 8 s in collect" in events(out, "actor_lost")[0]["reason"]
        for pid in pids(status, "actors") - first:
            assert set(eventually(lambda pid=pid: notes(tmp_path, "action").get(pid))) == {0.5}

        family = training.family()
        for role, count in (("shards", 2), ("learners", 1)):
            os.kill(pid := status[role][0]["pid"], signal.SIGSTOP)
            status = replaced(training, role, pid, count)
        # On a slow machine, the wait for a process to start is reported too.
        stalls = "\n".join(event["message"] for event in events(out, "stall"))
        assert re.search("The run waits for the learners.*learner 0 has been in", stalls)

        (tmp_path / f"hang-{status['actors'][0]['pid']}").touch()
        family += training.family()
        time.sleep(0.5)
        training.signal(signal.SIGTERM)
        assert training.wait() == 143
        assert len(events(out, "actor_lost")) == 1, "the shutdown waited for the hung actor"
    eventually(lambda: not alive(family), seconds=20)
    assert curves(out)["system/policy_lag"]


def test_slow_shards_hold_the_actors_back_and_nothing_piles_up(out):
    config = small(
        (toy("Pixels"), ENDLESS), control={"kind": "own_kinds:Puppet", "ratio": None}, replay={"capacity": 200}
    )
    with nodes(3) as cluster, Training(config, out, "actors.count=2", "--address", cluster.address) as training:
        training.until(lambda status: len(status["actors"]) == 2)
        status = training.advance(2000)
        ours = [training.process.pid, *(pid for role in ("actors", "shards", "learners") for pid in pids(status, role))]
        memory = []
        for _ in range(10):
            for pid in pids(status, "shards"):
                os.kill(pid, signal.SIGSTOP)
            time.sleep(1)
            memory.append(sum(psutil.Process(pid).memory_full_info().uss for pid in ours))
            for pid in pids(status, "shards"):
                os.kill(pid, signal.SIGCONT)
            time.sleep(0.05)
        # Unchecked, the two actors would make about 100 MB of pictures in each of those seconds.
        assert memory[-1] - memory[1] < 100e6
        assert not [*cluster.folder.rglob("ray_spilled_objects*/*")]
        training.advance(500)


def test_an_environment_that_always_fails_ends_the_run_with_its_own_message(out):
    with Training(small((toy("Faulty", fault="raise"), ENDLESS), control="own_kinds:Puppet"), out) as training:
        assert training.wait() == 1
    assert training.log.read_text().splitlines()[-1].endswith("faulty: RuntimeError: the gearbox fell out")
    assert "Traceback" not in training.log.read_text()
