"""Two tasks of instrumental learning, from Miller et al. (2018, 2019)."""

from typing import Any, Literal

import gymnasium
from gymnasium.spaces import Discrete
from pydantic import validate_call

from habitus.core.settings import Count, NonNegative
from habitus.tasks.cognitive.parts import Outcome, one_hot, show, space

PRESS = 0
_LEISURE = 0.1
# The probability of food after pressing, and after resting.
_FOOD = {"training": (0.5, 0.0), "omission": (0.0, 0.5), "degradation": (0.5, 0.5), "extinction": (0.0, 0.0)}


class DriftingBandit(gymnasium.Env):
    """Each of two arms gives 1 with a probability that takes a Gaussian step of deviation `drift` after each trial.

    A step's info has `choice` and `paid`.
    """

    @validate_call
    def __init__(self, trials: Count = 100, drift: NonNegative = 0.15) -> None:
        self._trials, self._drift = trials, drift
        self.observation_space, self.action_space = space(last_action=2, last_reward=1), Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._probabilities, self._left = self.np_random.random(2), self._trials
        return show(last_action=one_hot(None, 2), last_reward=0), {}

    def step(self, action: Any) -> Outcome:
        paid = bool(self.np_random.random() < self._probabilities[action])
        self._probabilities = self.np_random.normal(self._probabilities, self._drift).clip(0, 1)
        self._left -= 1
        observation = show(last_action=one_hot(action, 2), last_reward=paid)
        return observation, float(paid), False, not self._left, {"choice": int(action), "paid": paid}


class Lever(gymnasium.Env):
    """An episode is one choice: to press (0), or to rest (1), which is worth 0.1. Food is worth 1.

    Food comes half the time: in `training` after a press, under `omission` after a rest, and under `degradation`
    after either. In `extinction` it never comes.
    """

    @validate_call
    def __init__(self, schedule: Literal["training", "omission", "degradation", "extinction"] = "training") -> None:
        self._food = _FOOD[schedule]
        self.observation_space, self.action_space = space(lever=1), Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return show(lever=1), {}

    def step(self, action: Any) -> Outcome:
        fed = self.np_random.random() < self._food[action]
        return show(lever=1), float(fed + _LEISURE * (action != PRESS)), True, False, {}
