"""Trains many runs, each in a process of its own, so that one that fails takes no other with it."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from habitus.core.errors import InputError, RunError
from habitus.orchestration import control
from habitus.orchestration.plan import Plan
from habitus.orchestration.progress import Display, describe
from habitus.orchestration.queued_run import LOG, start
from habitus.orchestration.run_directory import RunDirectory
from habitus.orchestration.runtime import usable_cpus
from habitus.orchestration.signals import StopSignals

_PROCESS_BYTES = 600 * 10**6
_LINE_SECONDS = 60.0


def train_all(runs: Mapping[Path, Plan], out: Path, address: str | None, jobs: int | None, quiet: bool) -> None:
    """Without an address, each run is `--in-process`. Finished runs are skipped, and the others resumed."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}, but should be at least 1.")
    say = Display(quiet).say
    with RunDirectory(out).writing(), StopSignals() as signals:
        waiting = deque(path for path, plan in runs.items() if not _finished(path, plan))
        jobs = jobs or (_room([runs[path] for path in waiting], address) if waiting else 1)
        signals.install()
        say(f"{len(waiting)} of {len(runs)} runs are to train in {out}, {min(jobs, len(waiting))} at a time.")
        running: dict[Path, BaseProcess] = {}
        failed, said_at = [], time.monotonic()
        try:
            while (waiting or running) and not signals.received:
                while waiting and len(running) < jobs:
                    path = waiting.popleft()
                    running[path] = _start(path, runs[path], address)
                time.sleep(0.1)
                for path in [path for path, process in running.items() if not process.is_alive()]:
                    status, name, said_at = running.pop(path).exitcode, path.relative_to(out), time.monotonic()
                    if _finished(path, runs[path]):
                        say(f"Finished {name}; {len(waiting) + len(running)} to go.")
                    else:
                        failed.append(name)
                        say(f"{name} ended unfinished, with status {status}: {_last_line(path / LOG)}")
                if time.monotonic() - said_at > _LINE_SECONDS:
                    said_at = time.monotonic()
                    for path in running:
                        say(f"{path.relative_to(out)}: {_state(path)}")
        finally:
            if running:
                say(f"Waiting for {len(running)} runs to checkpoint and end. The same command resumes them.")
            for process in running.values():
                process.terminate()
            for process in running.values():
                process.join()
        signals.reraise()
    if failed:
        raise RunError(
            f"{len(failed)} of {len(runs)} runs did not finish, the first of them {failed[0]}. Each has a {LOG}, "
            "and the same command tries them again."
        )


def _room(plans: Sequence[Plan], address: str | None) -> int:
    """How many of these runs fit side by side."""
    memory = psutil.virtual_memory().available
    if address is None:
        return max(1, min(usable_cpus(), memory // (_PROCESS_BYTES + max(plan.replay_bytes for plan in plans))))
    from habitus.orchestration.ray_connection import cluster_size

    cpus, gpus = cluster_size(address)
    fits = [memory / _PROCESS_BYTES]
    for actors, learners in ((plan.config.actors, plan.config.learners) for plan in plans):
        acting = (actors.min if actors.count == "auto" else actors.count) * (
            1 if actors.cpus == "auto" else actors.cpus
        )
        fits.append(cpus / (acting + learners.count * (1 if learners.threads == "auto" else learners.threads)))
        if learners.device == "cuda" or (learners.device == "auto" and gpus >= learners.count):
            fits.append(gpus / learners.count)
    return max(1, int(min(fits)))


def _start(path: Path, plan: Plan, address: str | None) -> BaseProcess:
    try:
        return start(plan, path, address)
    except OSError as error:
        raise RunError(f"{error}. Put that right, and the same command goes on.") from error


def _finished(path: Path, plan: Plan) -> bool:
    directory = RunDirectory(path)
    summary = directory.read(directory.summary)
    return bool(summary.get("finished")) and summary["steps"] == plan.run.steps


def _state(path: Path) -> str:
    status = control.status(path) if RunDirectory(path).manifest.exists() else {}
    return describe(status) if "total_steps" in status else "starting"


def _last_line(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
