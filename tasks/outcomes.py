"""Reads what an environment returns, whether it comes as numbers, lists, arrays or tensors."""

import copy
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from habitus.core.spaces import as_array
from habitus.tasks.faults import Attempt

Outcome = tuple[Any, float, bool, bool, Any]
"""The observation, reward, terminated, truncated and info of one step."""
LARGEST_REWARD = float(np.finfo(np.float32).max)
SUCCESS_KEYS = ("success", "is_success")
_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "last": operator.itemgetter(-1),
    "sum": sum,
    "mean": lambda seen: sum(seen) / len(seen),
    "min": min,
    "max": max,
}


def read_reset(returned: Any) -> tuple[Any, Any]:
    if not (isinstance(returned, tuple | list) and len(returned) == 2 and isinstance(returned[1], Mapping | None)):
        raise ValueError("reset should return an observation and an info dict")
    return returned[0], returned[1] or {}


def read_step(returned: Any) -> Outcome:
    if not (isinstance(returned, (tuple, list)) and len(returned) == 5):
        raise ValueError("step should return an observation, a reward, terminated, truncated and an info dict")
    observation, reward, terminated, truncated, info = returned
    if type(info) is not dict and not isinstance(info, Mapping):
        raise ValueError(f"step's info is {info!r:.40}, but should be a dict")
    if type(reward) is float and terminated is False and truncated is False:  # As on nearly every step.
        return observation, reward, False, False, info
    return observation, read_reward(reward), _flag(terminated, "terminated"), _flag(truncated, "truncated"), info


def read_reward(reward: Any) -> float:
    if (number := _number(reward)) is None:
        raise ValueError(f"the reward is {reward!r:.40}, but should be one number")
    return number


def read_success(info: Mapping[str, Any], so_far: bool | None, rule: str) -> bool | None:
    """That of an episode, after one more step. An environment may use the usual keys for something else."""
    for key in SUCCESS_KEYS:
        if key in info and (number := _number(info[key])) is not None:
            return number >= 1 or bool(so_far and success_lasts(key, rule))
    return so_far


def success_lasts(key: str, rule: str) -> bool:
    """Meta-World's `success` counts at any step, and Gymnasium-Robotics' `is_success` at the last."""
    return rule == "any" or (rule == "auto" and key == "success")


class Tally:
    """What one episode's steps have said under the chosen keys of their `info`."""

    def __init__(self, rules: Mapping[str, str] | None = None) -> None:
        self._rules, self._seen = rules or {}, dict[str, list[float]]()

    def add(self, info: Mapping[str, Any]) -> None:
        for key in self._rules:
            value: Any = info
            for part in [key] if key in info else key.split("."):
                value = value.get(part) if isinstance(value, Mapping) else None
            if value is not None and (number := _number(value)) is not None:
                self._seen.setdefault(key, []).append(number)

    def values(self) -> dict[str, float]:
        return {key: _SUMMARIES[self._rules[key]](seen) for key, seen in self._seen.items()}


def snapshot(value: Any) -> Any:
    """A copy that the environment cannot change. What cannot be copied, such as a handle, is kept as it is."""
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    with Attempt():
        return copy.deepcopy(value.detach() if hasattr(value, "detach") else value)
    return value


def _flag(value: Any, name: str) -> bool:
    if value is False or value is None:
        return False
    if (number := _number(value)) is None or math.isnan(number):
        raise ValueError(f"{name} is {value!r:.40}, but should be true or false")
    return bool(number)


def _number(value: Any) -> float | None:
    if isinstance(value, (float, int, np.floating, np.integer, np.bool_)):
        return float(value)
    with Attempt():
        item = as_array(value).item()
        return None if isinstance(item, str | bytes) else float(item)
    return None
