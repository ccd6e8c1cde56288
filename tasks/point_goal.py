"""The 2D navigation of Finn et al. (2017): a point starts at the origin, and pays its distance from an unseen goal."""

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from habitus.core.errors import InputError
from habitus.tasks.sketches import plotted

_POSITIONS, _MOVES = Box(-np.inf, np.inf, (2,)), Box(-0.1, 0.1, (2,))
_NEAR = 0.01


def _checked(goal: Sequence[float]) -> np.ndarray:
    if np.shape(goal) != (2,):
        raise InputError("goal should be two numbers.")
    return np.array(goal, np.float32)


def _move(positions: np.ndarray, actions: Any, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new positions, the rewards, and whether each has arrived."""
    positions = (positions + np.clip(actions, _MOVES.low, _MOVES.high)).astype(np.float32)
    return positions, -np.hypot(*(positions - goal).T), (np.abs(positions - goal) < _NEAR).all(-1)


class PointGoal(gymnasium.Env):
    def __init__(self, goal: Sequence[float] = (0.3, 0.3)) -> None:
        self.observation_space, self.action_space, self._goal = _POSITIONS, _MOVES, _checked(goal)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = np.zeros(2, np.float32)
        return self._position, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._position, reward, arrived = _move(self._position, action, self._goal)
        return self._position, float(reward), bool(arrived), False, {}

    def scene(self) -> np.ndarray:
        return plotted({"G": self._goal, "@": self._position})


class PointGoals(VectorEnv):
    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.DISABLED}  # type: ignore[misc]

    def __init__(self, num_envs: int, goal: Sequence[float] = (0.3, 0.3), max_episode_steps: int = 100) -> None:
        self.num_envs, self._goal, self._limit = num_envs, _checked(goal), max_episode_steps
        self.single_observation_space, self.single_action_space = _POSITIONS, _MOVES
        self.observation_space, self.action_space = batch_space(_POSITIONS, num_envs), batch_space(_MOVES, num_envs)
        self._positions, self._ages = np.zeros((num_envs, 2), np.float32), np.zeros(num_envs, int)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        going = ~(options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        self._positions, self._ages = self._positions * going[:, None], self._ages * going
        return self._positions, {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._positions, rewards, arrived = _move(self._positions, actions, self._goal)
        self._ages += 1
        return self._positions, rewards, arrived, self._ages >= self._limit, {}
