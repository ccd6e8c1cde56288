"""Tries an environment before a run starts, to refuse one that cannot step and to find out how it must be kept."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cloudpickle
import numpy as np

from habitus.core.errors import InputError
from habitus.core.spaces import FORBIDDEN, Arrays
from habitus.core.task_spec import TaskSpec
from habitus.tasks.copies import Copy, Factory
from habitus.tasks.faults import Attempt, Fault, explain
from habitus.tasks.generators import WatchedStreams
from habitus.tasks.masks import read_mask

_FIRST_STEP_TRIES = 3
_STEPS, _FEWEST_STEPS, _SECONDS = 16, 4, 1.0
"""The length of a trace. That of a slow environment is shorter."""
_BUILD_SECONDS = 120
_REMEDIES = {"OpenGL": " Set MUJOCO_GL=egl or MUJOCO_GL=osmesa.", "Qt": " Install Qt 5, which Debian calls libqt5gui5."}

_Trace = list[object]


@dataclass(frozen=True)
class Habits:
    generators: frozenset[str] = frozenset()
    """The global generators that it uses. Each copy then has streams of its own."""
    alone: Literal["process", "machine"] | None = None
    """Where only one copy of it can be live."""
    remembers: bool = False
    """Whether an episode depends on its copy as well as on its seed. Evaluation then plays on new copies."""


class Checkup:
    """The start-up check of one task. It holds one copy, which `close` closes."""

    def __init__(self, make: Factory) -> None:
        self._make, self._used = make, set[str]()
        self.copy = self._build(make)
        self._remembers = bool(self._used)  # What it draws while it is built differs between copies.
        self._alone: Literal["process", "machine"] | None = None
        self._length = _STEPS
        self.notes: list[str] = []
        self.objections: list[str] = []
        """Reasons not to train on it."""

    @property
    def habits(self) -> Habits:
        return Habits(frozenset(self._used), self._alone, self._remembers)

    def close(self) -> None:
        self.copy.close()
        note = f"its close() fails, which the run will pass over ({self.copy.close_fault})."
        if self.copy.close_fault and note not in self.notes:
            self.notes.append(note)

    def step_once(self, spec: TaskSpec) -> None:
        """Raises `InputError` unless it resets and steps. A fault that passes is left for the run to contain."""
        for number in range(_FIRST_STEP_TRIES):
            with Attempt() as attempt:
                row = _reset(spec, self.copy, None if number else 0)
            if attempt.error is not None:
                raise refusal("it does not start", attempt.error, self.copy, "reset")
            with Attempt() as attempt:
                _step(spec, self.copy, number, row)
                return
        raise refusal("it does not step", attempt.error, self.copy, "step")

    def compare_copies(self, spec: TaskSpec, neighbours: Sequence[Factory], culprit: Callable[[], str]) -> None:
        """Plays the same episodes on a new copy, on a used one, and beside other copies and `neighbours`.

        `culprit` names what keeps state between episodes, if something does.
        """
        self._renew()
        new = self._trace(spec, timed=True)
        reusable = self._trace(spec) == new
        if not reusable:
            self._renew()
        if not reusable and self._trace(spec) != new:
            self._remembers = False
            self.notes.append(
                "the same seed and actions do not give it the same episode, so no result on it can be repeated, and "
                "habitus cannot tell whether its copies disturb each other. "
                "Draw from self.np_random, after super().reset(seed=seed)."
            )
            if spec.levels:
                self.objections.append("it has levels, but a seed does not fix its episode. Remove levels.")
            self._beside_others(spec, neighbours)
            return
        if not reusable:
            self._remembers = True
            self._renew()
        for _ in range(2):  # A fault that passes would spoil only one of the two.
            if self._beside_others(spec, neighbours) == new or self._alone:
                break
            self._renew()
        else:
            self._alone = "process"
        if spec.levels > 1 and all(self._trace(spec, seed) == new for seed in range(1, min(spec.levels, 4))):
            self.notes.append("its first levels all begin alike. If reset ignores its seed, levels has no effect.")
        if not reusable:
            self.close()
            self.notes.append(
                f"{culprit()} keeps state from one episode to the next, so a used copy and a new one differ under the "
                "same seed and actions. Each copy in training has its own state, and evaluation starts from none."
            )

    def keeps_state(self, spec: TaskSpec) -> bool:
        return self._trace(spec, timed=True) != self._trace(spec)

    def _build(self, make: Factory) -> Copy:
        return Copy(make, WatchedStreams(0, self._used))

    def _renew(self) -> None:
        self.close()
        with Attempt() as attempt:
            self.copy = self._build(self._make)
        if attempt.error is not None:
            raise InputError(
                f"it cannot be built again after close() ({explain(attempt.error)}). A run needs several copies, "
                "one after another at the least, so let close() free what the next one needs."
            )

    def _trace(
        self, spec: TaskSpec, seed: int = 0, timed: bool = False, between: Callable[[int], None] | None = None
    ) -> _Trace:
        """What the copy shows and gives for fixed actions, up to any fault. `between` runs before each step."""
        trace, over, began = _Trace(), False, time.monotonic()
        with Attempt():
            trace.append(_bytes(row := _reset(spec, self.copy, seed)))
            for number in range(self._length):
                if timed and number >= _FEWEST_STEPS and time.monotonic() - began > _SECONDS:
                    self._length = number
                    break
                if over:
                    trace.append(_bytes(row := _reset(spec, self.copy)))
                if between:
                    between(number)
                row, over = _step(spec, self.copy, number, row)
                trace.append((_bytes(row), repr(self.copy.reported), over))
        return trace

    def _beside_others(self, spec: TaskSpec, neighbours: Sequence[Factory]) -> _Trace:
        """The copy's trace while others are built, played out of step with it, and closed."""
        others: list[Copy] = []
        failed: list[Factory] = []
        row: Arrays = {}

        def disturb(number: int) -> None:
            nonlocal row
            for make in [self._make, *neighbours] if number == 0 else ():
                with Attempt() as attempt:
                    others.append(self._build(make))
                    others[-1].reset(seed=0)
                    others[-1].reset()
                if attempt.error is not None:
                    failed.append(make)
            for other in others[:1] if number < self._length - 1 else ():
                with Attempt() as attempt:
                    row, over = _step(spec, other, _STEPS + number, row or _reset(spec, other))
                if attempt.error is not None or over:
                    with Attempt():
                        row = _reset(spec, other)
            for other in others if number == self._length - 1 else ():
                other.close()

        try:
            trace = self._trace(spec, between=disturb)
        finally:
            for other in others:
                other.close()
        if failed:
            self._renew()
            self.copy.reset(seed=0)
            self._alone = "process" if _starts_in_another_process(self._make) else "machine"
        return trace


