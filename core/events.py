"""The events of a run, and those who listen to them: its logs, the terminal, and users' callbacks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from habitus.core.errors import InputError, suggest
from habitus.core.paths import Location


@dataclass(frozen=True)
class _Event:
    step: int
    """The run's global step."""
    phase: int
    """The index of the phase, from 0."""


@dataclass(frozen=True)
class EpisodeEvent(_Event):
    task: str
    episode_return: float
    length: int
    success: bool | None
    info: Mapping[str, float] = field(default_factory=dict)
    """What the task's `log_info` asks for."""


@dataclass(frozen=True)
class MetricsEvent(_Event):
    values: Mapping[str, float]
    """By their tags in TensorBoard."""


@dataclass(frozen=True)
class EvaluationEvent(_Event):
    """One policy on one task. On Ray it comes some time after its `step`."""

    task: str
    policy: str
    episodes: tuple[EpisodeEvent | None, ...]
    """None stands for one that failed."""

    @property
    def mean_return(self) -> float | None:
        """None if an episode failed."""
        returns = [episode.episode_return for episode in self.episodes if episode]
        return fmean(returns) if len(returns) == len(self.episodes) else None


@dataclass(frozen=True)
class CheckpointEvent(_Event):
    updates: int


@dataclass(frozen=True)
class PhaseEvent(_Event):
    tasks: tuple[str, ...]


@dataclass(frozen=True)
class Notice:
    """Something that happened to the run, such as the loss of an actor."""

    name: str
    message: str | None
    facts: Mapping[str, Any]


class Listener:
    def on_phase_start(self, event: PhaseEvent) -> None:
        """A phase has begun. A resume in the middle of one does not say so again."""

    def on_episode(self, event: EpisodeEvent) -> None:
        """A training episode has ended."""

    def on_metrics(self, event: MetricsEvent) -> None:
        """Points have been added to the run's curves."""

    def on_evaluation(self, event: EvaluationEvent) -> None:
        """A policy has been evaluated on a task."""

    def on_checkpoint(self, event: CheckpointEvent) -> None:
        """A checkpoint is on the disk."""

    def on_phase_end(self, event: PhaseEvent) -> None:
        """A phase has been consolidated and evaluated, and its policies are saved."""

    def on_notice(self, event: Notice) -> None:
        """It is not passed on to callbacks."""


class Callback(Listener):
    """Watches a run from the process that called `train`, which waits for each of its methods."""

    run_directory: Location
    """It is set before the first event."""
    _ends: str | None = None
    _stops = False

    def __init_subclass__(cls) -> None:
        hooks = [name for name in vars(Listener) if name.startswith("on_") and name != "on_notice"]
        for name in (name for name in vars(cls) if name.startswith("on_") and name not in hooks):
            raise InputError(f"{cls.__name__} has a method {name}, and there is no such event. {suggest(name, hooks)}")

    def end_phase(self) -> None:
        """Ends the present phase once the steps that are under way are in. It is then consolidated and evaluated."""
        self._ends = self._ends or "phase"

    def end_run(self) -> None:
        """Ends the present phase in that way, and starts no other."""
        self._ends = "run"

    def stop(self) -> None:
        """Stops the run after a checkpoint, as `habitus stop` does. The same command resumes it within its phase."""
        self._stops = True

    def state_dict(self) -> dict[str, Any]:
        """What checkpoints are to hold of it, as numbers, text, NumPy arrays, lists, tuples and dicts."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Called when the run goes back to a checkpoint."""

    def _take_requests(self) -> tuple[str | None, bool]:
        requests, self._ends, self._stops = (self._ends, self._stops), None, False
        return requests
