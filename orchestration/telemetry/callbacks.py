"""Passes a run's events on to its users' callbacks, and takes their requests and their failures."""

import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

from habitus.core import codec
from habitus.core.errors import RunError, StoppedError
from habitus.core.events import (
    Callback,
    CheckpointEvent,
    EpisodeEvent,
    EvaluationEvent,
    Listener,
    MetricsEvent,
    PhaseEvent,
)
from habitus.core.paths import Location

_PATIENCE_SECONDS = 20.0


class Callbacks(Listener):
    """Once one has raised an exception, none hears of another event."""

    def __init__(self, callbacks: Sequence[Callback], directory: Location, tell: Callable[[str], None]) -> None:
        self._callbacks: dict[str, Callback] = {}
        counts: Counter[str] = Counter()
        for callback in callbacks:
            callback.run_directory = directory
            callback._take_requests()  # An earlier run may have ended before it heard one.
            counts[name := type(callback).__name__] += 1
            self._callbacks[name + f" {counts[name]}" * (counts[name] > 1)] = callback
        self.ends: str | None = None
        """What has been asked to end: the `phase`, or the `run`."""
        self.failure: RunError | None = None
        self._stops = self._heard = False
        self._tell, self._seconds, self._over = tell, 0.0, threading.Event()
        self._calling: tuple[str, float] | None = None
        self._states: dict[str, bytes] = {}
        self._first = self.state_dict()

    def __enter__(self) -> Self:
        if self._callbacks:
            threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        """A callback's failure is why the run has stopped, or has to be known although it has finished."""
        self._over.set()
        if self.failure and (error is None or isinstance(error, StoppedError)):
            raise self.failure

    def on_phase_start(self, event: PhaseEvent) -> None:
        self._pass_on("on_phase_start", event)

    def on_episode(self, event: EpisodeEvent) -> None:
        self._pass_on("on_episode", event)

    def on_metrics(self, event: MetricsEvent) -> None:
        self._pass_on("on_metrics", event)

    def on_evaluation(self, event: EvaluationEvent) -> None:
        self._pass_on("on_evaluation", event)

    def on_checkpoint(self, event: CheckpointEvent) -> None:
        self._pass_on("on_checkpoint", event)

    def on_phase_end(self, event: PhaseEvent) -> None:
        self._pass_on("on_phase_end", event)

    @property
    def stopping(self) -> bool:
        return self._stops or bool(self.failure)

    def take_seconds(self) -> float:
        """How long the run has waited for them since the last call."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def state_dict(self) -> dict[str, Any]:
        """One that cannot give its state keeps the last that it gave."""

        def save(name: str, callback: Callback) -> None:
            self._states[name] = codec.encode(callback.state_dict())

        self._each("state_dict", save)
        return {"states": dict(self._states), "ends": self.ends}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Without one, they go back to how they were given, if they have heard of anything since."""
        states = (self._first["states"] if self._heard else {}) | state.get("states", {})
        self._states, self.ends = self._states | states, state.get("ends")

        def load(name: str, callback: Callback) -> None:
            if name in states:
                callback.load_state_dict(codec.decode(states[name]))

        self._each("load_state_dict", load)
        if self.failure:
            raise self.failure

    def _pass_on(self, hook: str, event: object) -> None:
        self._heard = True
        self._each(hook, lambda _, callback: self.failure or getattr(callback, hook)(event))

    def _each(self, method: str, call: Callable[[str, Callback], object]) -> None:
        for name, callback in self._callbacks.items():
            self._calling = f"{name}.{method}", (began := time.monotonic())
            try:
                call(name, callback)
            except (Exception, SystemExit) as error:
                if not self.failure:
                    self.failure = RunError(
                        f"the callback {name}.{method} raised an exception. The same command resumes the run from its "
                        f"last checkpoint.\n{traceback.format_exc()}"
                    )
                    self.failure.__cause__ = error
            finally:
                self._calling, self._seconds = None, self._seconds + time.monotonic() - began
            ends, stops = callback._take_requests()
            self.ends, self._stops = "run" if self.ends == "run" else ends or self.ends, self._stops or stops

    def _watch(self) -> None:
        told = None
        while not self._over.wait(_PATIENCE_SECONDS / 10):
            if (calling := self._calling) and calling != told and time.monotonic() - calling[1] > _PATIENCE_SECONDS:
                told = calling
                self._tell(f"The run has waited {_PATIENCE_SECONDS:.0f} s for the callback {calling[0]}.")
