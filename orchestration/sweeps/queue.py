"""Trains many runs, each in a process of its own, so that one that fails takes no other with it."""

import contextlib
import re
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

from habitus.core.errors import InputError, RunError
from habitus.core.manifests import planned_steps
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.runtime.signals import StopSignals
from habitus.orchestration.storage import requests
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.sweeps.placement import ClusterRoom, MachineRoom, Room, Share
from habitus.orchestration.sweeps.run_process import LOG, start
from habitus.orchestration.telemetry.progress import Display, describe

_LINE_SECONDS = 60.0


@dataclass(frozen=True)
class _Job:
    process: BaseProcess
    share: Share


def train_all(runs: Mapping[Path, Plan], out: Path, address: str | None, jobs: int | None, quiet: bool) -> None:
    """Without an address, each run is `--in-process`. Finished runs are skipped, and the others resumed."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}, but should be at least 1.")
    say = Display(quiet).say
    with RunDirectory(out).writing(), StopSignals() as signals:
        waiting = {path: plan for path, plan in runs.items() if not _finished(path, plan)}
        if not waiting:
            say(f"0 of {len(runs)} runs are to train in {out}.")
            return
        with _room([*waiting.values()], address, say) as room:
            signals.install()
            at_once = min(jobs or room.jobs(), len(waiting))
            say(f"{len(waiting)} of {len(runs)} runs are to train in {out}, {at_once} at a time.")
            if 0 < room.gpu_jobs() < at_once and any(plan.config.learners.device == "auto" for plan in runs.values()):
                say(
                    f"Note: the GPUs have room for {room.gpu_jobs()} at a time, and the others learn on CPUs. "
                    "Set learners.device to give every run the same."
                )
            failed = _work_through(waiting, out, address, jobs, room, say, lambda: bool(signals.received))
        signals.reraise()
    if failed:
        raise RunError(
            f"{len(failed)} of {len(runs)} runs did not finish, the first of them {failed[0]}. Each has a {LOG}, "
            "and the same command tries them again."
        )


@contextlib.contextmanager
def _room(plans: Sequence[Plan], address: str | None, say: Callable[[str], None]) -> Iterator[Room]:
    if address is None:
        room = MachineRoom(plans)
        for name, fault in room.faults.items():
            say(f"Note: no run takes GPU {name}, because {fault}")
        yield room
        return
    from habitus.orchestration.runtime.ray_connection import cluster_size, connect

    with connect(address, ()):
        if not cluster_size()[0]:
            say("The cluster has no workers yet. Runs are added as nodes join; --jobs N asks for the nodes of N runs.")
        yield ClusterRoom(plans, cluster_size)


def _work_through(
    runs: Mapping[Path, Plan],
    out: Path,
    address: str | None,
    jobs: int | None,
    room: Room,
    say: Callable[[str], None],
    stopping: Callable[[], bool],
) -> list[Path]:
    """Returns the names of the runs that failed. However it ends, those in progress first write a checkpoint."""
    waiting, failed, said_at = deque(runs), [], time.monotonic()
    running: dict[Path, _Job] = {}
    try:
        while (waiting or running) and not stopping():
            while waiting and len(running) < (jobs or room.jobs()):
                path = waiting.popleft()
                share = room.deal(runs[path], [job.share for job in running.values()])
                running[path] = _Job(_start(path, runs[path], address, share), share)
            time.sleep(0.1)
            for path in [path for path, job in running.items() if not job.process.is_alive()]:
                status, name, said_at = running.pop(path).process.exitcode, path.relative_to(out), time.monotonic()
                if _finished(path, runs[path]):
                    say(f"Finished {name}; {len(waiting) + len(running)} to go.")
                else:
                    failed.append(name)
                    say(f"{name} ended unfinished, {_cause(status or 0, path / LOG)}")
            if time.monotonic() - said_at > _LINE_SECONDS:
                said_at = time.monotonic()
                for path in running:
                    say(f"{path.relative_to(out)}: {_state(path)}")
    finally:
        with contextlib.ExitStack() as ending:  # They are waited for even if there is no terminal left to tell.
            for job in running.values():
                job.process.terminate()
                ending.callback(job.process.join)
            if running:
                say(f"Waiting for {len(running)} runs to checkpoint and end. The same command resumes them.")
    return failed


def _start(path: Path, plan: Plan, address: str | None, share: Share) -> BaseProcess:
    try:
        return start(plan, path, address, share)
    except OSError as error:
        raise RunError(f"{error}. Put that right, and the same command goes on.") from error


def _finished(path: Path, plan: Plan) -> bool:
    directory = RunDirectory(path)
    summary = directory.read(directory.summary)
    return bool(summary.get("finished")) and planned_steps(summary) == plan.run.steps


def _state(path: Path) -> str:
    status = requests.status(path) if RunDirectory(path).manifest.exists() else {}
    return describe(status) if "total_steps" in status else "starting"


def _cause(status: int, log: Path) -> str:
    text = log.read_text(encoding="utf-8", errors="replace").strip()
    if status >= 0:
        return f"with status {status}: " + text.rpartition("\n")[2]
    if status == -signal.SIGKILL:
        return "by SIGKILL, which is how the system ends a process when memory runs out. Fewer --jobs take less."
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    # An earlier try's crash may be in the log too, but each try begins by saying where it trains.
    frames = re.findall(r"^Current thread .*\n +File (.*)", text.rpartition("\nTraining in ")[2], re.MULTILINE)
    return f"by {name} ({signal.strsignal(-status)})" + (f", at {frames[-1]}." if frames else ".")