def refusal(what: str, error: BaseException | None, env: object = None, method: str = "step") -> InputError:
    assert error is not None
    if isinstance(error, InputError):
        return error
    fault = explain(error, env, method)
    return InputError(f"{what} ({fault}).{remedy(fault)}")


def remedy(fault: Fault) -> str:
    return next((remedy for word, remedy in _REMEDIES.items() if word in fault.what), "")


def _action(spec: TaskSpec, number: int, row: Arrays) -> Any:
    """One of a fixed sequence of actions, as far as the mask in `row` allows."""
    rng, action = np.random.default_rng(number), spec.action
    chosen = np.zeros(action.width, np.float32)
    chosen[: action.numbers] = rng.uniform(-1, 1, action.numbers)
    for factor in action.factors:
        chosen[rng.choice([place for place in factor if FORBIDDEN not in row or not row[FORBIDDEN][place]])] = 1
    return action.unpack(np.asarray(chosen.argmax()) if action.choices else chosen)


def _reset(spec: TaskSpec, copy: Copy, seed: int | None = None) -> Arrays:
    observation, info = copy.reset(seed=seed)
    return spec.pack(observation, mask=read_mask(spec, copy, observation, info, first=True))


def _step(spec: TaskSpec, copy: Copy, number: int, row: Arrays) -> tuple[Arrays, bool]:
    """The next row, and whether the episode is over."""
    observation, reward, terminated, truncated, info = copy.step(_action(spec, number, row))
    if not np.isfinite(reward):
        raise ValueError(f"the reward is {reward}")
    if terminated or truncated:
        return {} if observation is None and terminated else spec.pack(observation), True
    return spec.pack(observation, mask=read_mask(spec, copy, observation, info)), False


def _bytes(row: Arrays) -> list[bytes]:
    return [column.tobytes() for column in row.values()]


def _starts_in_another_process(make: Factory) -> bool:
    """A lock, port or device that the live copy holds keeps other processes out too."""
    script = "import pickle, sys; env = pickle.load(sys.stdin.buffer)(); env.reset(seed=0); env.close()"
    with Attempt() as attempt:
        subprocess.run(
            [sys.executable, "-c", script],
            input=cloudpickle.dumps(make),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            timeout=_BUILD_SECONDS,
            check=True,
        )
    return attempt.error is None
