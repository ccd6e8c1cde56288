"""A pole of any length on a cart, which starts hanging down, with the reward of Chua et al. (2018)."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from habitus.core.errors import InputError
from habitus.tasks.sketches import plotted

_CART, _POLE, _GRAVITY, _FORCE, _FRICTION = 0.5, 0.5, 9.81, 10.0, 0.1
_SECONDS, _SUBSTEPS, _TRACK = 0.05, 5, 3.0


class SwingUp(gymnasium.Env):
    """It sees the cart's place and speed, the sine and cosine of the pole's angle from upright, and that angle's rate.

    A step pays exp(-d²), where d is the distance, in lengths of the pole, from its tip to the top above the origin.
    The cart stops at each end of its track.
    """

    def __init__(self, length: float = 0.6) -> None:
        if not length > 0:
            raise InputError("length should be above 0.")
        self.observation_space, self.action_space, self.length = Box(-np.inf, np.inf, (5,)), Box(-1, 1, (1,)), length

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.np_random.normal([0, 0, math.pi, 0], 0.1).tolist()
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        (place, speed, angle, rate), half, tick = self.state, self.length / 2, _SECONDS / _SUBSTEPS
        force = _FORCE * float(np.clip(action, -1, 1)[0])
        for _ in range(_SUBSTEPS):
            sine, cosine = math.sin(angle), math.cos(angle)
            push = (force - _FRICTION * speed + _POLE * half * rate**2 * sine) / (_CART + _POLE)
            turn = (_GRAVITY * sine - cosine * push) / (half * (4 / 3 - _POLE * cosine**2 / (_CART + _POLE)))
            speed, rate = speed + tick * (push - _POLE * half * turn * cosine / (_CART + _POLE)), rate + tick * turn
            place, angle = place + tick * speed, angle + tick * rate
            if abs(place) > _TRACK:
                place, speed = math.copysign(_TRACK, place), 0.0
        self.state = [place, speed, angle, rate]
        reward = math.exp(-((place / self.length + math.sin(angle)) ** 2) - (math.cos(angle) - 1) ** 2)
        return self._observation(), reward, False, False, {}

    def scene(self) -> np.ndarray:
        place, _, angle, _ = self.state
        tip = place + self.length * math.sin(angle), self.length * math.cos(angle)
        return plotted({"#": np.array([place, 0]) / _TRACK, "@": np.array(tip) / _TRACK})

    def _observation(self) -> np.ndarray:
        place, speed, angle, rate = self.state
        return np.array([place, speed, math.sin(angle), math.cos(angle), rate], np.float32)
