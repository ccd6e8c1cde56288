"""Two tasks whose rewards go round in time, after Chandak et al. (2020). A drift of `attribute.time` moves them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from habitus.tasks.sketches import plotted

_AMPLITUDES = np.array([0.417, 0.720, 0.0001, 0.302, 0.147])
_RATES = np.array([0.549, 0.715, 0.603, 0.545, 0.424])
_MOVES = 0.045 * np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_SLIP, _GOAL_SIDE = 0.25, 0.05

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class Recommender(gymnasium.Env):
    """A bandit with five arms, each of which pays a sine of `time`, with a little noise."""

    def __init__(self, time: float = 0.0) -> None:
        self.observation_space, self.action_space, self.time = Box(0, 1, (1,)), Discrete(len(_RATES)), time
        self._pulled = 0

    def means(self) -> np.ndarray:
        means: np.ndarray = _AMPLITUDES * np.sin(0.005 * _RATES * self.time)
        return means

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action: Any) -> Step:
        self._pulled, reward = int(action), self.np_random.normal(self.means()[action], 0.01 * _RATES[action])
        return np.ones(1, np.float32), reward, True, False, {}

    def scene(self) -> np.ndarray:
        """The best arm, over the one that was pulled."""
        arms = np.arange(len(_RATES))
        return np.array([np.where(arms == self.means().argmax(), "G", "."), np.where(arms == self._pulled, "@", ".")])


class GoalReacher(gymnasium.Env):
    """From the centre of a square, it has to find an unseen goal, which goes round a circle as `time` passes.

    A step costs 0.5, and the goal pays 100. After that, the mask leaves one action, which does nothing. So every
    episode has the same length, and steps can count episodes.
    """

    def __init__(self, time: float = 0.0) -> None:
        self.observation_space, self.action_space, self.time = Box(0, 1, (2,)), Discrete(len(_MOVES)), time

    @property
    def goal(self) -> np.ndarray:
        """The lowest corner of its square."""
        return 0.5 + 0.45 * np.array([np.sin(0.001 * self.time), np.cos(0.001 * self.time)])

    def action_masks(self) -> np.ndarray:
        return np.arange(len(_MOVES)) < (1 if self._arrived else len(_MOVES))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._position, self._arrived = np.full(2, 0.5), False
        return self._position.astype(np.float32), {}

    def step(self, action: Any) -> Step:
        reward, goal = 0.0 if self._arrived else -0.5, self.goal
        for _ in range(3):
            if not self._arrived:
                slips = self.np_random.random() < _SLIP
                self._position = (
                    self._position + (self.np_random.uniform(0, 0.032, 2) if slips else _MOVES[action])
                ).clip(0, 1)
                self._arrived = bool(((self._position >= goal) & (self._position <= goal + _GOAL_SIDE)).all())
                reward += 100 * self._arrived
        return self._position.astype(np.float32), reward, False, False, {"success": self._arrived}

    def scene(self) -> np.ndarray:
        return plotted({"G": 2 * self.goal + _GOAL_SIDE - 1, "@": 2 * self._position - 1})
