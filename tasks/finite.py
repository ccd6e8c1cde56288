"""The finite MDPs of `habitus.tabular` under Gymnasium ids, and DeepSea."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from habitus import tabular
from habitus.core.errors import InputError


def grid(layout: str | list[str] = tabular.FOUR_ROOMS, **options: Any) -> tabular.MdpEnv:
    return tabular.MdpEnv(tabular.Grid(layout, **options))


def river_swim(states: int = 6) -> tabular.MdpEnv:
    return tabular.MdpEnv(tabular.river_swim(states))


def six_arms() -> tabular.MdpEnv:
    return tabular.MdpEnv(tabular.six_arms())


class DeepSea(gymnasium.Env):
    """A dive of `size` steps, which gives 1 only if every one goes right, though each of those costs 0.01 / `size`.

    Which action goes right is a fixed coin flip in each cell, drawn from `layout` (Osband et al., 2020).
    """

    best_return = 0.99

    def __init__(self, size: int = 10, layout: int = 42) -> None:
        if not 1 <= size <= 100:
            raise InputError(f"size is {size}, but should be from 1 to 100.")
        self._size, self._right = size, np.random.default_rng(layout).integers(2, size=(size, size))
        self.observation_space, self.action_space = Discrete(size * size + 1), Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = self._column = 0
        return 0, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        size, right = self._size, bool(action == self._right[self._row, self._column])
        self._row, self._column = self._row + 1, self._column + 1 if right else max(0, self._column - 1)
        found, ended = self._column == size, self._row == size
        cell = size * size if ended else self._row * size + self._column
        return cell, found - right * 0.01 / size, ended, False, {"success": found}

    def scene(self) -> np.ndarray:
        scene = np.full((self._size + 1, self._size + 1), ".")
        scene[-1, -1], scene[self._row, self._column] = "G", "@"
        return scene
