"""One live environment, kept from disturbing the others in its process."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium
import numpy as np

from habitus.tasks.drift import Drifting
from habitus.tasks.faults import Attempt, Fault, explain
from habitus.tasks.generators import Streams
from habitus.tasks.outcomes import Outcome, read_reset, read_step
from habitus.tasks.wrappers import find_meter

Factory = Callable[[], gymnasium.Env]


class Copy(gymnasium.Wrapper):
    """Gives its environment actions that it may keep or change, and returns plain rewards and flags."""

    _sole: ClassVar["Copy | None"] = None
    """The last copy in this process of a task that allows only one."""

    def __init__(self, make: Factory, streams: Streams | None = None, alone: bool = False) -> None:
        """It draws from its own `streams` of the global generators. One that is `alone` closes the last such copy."""
        if alone and Copy._sole:
            Copy._sole.close()
        self._streams, self._private = streams, streams or contextlib.nullcontext()
        with self._private:
            super().__init__(make())
        if alone:
            Copy._sole = self
        self._meter = find_meter(self.env)
        self.drifting = self.env if isinstance(self.env, Drifting) else None
        self.reported = 0.0
        """The last step's reward as it counts in the return, beneath any wrappers that condition it for learning."""
        self.closed = False
        self.close_fault: Fault | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        with self._private:
            if self._streams and seed is not None:
                self._streams.reseed(seed)
            returned = self.env.reset(seed=seed)
        if self._meter:
            self._meter.take()  # A wrapper may take steps of its own in a reset.
        return read_reset(returned)

    def step(self, action: Any) -> Outcome:
        with self._private:
            outcome = read_step(self.env.step(action.copy() if isinstance(action, np.ndarray) else action))
        self.reported = outcome[1]
        if self._meter:
            self.reported = self.drifting.shifted(self._meter.take()) if self.drifting else self._meter.take()
        return outcome

    def close(self) -> None:
        """Never raises: by now the environment has given all that was wanted of it."""
        if not self.closed:
            self.closed = True
            with Attempt() as attempt, self._private:
                self.env.close()
            self.close_fault = None if attempt.error is None else explain(attempt.error)
