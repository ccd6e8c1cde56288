"""Trains many runs, each in a process of its own, so that one that fails takes no other with it."""

import contextlib
import re
import signal
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path, PurePath

from habitus.core.errors import InputError, RunError
from habitus.core.manifests import planned_steps
from habitus.core.paths import Location, relative
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.runtime.signals import StopSignals
from habitus.orchestration.storage import requests
from habitus.orchestration.storage.checkpoints import CheckpointStore
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.writing import growing
from habitus.orchestration.sweeps.placement import ClusterRoom, MachineRoom, Room, Share
from habitus.orchestration.sweeps.run_process import LOG, start
from habitus.orchestration.telemetry.progress import Display, describe

_LINE_SECONDS = 60.0


@dataclass(frozen=True)
class _Job:
    process: BaseProcess
    share: Share


class Backlog:
    """The runs that are still to start. A subclass may make them up as it goes."""

    def __init__(self, runs: Mapping[Location, Plan], out: Location) -> None:
        self.out, self._runs = out, runs
        self.failed: list[PurePath] = []

    def open(self, say: Callable[[str], None]) -> None:
        """Called once no other process can write to `out`."""
        self._say = say
        self._waiting = deque(path for path, plan in self._runs.items() if not is_finished(path, plan))

    def close(self) -> None:
        """Called last, while that is still so."""

    @property
    def size(self) -> int:
        return len(self._runs)

    @property
    def left(self) -> int:
        return len(self._waiting)

    def take(self) -> tuple[Location, Plan] | None:
        return (path := self._waiting.popleft(), self._runs[path]) if self._waiting else None

    def watch(self, running: Collection[Location]) -> None:
        """Called often."""

    def ended(self, path: Location, cause: str, to_go: int) -> None:
        """`cause` says how its process ended."""
        name = relative(path, self.out)
        if is_finished(path, self._runs[path]):
            self._say(f"Finished {name}; {to_go} to go.")
        else:
            self.failed.append(name)
            self._say(f"{name} ended unfinished, {cause}")


def train_all(runs: Mapping[Location, Plan], out: Location, address: str | None, jobs: int | None, quiet: bool) -> None:
    """Without an address, each run is `--in-process`. Finished runs are skipped, and the others resumed."""
    work_through(backlog := Backlog(runs, out), [*runs.values()], address, jobs, quiet)
    if failed := backlog.failed:
        raise RunError(
            f"{len(failed)} of {len(runs)} runs did not finish, the first of them {failed[0]}. Each has a {LOG}, "
            "and the same command tries them again."
        )


def work_through(backlog: Backlog, plans: Sequence[Plan], address: str | None, jobs: int | None, quiet: bool) -> None:
    """`plans` show how much room a run takes."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}, but should be at least 1.")
    say, out = Display(quiet).say, backlog.out
    lease_seconds = max(plan.config.cluster.lease_seconds for plan in plans)
    with RunDirectory(out).writing(lease_seconds), StopSignals() as signals, contextlib.ExitStack() as stack:
        backlog.open(say)
        stack.callback(backlog.close)
        if not backlog.left:
            say(f"0 of {backlog.size} runs are to train in {out}.")
            return
        with _room(plans, address, say) as room:
            signals.install()
            at_once = min(jobs or room.jobs(), backlog.left)
            say(f"{backlog.left} of {backlog.size} runs are to train in {out}, {at_once} at a time.")
            if 0 < room.gpu_jobs() < at_once and any(plan.config.learners.device == "auto" for plan in plans):
                say(
                    f"Note: the GPUs have room for {room.gpu_jobs()} at a time, and the others learn on CPUs. "
                    "Set learners.device to give every run the same."
                )
            _keep_busy(backlog, address, jobs, room, say, lambda: bool(signals.received))
        signals.reraise()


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


def _keep_busy(
    backlog: Backlog,
    address: str | None,
    jobs: int | None,
    room: Room,
    say: Callable[[str], None],
    stopping: Callable[[], bool],
) -> None:
    """However it ends, the runs in progress first write a checkpoint."""
    out, said_at = backlog.out, time.monotonic()
    running: dict[Location, _Job] = {}
    try:
        while (backlog.left or running) and not stopping():
            while len(running) < (jobs or room.jobs()) and (run := backlog.take()):
                share = room.deal(run[1], [job.share for job in running.values()])
                running[run[0]] = _Job(_start(*run, address, share), share)
            time.sleep(0.1)
            backlog.watch(running)
            for path in [path for path, job in running.items() if not job.process.is_alive() and not stopping()]:
                status, said_at = running.pop(path).process.exitcode, time.monotonic()
                backlog.ended(path, _cause(status or 0, growing(path / LOG)), backlog.left + len(running))
            if time.monotonic() - said_at > _LINE_SECONDS:
                said_at = time.monotonic()
                for path in running:
                    say(f"{relative(path, out)}: {_state(path)}")
    finally:
        with contextlib.ExitStack() as ending:  # They are waited for even if there is no terminal left to tell.
            for job in running.values():
                job.process.terminate()
                ending.callback(job.process.join)
            if running:
                say(f"Waiting for {len(running)} runs to checkpoint and end. The same command resumes them.")


def _start(path: Location, plan: Plan, address: str | None, share: Share) -> BaseProcess:
    try:
        return start(plan, path, address, share)
    except OSError as error:
        raise RunError(f"{error}. Put that right, and the same command goes on.") from error


def is_finished(path: Location, plan: Plan) -> bool:
    directory = RunDirectory(path)
    if plan.stop_after:
        saved = CheckpointStore(directory.checkpoints).newest()
        return bool(saved and saved.closed and saved.phase + 1 == plan.stop_after and not saved.evaluations["jobs"])
    summary = directory.read(directory.summary)
    return bool(summary.get("finished")) and planned_steps(summary) == plan.run.steps


def _state(path: Location) -> str:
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
