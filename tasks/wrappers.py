"""Applies a task's wrappers, and keeps those that only condition it for learning out of what is reported."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium import wrappers as stock

from habitus.core.errors import InputError
from habitus.tasks.config import WrapperConfig
from habitus.tasks.outcomes import read_reward

_CONDITIONERS = (stock.NormalizeReward, stock.ClipReward)
_REARRANGERS = (stock.FlattenObservation, stock.ReshapeObservation, stock.TimeAwareObservation)
_SETTING = "_habitus_part_of_task"
"""The attribute in which each wrapper that the config names holds its `part_of_task`."""


class Meter:
    """Stands in for the `step` of one layer of an environment, and sums the rewards that leave it."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        self._step, self._total = step, 0.0

    def __call__(self, action: Any) -> Any:
        outcome = self._step(action)
        self._total += read_reward(outcome[1])
        return outcome

    def take(self) -> float:
        total, self._total = self._total, 0.0
        return total


class WithOptions(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, options: dict[str, Any]) -> None:
        super().__init__(env)
        self._options = options

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options=copy.deepcopy(self._options))


def wrap(env: gymnasium.Env, wrappers: Sequence[tuple[WrapperConfig, Callable[..., Any]]]) -> gymnasium.Env:
    for config, wrapper in wrappers:
        inner, env = env, wrapper(env, **copy.deepcopy(config.kwargs))
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"the wrapper {config.id} gives {env!r:.40}, which is no gymnasium.Env.")
        added = layers(env)[len(layers(inner)) :]
        if config.part_of_task is False and not added:
            raise InputError(f"{config.id} adds no gymnasium.Wrapper, so its part_of_task cannot be false.")
        for layer in added:
            setattr(layer, _SETTING, config.part_of_task)
    if unreported := _unreported(env):
        unreported[0].env.step = Meter(unreported[0].env.step)  # type: ignore[method-assign]
    for layer in _normalisers(env):
        if _setting(layer) is not None:
            layer.update_running_mean = False  # With a mean of 0 and a variance of 1, it changes nothing.
    return env


def layers(env: gymnasium.Env) -> list[gymnasium.Wrapper]:
    """Its wrappers, innermost first."""
    return [*layers(env.env), env] if isinstance(env, gymnasium.Wrapper) else []


def find_meter(env: gymnasium.Env) -> Meter | None:
    """What measures the reported reward, if that is not the one that `env` returns."""
    return next((layer.env.step for layer in layers(env) if isinstance(layer.env.step, Meter)), None)


def replaces_normaliser(env: gymnasium.Env) -> bool:
    """Whether a `NormalizeObservation` of the config is turned off, and counts on habitus's own normaliser."""
    return any(_setting(layer) is not None for layer in _normalisers(env))


def review(env: gymnasium.Env) -> tuple[list[str], list[str]]:
    """What the user has to know of an environment's wrappers, and the reasons not to train on it."""
    notes, objections, unreported = [], [], _unreported(env)
    if left_out := [layer for layer in unreported if _may_change_rewards(layer) or _setting(layer) is False]:
        notes.append(
            f"reported returns are measured beneath {_names(left_out)}, and the agent learns from the wrapped rewards. "
            "To report those, give the wrapper part_of_task: true."
        )
    counted = [layer for layer in layers(env) if layer not in unreported and _setting(layer) == "auto"]
    if counted := [layer for layer in counted if _may_change_rewards(layer)]:
        notes.append(
            f"reported returns include any change that {_names(counted)} makes to rewards. Give the wrapper "
            "part_of_task: false to measure them beneath it, or true to keep them so."
        )
    for layer in _normalisers(env):
        if _setting(layer) is not None:
            _check_unused(layer, env)
            notes.append(
                f"{_names([layer])} is turned off, since its statistics would start blank in each copy and in "
                "evaluation. habitus normalises observations itself."
            )
        elif layer.update_running_mean:
            objections.append(
                f"it has {_names([layer])} built in, whose statistics start blank in each copy and in evaluation. "
                "Take that out of the environment: habitus normalises observations itself."
            )
    return notes, objections


def _setting(layer: gymnasium.Wrapper) -> Any:
    """None for a wrapper that came with the environment."""
    return vars(layer).get(_SETTING)


def _unreported(env: gymnasium.Env) -> list[gymnasium.Wrapper]:
    """The outer wrappers, beneath which the return is measured."""
    chain = layers(env)
    first = max((at + 1 for at, layer in enumerate(chain) if _setting(layer) is True), default=0)
    for at, layer in enumerate(chain):
        if at < first and _setting(layer) is False:
            raise InputError(
                f"{_names([chain[first - 1]])} is part of the task, but wraps {_names([layer])}, which is not. "
                "List the wrappers that are part of the task first."
            )
        recorded = any(isinstance(inner, stock.RecordEpisodeStatistics) for inner in chain[:at])
        if at >= first and (recorded or _setting(layer) is False or isinstance(layer, _CONDITIONERS)):
            return chain[at:]
    return []


def _normalisers(env: gymnasium.Env) -> list[stock.NormalizeObservation]:
    return [
        layer for layer in layers(env) if isinstance(layer, stock.NormalizeObservation) and _setting(layer) is not True
    ]


def _check_unused(normaliser: gymnasium.Wrapper, env: gymnasium.Env) -> None:
    chain = layers(env)
    for layer in chain[chain.index(normaliser) + 1 :]:
        transforms = isinstance(layer, gymnasium.ObservationWrapper) and not isinstance(layer, _REARRANGERS)
        if transforms or _overrides(layer, "reset"):
            raise InputError(
                f"{_names([layer])} may count on the output of {_names([normaliser])}, whose statistics would start "
                "blank in each copy and in evaluation. Remove the latter: habitus normalises observations itself."
            )


def _may_change_rewards(layer: gymnasium.Wrapper) -> bool:
    return isinstance(layer, (gymnasium.RewardWrapper, *_CONDITIONERS)) or _overrides(layer, "step")


def _overrides(layer: gymnasium.Wrapper, method: str) -> bool:
    """Whether that method is not one of Gymnasium's own, or of this module's."""
    return not getattr(type(layer), method).__module__.startswith(("gymnasium.", __name__))


def _names(chain: Sequence[gymnasium.Wrapper]) -> str:
    return " and ".join(type(layer).__name__ for layer in chain)
