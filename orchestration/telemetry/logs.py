"""The curves of a run, in TensorBoard and CSV. A resume cuts both back to its checkpoint."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from habitus.core.events import EpisodeEvent, EvaluationEvent, Listener, MetricsEvent
from habitus.core.paths import Location
from habitus.orchestration.storage.checkpoints import Checkpoint
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.sheets import Sheet, kept_rows
from habitus.orchestration.telemetry.board import Board
from habitus.orchestration.telemetry.events import Events


class Logs(Listener):
    """Publishes the metrics, and writes the episodes that it hears of."""

    def __init__(
        self,
        directory: RunDirectory,
        events: Events,
        epoch: int,
        saved: Checkpoint | None,
    ) -> None:
        """Without a checkpoint, the logs start afresh."""
        self._events = events
        state = saved.logs if saved else {}
        self.lost: dict[str, int] = dict(state.get("lost", {}))
        """For each CSV file that was deleted, the step up to which its rows are gone."""
        self._evaluations = self._sheet(directory.evaluations, saved)
        self._episodes = self._sheet(directory.episodes, saved)
        self._horizon: int = state.get("horizon", 0)
        self._board = Board(directory.tensorboard, epoch, self._horizon)
        self._gathered: defaultdict[str, list[float]] = defaultdict(list)
        self._last: dict[str, int] = {}
        self._recent: list[tuple[str, int, float]] = []
        for tag, step, value in state.get("recent", ()):
            if self._admit(tag, step, value):
                self._board.scalar(tag, step, value)
        self.transitions: int = state.get("transitions", 0)
        self.reward: float = state.get("reward", math.nan if saved else 0.0)
        """Of all the run's steps. NaN if an earlier release has taken some."""
        events.listeners[:0] = self, self._board

    @property
    def rows(self) -> dict[str, int]:
        return {"evaluations": self._evaluations.rows, "episodes": self._episodes.rows}

    def write(self, step: int, phase: int, values: Mapping[str, float]) -> None:
        if admitted := {tag: value for tag, value in values.items() if self._admit(tag, step, value)}:
            self._events.publish(Listener.on_metrics, MetricsEvent(step, phase, admitted))

    def gather(self, metrics: Mapping[str, float]) -> None:
        """Keeps values until the next `flush`, which writes their means."""
        for tag, value in metrics.items():
            if math.isfinite(value):
                self._gathered[tag].append(value)

    def flush(self, step: int, phase: int, gauges: Mapping[str, float]) -> None:
        due = [tag for tag in self._gathered if step > self._last.get(tag, -1)]
        self.write(step, phase, {**gauges, **{tag: fmean(self._gathered.pop(tag)) for tag in due}})

    def settle(self, horizon: int) -> None:
        """No point will be written below `horizon` from now on."""
        self._horizon = horizon
        self._recent = [point for point in self._recent if point[1] >= horizon]

    def forget(self) -> None:
        """Drops what is gathered, so that it cannot appear in the next phase."""
        self._gathered.clear()

    def on_episode(self, event: EpisodeEvent) -> None:
        self._episodes.write([event.step, event.phase, event.task, *self._outcome(event)])
        self.gather({f"training/{event.task}": event.episode_return})
        self.gather({f"info/training/{event.task}/{key}": value for key, value in event.info.items()})

    def on_evaluation(self, event: EvaluationEvent) -> None:
        """An episode that failed has a row with no outcome."""
        for number, episode in enumerate(event.episodes):
            self._evaluations.write(
                [event.step, event.phase, event.task, event.policy, number, *self._outcome(episode)]
            )

    def state_dict(self) -> dict[str, Any]:
        """A resume hides all from the horizon on, and writes again those points that came before the cut."""
        return {
            "evaluations": self._evaluations.secure(),
            "episodes": self._episodes.secure(),
            "lost": dict(self.lost),
            "horizon": self._horizon,
            "recent": list(self._recent),
            "transitions": self.transitions,
            "reward": self.reward,
        }

    def close(self) -> None:
        self._events.listeners = [other for other in self._events.listeners if other not in (self, self._board)]
        for file in (self._evaluations, self._episodes, self._board):
            with contextlib.suppress(OSError):  # What a full disk left in a buffer is past the last checkpoint.
                file.close()

    def _admit(self, tag: str, step: int, value: float) -> bool:
        """A tag's steps strictly increase: a second point for one step is dropped."""
        if admitted := step > self._last.get(tag, -1) and math.isfinite(value):
            self._last[tag] = step
            self._recent.append((tag, step, value))
        return admitted

    def _sheet(self, path: Location, saved: Checkpoint | None) -> Sheet:
        if saved and not path.exists():
            self.lost[path.stem] = step = saved.ledger["steps"]
            message = f"WARNING: {path} is gone, and with it the rows up to step {step:,}. It is begun again."
            self._events.record("log_lost", message, file=path.name)
            return Sheet(path, ())
        return Sheet(path, kept_rows(path, saved) if saved else ())

    def _outcome(self, result: EpisodeEvent | None) -> list[Any]:
        if result is None:
            return ["", "", "", self._events.seconds]
        success = "" if result.success is None else int(result.success)
        return [result.episode_return, success, result.length, self._events.seconds]
