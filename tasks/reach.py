"""A point that is rewarded for being near a target, which it is not shown."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from habitus.core.errors import InputError
from habitus.tasks.sketches import plotted

_SPEED = 0.1


class Reach(gymnasium.Env):
    """It starts anywhere in a square from -1 to 1, sees its position, and sets its velocity.

    A step's reward is a Gaussian of the distance to `target`, with a peak of 1 and a deviation of `radius`.
    """

    def __init__(self, target: Sequence[float] = (0.0, 0.0), radius: float = 0.2) -> None:
        self.observation_space, self.action_space = Box(-1, 1, (2,)), Box(-1, 1, (2,))
        self._target, self._radius = np.array(target, np.float32), radius
        if self._target not in self.observation_space or not radius > 0:
            raise InputError("target should be two numbers from -1 to 1, and radius above 0.")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self._position, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._position = (self._position + _SPEED * np.clip(action, -1, 1)).clip(-1, 1).astype(np.float32)
        reward = np.exp(-0.5 * np.square((self._position - self._target) / self._radius).sum())
        return self._position, float(reward), False, False, {}

    def scene(self) -> np.ndarray:
        return plotted({"G": self._target, "@": self._position})
