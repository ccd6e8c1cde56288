"""The curves of a run, in TensorBoard and CSV. A resume cuts both back to its checkpoint."""

import contextlib
import math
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
from habitus.orchestration.storage.checkpoints import Checkpoint
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.sheets import Sheet, kept_rows
from habitus.orchestration.telemetry.events import Events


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
        saved: Checkpoint | None,
    ) -> None:
        """`names` are the tasks'. Without a checkpoint, the logs start afresh."""
        self._names, self._events = names, events
        state = saved.logs if saved else {}
        self.lost: dict[str, int] = dict(state.get("lost", {}))
        """For each CSV file that was deleted, the step up to which its rows are gone."""
        self._evaluations = self._sheet(directory.evaluations, saved)
        self._episodes = self._sheet(directory.episodes, saved)
        self._horizon: int = state.get("horizon", 0)
        self._board = _Board(directory.tensorboard, epoch, self._horizon)
        self._gathered: defaultdict[str, list[float]] = defaultdict(list)
        self._last: dict[str, int] = {}
        self._recent: list[tuple[str, int, float]] = []
        for point in state.get("recent", ()):
            self.scalar(*point)
        self.transitions: int = state.get("transitions", 0)

    @property
    def rows(self) -> dict[str, int]:
        return {"evaluations": self._evaluations.rows, "episodes": self._episodes.rows}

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

    def evaluation(
        self, step: int, phase: int, task: str, policy: str, episode: int, result: EpisodeResult | None
    ) -> None:
        """An episode that failed has no `result`, and a row with no outcome."""
        self._evaluations.write([step, phase, task, policy, episode, *self._outcome(result)])

    def state_dict(self) -> dict[str, Any]:
        """A resume hides all from the horizon on, and writes again those points that came before the cut."""
        return {
            "evaluations": self._evaluations.secure(),
            "episodes": self._episodes.secure(),
            "lost": dict(self.lost),
            "horizon": self._horizon,
            "recent": list(self._recent),
            "transitions": self.transitions,
        }

    def close(self) -> None:
        for file in (self._evaluations, self._episodes, self._board):
            with contextlib.suppress(OSError):  # What a full disk left in a buffer is past the last checkpoint.
                file.close()

    def _sheet(self, path: Path, saved: Checkpoint | None) -> Sheet:
        if saved and not path.exists():
            self.lost[path.stem] = step = saved.ledger["steps"]
            message = f"WARNING: {path} is gone, and with it the rows up to step {step:,}. It is begun again."
            self._events.record("log_lost", message, file=path.name)
            return Sheet(path, ())
        return Sheet(path, kept_rows(path, saved) if saved else ())

    def _outcome(self, result: EpisodeResult | None) -> list[Any]:
        if result is None:
            return ["", "", "", self._events.seconds]
        success = "" if result.success is None else int(result.success)
        return [result.total, success, result.length, self._events.seconds]
