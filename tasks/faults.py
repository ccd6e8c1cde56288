"""Catches whatever an environment raises, and says what it was and where in the user's code."""

import sys
import traceback
from collections import Counter
from dataclasses import dataclass
from types import TracebackType
from typing import Self

import gymnasium

from habitus.core.errors import RunError

_PLUMBING = {"habitus", "numpy", "torch", "pydantic", *sys.stdlib_module_names}


class Attempt:
    """Ends its block at any exception, even `SystemExit`, and keeps it. Only the user's interrupt passes."""

    error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        self.error = error
        return not isinstance(error, KeyboardInterrupt)


@dataclass(frozen=True)
class Fault:
    what: str
    place: str
    """A file and line, or nothing if no code of the user's had a part in it."""

    def __str__(self) -> str:
        return f"{self.what}, at {self.place}" if self.place else self.what


class Failures:
    """When `patience` episodes of a task fail in a row, the task is broken and the run ends."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._streaks: Counter[str] = Counter()
        self._messages: list[str] = []

    def add(self, task: str, fault: Fault, error: BaseException) -> None:
        self._messages.append(f"{task}: {fault}")
        self._streaks[task] += 1
        if (count := self._streaks[task]) >= self._patience:
            what = f"{count} episodes in a row failed" if count > 1 else "an episode failed"
            raise RunError(f"{what}{f' at {fault.place},' * bool(fault.place)} on {task}: {fault.what}") from error

    def forgive(self, task: str) -> None:
        self._streaks[task] = 0

    def take(self) -> tuple[str, ...]:
        messages, self._messages = tuple(self._messages), []
        return messages


def explain(error: BaseException, env: object = None, method: str = "step") -> Fault:
    """An error about what `env` returned has no line in the user's code, and is placed at `method`."""
    text = "its message cannot be printed"
    with Attempt():
        text = str(error).encode(errors="backslashreplace").decode()
    return Fault(type(error).__name__ + (f": {text}" if text else ""), _raised_at(error) or _defined_at(env, method))


def _raised_at(error: BaseException) -> str:
    """The innermost line of the user's own files, or else of an installed environment."""
    # Gymnasium raises a constructor's TypeError again, from a line of its own.
    traces = [exception.__traceback__ for exception in (error, error.__cause__) if exception is not None]
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for trace in traces
        for frame, line in traceback.walk_tb(trace)
        if not _is_plumbing(frame.f_globals.get("__name__", ""))
    ]
    return ([place for place in places if "site-packages" not in place] or places or [""])[-1]


def _defined_at(env: object, method: str) -> str:
    function = (
        getattr(type(env.unwrapped), method) if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv) else None
    )
    if function is None or not hasattr(function, "__code__") or _is_plumbing(function.__module__):
        return ""
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"


def _is_plumbing(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "gymnasium":
        return not module.startswith("gymnasium.envs.") or module == "gymnasium.envs.registration"
    return package in _PLUMBING
