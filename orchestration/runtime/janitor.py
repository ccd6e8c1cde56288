"""Clears up after a private Ray instance, even when the command that started it is killed.

Most of Ray's processes die with that command, but an agent lingers for a minute, and its folder for ever.
"""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil


@contextlib.contextmanager
def watching(folder: Path, processes: list[psutil.Process]) -> Iterator[None]:
    """When this block is left, or this process dies, `processes` are killed and `folder` is removed."""
    # With its start time, a pid cannot be mistaken for a later process that has the same one.
    names = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            names.append(f"{process.pid}:{process.create_time()}")
    command = [sys.executable, "-P", __file__, str(folder), *names]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield


def _clear_up(folder: str, *names: str) -> None:
    sys.stdin.read()  # It ends when the parent closes the pipe, or dies.
    for pid, started in (name.split(":") for name in names):
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))
            if abs(process.create_time() - float(started)) < 2:
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(*sys.argv[1:])
