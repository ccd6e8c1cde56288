"""A comparison whose runs crash, or whose terminal goes away."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import tidy
from runs import environment, events, eventually, saved, small, toy

import habitus


def test_a_segfault_is_named_with_its_line(out, tmp_path, capsys):
    (tmp_path / "crash").write_text(str(os.getpid()))
    with pytest.raises(habitus.RunError, match="1 of 1 runs did not finish"):
        habitus.compare(small((tidy.task(tmp_path), 50), control="own_kinds:Puppet"), seeds=1, out=out)
    said = capsys.readouterr().err
    assert "by SIGSEGV (Segmentation fault), at " in said and 'tidy.py", line' in said
    assert "Fatal Python error: Segmentation fault" in (out / "seed-0" / "train.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGHUP), (os.killpg, signal.SIGHUP), (os.killpg, signal.SIGTERM)]
)
def test_a_comparison_with_no_terminal_left_ends_only_when_its_runs_have_a_checkpoint(out, tmp_path, send, number):
    config = small((toy("Spy", folder=str(tmp_path), delay=0.005), 10**6), control="own_kinds:Puppet")
    line = [sys.executable, "-m", "habitus", "compare", saved(config, tmp_path), "--seeds", "1", "--out", out]
    run = out / "seed-0"
    with subprocess.Popen(line, env=environment(), stderr=subprocess.PIPE, start_new_session=True) as queue:
        try:
            eventually(lambda: (run / "status.json").exists() and habitus.status(run)["steps"], seconds=240)
            queue.stderr.close()
            process = psutil.Process(habitus.status(run)["actors"][0]["pid"])
            server, hang = process.ppid(), tmp_path / f"hang-{process.pid}"
            hang.touch()
            time.sleep(1)
        finally:
            send(queue.pid, number)
        time.sleep(1)
        waited = not process.is_running() or (queue.poll() is None and process.ppid() == server)
        hang.unlink()
        assert waited
        assert queue.wait() == 128 + number
    assert habitus.status(run)["state"] == "stopped"
    assert events(run, "checkpoint")[-1]["step"] == habitus.status(run)["steps"] > 0
