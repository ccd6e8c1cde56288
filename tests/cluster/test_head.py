"""A run in an S3 server outlives the command that trains it, on real Ray nodes."""

import signal

import pytest
from clusters import nodes
from heads import Head, hold_a_checkpoint
from runs import SMALL_SAC, command, events, rows, small, summary, toy

import habitus

pytestmark = pytest.mark.slow


def test_a_head_is_killed_in_a_checkpoint_and_the_next_is_paused_and_the_run_ends_on_its_budget(s3, tmp_path):
    task = toy("Spy", folder=str(tmp_path), delay=0.02) | {"time_limit": 1}
    config = small(
        (task, 4000),
        control=SMALL_SAC | {"warmup_steps": 50, "updates_per_step": 0.1, "priorities": {"exponent": 0.6}},
        evaluation={"every": None, "episodes": 1},
        checkpoint={"every_seconds": 1},
        cluster={"lease_seconds": 10},
    )
    run = s3.bucket() / "run"
    with nodes(6) as cluster:
        with Head(config, run, tmp_path, cluster.address) as head:
            head.until(lambda _: events(run, "checkpoint"))
            with pytest.raises(habitus.InputError, match="another process is training"):
                habitus.train(config, out=run, in_process=True)
            with hold_a_checkpoint(s3):
                head.process.kill()

        with Head(config, run, tmp_path, cluster.address) as paused:
            shard = paused.advance(100)["shards"][0]["pid"]
            next(process for process in cluster.processes() if process.pid == shard).kill()
            paused.until(lambda _: events(run, "shard_replaced"))
            with hold_a_checkpoint(s3):
                paused.signal(signal.SIGSTOP)
            with Head(config, run, tmp_path, cluster.address) as last:
                last.advance(50)
                assert command("scale", run, "--actors", 2).returncode == 0
                last.until(lambda status: len(status["actors"]) == 2)
                (tmp_path / "hurry").touch()
                assert last.wait() == 0
            finished = {path: path.read_bytes() for path in run.rglob("*") if path.parent.name != "leases"}
            paused.signal(signal.SIGCONT)
            assert paused.wait() == 1
            assert "another process has taken over" in paused.log.read_text()

    assert {path: path.read_bytes() for path in finished} == finished
    assert habitus.status(run)["state"] == "finished"
    assert (summary(run)["steps"], summary(run)["updates"], len(rows(run, "episodes.csv"))) == (4000, 395, 4000)
    assert [event["replay"]["experience"]["spy"] > 0 for event in events(run, "resumed")] == [True, True]
    assert events(run, "shard_replaced")[0]["rows"]["experience"] > 0
    assert not events(run, "replay_lost") + events(run, "checkpoint_rejected")
