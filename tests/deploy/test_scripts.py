"""Runs the shell scripts against the stand-ins beside this file. Neither Slurm nor Ray is started."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"
STAND_INS = Path(__file__).parent / "stand_ins"
ARGUMENTS = ["my config.yaml", "control.hidden=[8, 8]", "--out", "runs/a"]
REQUEUE = "scontrol requeue 7"


class Machine:
    def __init__(self, state):
        self.state = state
        self.processes = []
        (state / "nodes").mkdir()
        (state / "calls").touch()
        # Without site-packages, the real Ray cannot be imported.
        (state / "python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -S -B "$@"\n')
        (state / "python").chmod(0o755)

    def start(self, *command, **settings):
        environment = {
            "PATH": os.pathsep.join([str(self.state), str(STAND_INS), os.defpath]),
            "PYTHONPATH": str(STAND_INS),
            "STATE": str(self.state),
            "TMPDIR": str(self.state),
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_NODELIST": "a,b,c",
            "SLURMD_NODENAME": "b",
            "SLURM_CPUS_PER_TASK": "4",
        }
        with (self.state / "log").open("a") as log:
            process = subprocess.Popen(
                command, env=environment | settings, cwd=self.state, stdout=log, stderr=log, start_new_session=True
            )
        self.processes.append(process)
        return process

    def submit(self, **settings):
        return self.start(DEPLOY / "slurm.sh", *ARGUMENTS, **settings)

    def read(self, name):
        return (self.state / name).read_text()

    def calls(self, *beginnings):
        return [call for call in self.read("calls").splitlines() if call.startswith(beginnings)]

    def await_call(self, beginning):
        deadline = time.monotonic() + 20
        while not self.calls(beginning):
            assert time.monotonic() < deadline, self.read("log")
            time.sleep(0.01)


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    for process in machine.processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def ended(process):
    return process.wait(timeout=20)


def left_running(machine):
    return list((machine.state / "nodes").iterdir())


def test_training_begins_once_every_node_has_joined(machine):
    assert ended(machine.submit(TRAIN_STATUS="0", LATE_NODE="c")) == 0
    assert machine.calls("training") == ["training with 3 nodes"]
    assert machine.read("arguments").splitlines() == ["train", *ARGUMENTS, "--address", "head-ip:6379"]
    head, *workers = machine.calls("srun")
    assert {"--nodelist=b", "--head", "--num-cpus=4"} <= set(head.split())
    assert [worker.endswith("--address=head-ip:6379") for worker in workers] == [True, True]
    assert all(call.startswith("ray start --block") for call in machine.calls("ray"))


def test_ray_accepts_the_options_that_it_is_given(machine):
    from ray.scripts.scripts import start

    assert ended(machine.submit(TRAIN_STATUS="0")) == 0
    parsed = [start.make_context("start", call.split()[2:]).params for call in machine.calls("ray")]
    assert [options["head"] for options in parsed] == [True, False, False]


def test_each_job_has_its_own_token_which_is_in_no_log_or_command(machine):
    tokens = set()
    for _ in range(2):
        job = machine.start("bash", "-x", DEPLOY / "slurm.sh", *ARGUMENTS, TRAIN_STATUS="0", SLURM_JOB_NODELIST="b")
        assert ended(job) == 0
        token = machine.read("token").strip()
        assert re.fullmatch("[0-9a-f]{64}", token)
        assert token not in machine.read("log") + machine.read("calls") + machine.read("arguments")
        tokens.add(token)
    assert len(tokens) == 2


@pytest.mark.parametrize("status", [0, 1, 2])
def test_a_run_that_ends_by_itself_gives_the_job_its_status_and_is_not_requeued(machine, status):
    assert ended(machine.submit(TRAIN_STATUS=str(status))) == status
    assert not machine.calls(REQUEUE)
    assert not left_running(machine)


def test_bad_input_starts_no_ray(machine):
    assert ended(machine.submit(DRY_RUN_STATUS="2")) == 2
    assert not machine.calls("srun", "training", REQUEUE)


def test_the_warning_that_the_script_asks_for_brings_a_checkpoint_and_then_a_requeue(machine):
    # Without B:, Slurm would signal Ray's steps and not the script.
    name = re.search(r"^#SBATCH --signal=B:(\w+)@\d+$", (DEPLOY / "slurm.sh").read_text(), re.MULTILINE)[1]
    job = machine.submit()
    machine.await_call("training")
    job.send_signal(signal.Signals[f"SIG{name}"])
    assert ended(job) == 143
    assert machine.calls("checkpoint", REQUEUE) == ["checkpoint with 3 nodes", REQUEUE]
    assert not left_running(machine)


@pytest.mark.parametrize(
    ("signals", "status", "requeued"),
    [
        pytest.param([signal.SIGUSR1], 0, False, id="finished just in time"),
        pytest.param([signal.SIGUSR1], 1, True, id="the last checkpoint failed"),
        pytest.param([signal.SIGTERM], 143, False, id="cancelled"),
        pytest.param([signal.SIGUSR1, signal.SIGTERM], 143, False, id="cancelled after the warning"),
    ],
)
def test_only_an_unfinished_run_that_slurm_is_not_ending_requeues_itself(machine, signals, status, requeued):
    job = machine.submit(STOP_STATUS=str(status))
    machine.await_call("training")
    for number in signals:
        job.send_signal(number)
        machine.await_call("signalled")
    assert ended(job) == status
    assert machine.calls("checkpoint") == ["checkpoint with 3 nodes"]
    assert bool(machine.calls(REQUEUE)) == requeued


def test_a_refused_requeue_fails_the_job(machine):
    job = machine.submit(REQUEUE_STATUS="1")
    machine.await_call("training")
    job.send_signal(signal.SIGUSR1)
    assert ended(job) == 1
    assert "could not be requeued" in machine.read("log")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"BROKEN_NODE": "b"}, "Ray did not start on one of the nodes"),
        ({"BROKEN_NODE": "c"}, "Ray did not start on one of the nodes"),
        ({"SILENT_NODE": "b", "HABITUS_RAY_START_SECONDS": "1"}, "Ray did not start in 1 s"),
        ({"PYTHONPATH": ""}, "python cannot import Ray"),
    ],
)
def test_the_job_fails_if_ray_does_not_start(machine, settings, message):
    assert ended(machine.submit(**settings)) == 1
    assert message in machine.read("log")
    assert not machine.calls("training", REQUEUE)
    assert not left_running(machine)


def test_a_time_limit_too_short_to_train_in_is_not_requeued_for_ever(machine):
    job = machine.submit(SILENT_NODE="b")
    machine.await_call("ray start")
    job.send_signal(signal.SIGUSR1)
    assert ended(job) == 1
    assert "Raise --time" in machine.read("log")
    assert not machine.calls("training", REQUEUE)


def test_the_pre_stop_hook_waits_for_a_checkpoint_and_leaves_a_status_that_is_retried(machine):
    job = machine.start(DEPLOY / "stoppable.sh", "run", "habitus", "train")
    machine.await_call("training")
    hook = machine.start(DEPLOY / "stoppable.sh", "stop")
    machine.await_call("signalled")
    assert hook.poll() is None
    assert ended(job) == 143
    assert ended(hook) == 0
    assert machine.calls("checkpoint")


def test_the_pre_stop_hook_succeeds_before_a_job_and_after_it(machine):
    assert ended(machine.start(DEPLOY / "stoppable.sh", "stop")) == 0
    assert ended(machine.start(DEPLOY / "stoppable.sh", "run", "true")) == 0
    assert ended(machine.start(DEPLOY / "stoppable.sh", "stop")) == 0
