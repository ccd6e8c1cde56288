"""A point in four rooms, whose position is continuous and whose actions are not."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from habitus.core.errors import InputError
from habitus.tasks.sketches import plotted

MOVES = 0.15 * np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)])
_NOISE, _DOOR, _RADIUS = 0.02, 0.2, 0.25


class PointMaze(gymnasium.Env):
    """It starts anywhere in a square from -1 to 1. Walls lie along both axes, with a door in the middle of each half.

    It stays, or moves in one of four directions. A step pays 1 if it ends near `goal`.
    """

    def __init__(self, goal: Sequence[float] = (0.5, 0.5)) -> None:
        self.observation_space, self.action_space = Box(-1, 1, (2,)), Discrete(len(MOVES))
        self._goal = np.array(goal, np.float32)
        if self._goal not in self.observation_space:
            raise InputError("goal should be two numbers from -1 to 1.")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self._position, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        wanted = (self._position + MOVES[action] + self.np_random.normal(0, _NOISE, 2)).clip(-1, 1)
        blocked = (wanted * self._position < 0) & (np.abs(np.abs(wanted[::-1]) - 0.5) > _DOOR)
        self._position = np.where(blocked, self._position, wanted).astype(np.float32)
        return self._position, float(near(self._position, self._goal)), False, False, {}

    def scene(self) -> np.ndarray:
        scene = plotted({"G": self._goal, "@": self._position})
        solid = np.abs(np.abs(np.linspace(-1, 1, len(scene))) - 0.5) > _DOOR
        for wall in scene[len(scene) // 2], scene[:, len(scene) // 2]:
            wall[solid & (wall == ".")] = "#"
        return scene


def near(positions: np.ndarray, goal: np.ndarray) -> np.ndarray:
    within: np.ndarray = np.linalg.norm(positions - goal, axis=-1) < _RADIUS
    return within
