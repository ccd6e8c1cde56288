"""The curves of a run, in TensorBoard and CSV. A resume cuts both back to its checkpoint."""

import contextlib
import csv
import math
import os
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from habitus.core.messages import EpisodeResult
from habitus.orchestration.events import Events
from habitus.orchestration.run_directory import RunDirectory

EVALUATION_COLUMNS = ("step", "phase", "task", "policy", "episode", "return", "success", "length", "seconds")
EPISODE_COLUMNS = ("step", "phase", "task", "return", "success", "length", "seconds")


class _Sheet:
    def __init__(self, path: Path, columns: Sequence[str], length: int) -> None:
        self._file = path.open("a", encoding="utf-8", newline="", buffering=1)
        length = min(length, path.stat().st_size)
        self._file.truncate(length)
        self.write = csv.writer(self._file, lineterminator="\n").writerow
        if not length:
            self.write(columns)

    def secure(self) -> int:
        """Makes the rows so far durable, and returns their length in bytes."""
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._file.close()


class _Board:
    """One TensorBoard event file, written from this thread so that a full disk is an error and not a hang."""

    def __init__(self, folder: Path, epoch: int, purge_step: int) -> None:
        folder.mkdir(exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        self._records = RecordWriter((folder / f"events.out.tfevents.{epoch:010}").open("wb", buffering=0))
        self._write(file_version="brain.Event:2")
        # TensorBoard ignores the first purge marker it reads, so a fresh run writes one too.
        self._write(step=purge_step, session_log=SessionLog(status=SessionLog.START))

    def scalar(self, tag: str, step: int, value: float) -> None:
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=value)]))

    def close(self) -> None:
        self._records.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())


class Logs:
    def __init__(
        self,
        directory: RunDirectory,
        names: Sequence[str],
        events: Events,
        epoch: int,
        state: Mapping[str, Any],
    ) -> None:
        """`names` are the tasks'. `state` is from `state_dict`, or empty for a fresh start."""
        self._names, self._events = names, events
        self._evaluations = _Sheet(directory.evaluations, EVALUATION_COLUMNS, state.get("evaluations", 0))
        self._episodes = _Sheet(directory.episodes, EPISODE_COLUMNS, state.get("episodes", 0))
        self._horizon: int = state.get("horizon", 0)
        self._board = _Board(directory.tensorboard, epoch, self._horizon)
        self._gathered: defaultdict[str, list[float]] = defaultdict(list)
        self._last: dict[str, int] = {}
        self._recent: list[tuple[str, int, float]] = []
        for point in state.get("recent", ()):
            self.scalar(*point)
        self.transitions: int = state.get("transitions", 0)

    def scalar(self, tag: str, step: int, value: float) -> None:
        """A tag's steps strictly increase: a second point for one step is dropped."""
        if step > self._last.get(tag, -1) and math.isfinite(value):
            self._last[tag] = step
            self._recent.append((tag, step, value))
            self._board.scalar(tag, step, value)

    def gather(self, metrics: Mapping[str, float]) -> None:
        """Keeps values until the next `flush`, which writes their means."""
        for tag, value in metrics.items():
            if math.isfinite(value):
                self._gathered[tag].append(value)

    def flush(self, step: int) -> None:
        for tag in [tag for tag in self._gathered if step > self._last.get(tag, -1)]:
            self.scalar(tag, step, fmean(self._gathered.pop(tag)))

    def settle(self, horizon: int) -> None:
        """No point will be written below `horizon` from now on."""
        self._horizon = horizon
        self._recent = [point for point in self._recent if point[1] >= horizon]

    def forget(self) -> None:
        """Drops what is gathered, so that it cannot appear in the next phase."""
        self._gathered.clear()

    def episode(self, step: int, phase: int, result: EpisodeResult) -> None:
        name = self._names[result.task]
        self._episodes.write([step, phase, name, *self._outcome(result)])
        self.gather({f"training/{name}": result.total})

    def evaluation(self, step: int, phase: int, task: str, policy: str, episode: int, result: EpisodeResult) -> None:
        self._evaluations.write([step, phase, task, policy, episode, *self._outcome(result)])

    def state_dict(self) -> dict[str, Any]:
        """A resume hides all from the horizon on, and writes again those points that came before the cut."""
        return {
            "evaluations": self._evaluations.secure(),
            "episodes": self._episodes.secure(),
            "horizon": self._horizon,
            "recent": list(self._recent),
            "transitions": self.transitions,
        }

    def close(self) -> None:
        for file in (self._evaluations, self._episodes, self._board):
            with contextlib.suppress(OSError):  # What a full disk left in a buffer is past the last checkpoint.
                file.close()

    def _outcome(self, result: EpisodeResult) -> list[Any]:
        success = "" if result.success is None else int(result.success)
        return [result.total, success, result.length, self._events.seconds]
