"""Signals, and output that nobody reads any more."""

import math
import os
import signal
import subprocess
import sys

import gymnasium
import pytest
import toys
from runs import Training, environment, events, rows, saved, small, summary, toy, train

import habitus
from habitus.actors.evaluator import Evaluator
from habitus.orchestration.coordinator.actor_pool import ActorPool

CONFIG = small((toy("Aim", "a"), 100), (toy("Aim", "b"), 100), evaluation={"every": 50, "episodes": 2})


@pytest.fixture
def brief_slices(monkeypatch):
    whole = Evaluator.play

    def play(self, job, seconds=math.inf):
        return whole(self, job, min(seconds, 2e-4))

    monkeypatch.setattr(Evaluator, "play", play)


def test_where_the_slices_of_an_evaluation_end_changes_nothing(tmp_path, request):
    whole = train(CONFIG, tmp_path / "whole").path
    request.getfixturevalue("brief_slices")
    sliced = train(CONFIG, tmp_path / "sliced").path
    for name in ("evaluations.csv", "episodes.csv"):
        assert [row | {"seconds": 0} for row in rows(sliced, name)] == [
            row | {"seconds": 0} for row in rows(whole, name)
        ]


def test_an_endless_evaluation_says_who_waits_and_heeds_a_request_to_stop(out, brief_slices):
    class Endless(toys.Toy):
        def reward(self, action):
            if self.t % 100 == 0 and "the evaluation of step 0" in str(habitus.status(out).get("waiting_for")):
                (out / "stop.request").touch()
            return 1.0

    gymnasium.register("Unending-v0", Endless)
    train(small(("gym/Unending-v0", 100), evaluation={"max_length": 10**9}), out)
    assert (habitus.status(out)["state"], summary(out)["steps"], len(events(out, "checkpoint"))) == ("stopped", 0, 1)


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_hangup_checkpoints_unless_it_is_ignored(out, monkeypatch, handler):
    count, before = ActorPool.count, signal.signal(signal.SIGHUP, handler)

    def hanging_up(self, receipt):
        assert signal.getsignal(signal.SIGHUP) != signal.SIG_DFL
        signal.raise_signal(signal.SIGHUP)
        count(self, receipt)

    monkeypatch.setattr(ActorPool, "count", hanging_up)
    try:
        if handler == signal.SIG_IGN:
            assert train(CONFIG, out).summary["finished"]
        else:
            with pytest.raises(SystemExit, match="129"):
                train(CONFIG, out)
            assert 0 < events(out, "checkpoint")[-1]["step"] < 100
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.slow
def test_a_hangup_of_the_whole_job_leaves_ray_alive_for_the_checkpoint(out):
    with Training(small((toy("Aim"), 10**7)), out, prefix=["env", "--default-signal=HUP"]) as training:
        steps = training.advance(100)["steps"]
        os.killpg(training.process.pid, signal.SIGHUP)
        assert training.wait() == 129
    assert events(out, "checkpoint")[-1]["step"] >= steps
    assert not [event for event in events(out) if event["event"].endswith("_lost")]


@pytest.mark.parametrize("opened", [os.pipe, os.openpty])
def test_a_run_outlasts_the_reader_of_its_output(tmp_path, out, opened):
    (tmp_path / "talker.py").write_text(
        "import gymnasium\n"
        "class Talk(gymnasium.RewardWrapper):\n"
        "    def reward(self, reward):\n"
        "        print(reward, flush=True)\n"
        "        return reward\n"
    )
    config = saved(small((toy("Aim") | {"wrappers": ["talker:Talk"]}, 60)), tmp_path)
    reader, writer = opened()
    os.close(reader)
    line = [sys.executable, "-m", "habitus", "train", config, "--out", out, "--in-process"]
    status = subprocess.call(line, stdout=writer, stderr=writer, env=environment())
    os.close(writer)
    assert (status, summary(out)["finished"], events(out, "episode_dropped")) == (0, True, [])
