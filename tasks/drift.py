"""Tasks that change while they are learned, in the taxonomy of Khetarpal et al. (2022)."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

import gymnasium
import numpy as np
from pydantic import Field, field_validator, model_validator

from habitus.core.errors import InputError, suggest
from habitus.core.messages import Behaviour
from habitus.core.settings import Count, Natural, Positive, Settings
from habitus.core.spaces import VECTOR, Arrays
from habitus.core.task_spec import TaskSpec
from habitus.tasks.dmc import ControlSuiteEnv
from habitus.tasks.outcomes import read_step

Values = Mapping[str, float]
"""By what drifts."""

_ATTRIBUTE = "attribute."
_ANY, _POSITIVE, _SHARE = (-math.inf, math.inf), (0, math.inf), (0, 1)
# The range of each, and what a task must have for it.
_KINDS = {
    "reward_scale": (_ANY, None),
    "reward_shift": (_ANY, None),
    "mass": ((1e-6, math.inf), "a MuJoCo model"),
    "friction": (_POSITIVE, "a MuJoCo model"),
    "gravity": (_ANY, "a MuJoCo model"),
    "action_gain": (_ANY, "continuous actions"),
    "observation_noise": (_POSITIVE, "numbers to observe"),
    "observation_shift": (_ANY, "numbers to observe"),
    "observation_share": (_SHARE, "numbers to observe"),
    "joint_range": ((1e-6, math.inf), "a MuJoCo model"),
    "state_limit": (_POSITIVE, "numbers to observe"),
    "action_range": (_SHARE, "continuous actions"),
    "action_share": (_SHARE, None),
}
_MODEL_ARRAYS = {
    "mass": ("body_mass", "body_inertia"),
    "friction": ("geom_friction", "pair_friction"),
    "joint_range": ("jnt_range",),
}


class DriftConfig(Settings):
    of: str
    """The quantity that changes: a name from [the list](tasks.md#drift), or `attribute.NAME` of the environment."""
    at: dict[Natural, float] = Field(min_length=1)
    """A mapping from readings of the clock to the value that holds from each on. The first holds from the start."""
    lipschitz: Positive | None = None
    """If given, each change is a ramp, which begins at its reading and moves this much for each tick of the clock."""
    period: Count | None = None
    """The number of ticks after which the clock starts again from 0."""
    driver: Literal["passive", "active", "hybrid"] = "passive"
    """What drives the clock. passive: the run's global step. active: the agent's `behaviour` on this task so far.
    hybrid: their mean."""
    behaviour: Literal["effort", "reward"] = "effort"
    """What an active clock counts. effort: a step ticks by its mean squared action, or by 1 for any discrete
    action but the first. reward: by its reward, within 0 and 1."""
    pins: tuple[float, ...] = ()
    """The values at which the task is also evaluated, each as `TASK/OF=VALUE`."""

    @field_validator("of")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.lower().startswith(_ATTRIBUTE) and name[len(_ATTRIBUTE) :].isidentifier():
            return _ATTRIBUTE + name[len(_ATTRIBUTE) :]
        if name.lower() not in _KINDS:
            raise ValueError(f"{name} cannot drift. {suggest(name.lower(), [*_KINDS, _ATTRIBUTE + 'NAME'])}")
        return name.lower()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = _KINDS.get(self.of, (_ANY,))[0]
        if not all(low <= value <= high for value in (*self.at.values(), *self.pins)):
            raise ValueError(f"the values of {self.of} should be from {low:g} to {high:g}")
        ticks, values = self._knots
        if (np.diff(ticks) < -1e-6).any():
            raise ValueError("at that lipschitz, one change would not be over when the next begins")
        if self.period and (max(self.at) >= self.period or ticks[-1] > self.period + 1e-6):
            raise ValueError("every change should be over within the period")
        if self.period and self.lipschitz and values[0] != values[-1]:
            raise ValueError("with a period and a lipschitz, the last value should be the first")
        return self

    def value(self, step: int, behaviour: Behaviour) -> float:
        active = getattr(behaviour, self.behaviour)
        clock = {"passive": step, "active": active, "hybrid": (step + active) / 2}[self.driver]
        clock, (ticks, values) = clock % self.period if self.period else clock, self._knots
        if self.lipschitz:
            return float(np.interp(clock, ticks, values))
        return values[max(0, int(np.searchsorted(ticks, clock, side="right")) - 1)]

    @cached_property
    def _knots(self) -> tuple[Sequence[float], Sequence[float]]:
        points = sorted(self.at.items())
        knots: list[tuple[float, float]] = [points[0]]
        for (_, before), (tick, value) in pairwise(points):
            ramp = [(tick, before), (tick + abs(value - before) / self.lipschitz, value)] if self.lipschitz else None
            knots += ramp or [(tick, value)]
        return [tick for tick, _ in knots], [value for _, value in knots]


def drift_values(drifts: Sequence[DriftConfig], step: int, behaviour: Behaviour) -> dict[str, float]:
    return {drift.of: drift.value(step, behaviour) for drift in drifts}


def effort(spec: TaskSpec, action: np.ndarray) -> float:
    if spec.action.choices:
        return float(action != 0)
    return float(np.append(np.square(action[: len(spec.action.low)]), spec.action.picks(action[None]) != 0).mean())


class Drifting(gymnasium.Wrapper):
    """Holds an environment at the values that it is told. It changes actions and rows as policies have them."""

    def __init__(self, env: gymnasium.Env, spec: TaskSpec, names: Sequence[str]) -> None:
        super().__init__(env)
        self._task, self._values, self._rng = spec, dict[str, float](), np.random.default_rng()
        base = env.unwrapped
        self._model: Any = base.model if isinstance(base, ControlSuiteEnv) else getattr(base, "model", None)
        has = {
            "a MuJoCo model": hasattr(self._model, "body_mass"),
            "continuous actions": bool(spec.action.low),
            "numbers to observe": bool(spec.observation.vectors),
            None: True,
        }
        for name in names:
            if name not in _KINDS and not env.has_wrapper_attr(name.removeprefix(_ATTRIBUTE)):
                raise InputError(f"{name} cannot drift, since the environment has no such attribute.")
            if name in _KINDS and not has[_KINDS[name][1]]:
                raise InputError(f"{name} cannot drift, since that needs {_KINDS[name][1]}.")
        self._originals = {name: [array.copy() for array in self._arrays(name)] for name in names}

    def hold(self, values: Values) -> None:
        changed = {name: value for name, value in values.items() if value != self._values.get(name)}
        self._values = dict(values)
        for name, value in changed.items():
            if name not in _KINDS:
                self.env.set_wrapper_attr(name.removeprefix(_ATTRIBUTE), value)
            for array, original in zip(self._arrays(name), self._originals[name], strict=True):
                array[...] = original * value
        if "mass" in changed:
            import mujoco

            mujoco.mj_setConst(self._model, mujoco.MjData(self._model))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        returned = self.env.reset(seed=seed, options=options)
        for name in self._values.keys() - _KINDS.keys():  # A reset may have put the attribute back.
            self.env.set_wrapper_attr(name.removeprefix(_ATTRIBUTE), self._values[name])
        return returned

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = read_step(self.env.step(action))
        return observation, self.shifted(reward), terminated, truncated, info

    def shifted(self, reward: float) -> float:
        return reward * self._values.get("reward_scale", 1) + self._values.get("reward_shift", 0)

    def restrict(self, action: np.ndarray) -> np.ndarray:
        spec, values = self._task.action, self._values
        share, most = values.get("action_share", 1), values.get("action_range", 1)
        if spec.choices:
            return action * (action < _first(share, spec.choices))
        limited: np.ndarray = (action * values.get("action_gain", 1)).clip(-most, most)
        limited[_first(share, len(spec.low)) :] = 0
        for factor in spec.factors:
            usable = factor[: _first(share, len(factor))]
            limited[usable] = action[usable]  # Where none is left, `unpack` takes the first option.
        return limited

    def escaped(self, row: Arrays) -> bool:
        """Whether an undistorted row lies outside the state space."""
        return "state_limit" in self._values and bool(np.abs(row[VECTOR]).max() > self._values["state_limit"])

    def distort(self, row: Arrays) -> None:
        if VECTOR in row:
            numbers, values = row[VECTOR][: self._task.observation.vector_width], self._values
            if noise := values.get("observation_noise"):
                numbers += self._rng.normal(0, noise, len(numbers))
            numbers += values.get("observation_shift", 0)
            numbers[_first(values.get("observation_share", 1), len(numbers)) :] = 0

    def _arrays(self, name: str) -> list[np.ndarray]:
        if name == "gravity":
            return [self._model.opt.gravity]
        return [getattr(self._model, array) for array in _MODEL_ARRAYS.get(name, ())]


def _first(share: float, count: int) -> int:
    return math.ceil(share * count - 1e-9)
