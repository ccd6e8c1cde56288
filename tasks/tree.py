"""A tree task as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from habitus.core.errors import InputError
from habitus.tabular import tree


class Tree(gymnasium.Env):
    """`leaves`, of 0 to 3, give 1. Without them, this is draw number `task` from the family, at that `sparsity`."""

    best_return = 1.0

    def __init__(self, leaves: Sequence[int] | None = None, task: int = 0, sparsity: float = 0.5) -> None:
        if leaves is None:
            leaves = tree.draw_leaves(np.random.default_rng(task), sparsity)
        if not leaves or not set(leaves) <= set(range(tree.LEAVES)):
            raise InputError(f"leaves is {leaves}, but should be a list of some of 0 to {tree.LEAVES - 1}.")
        self._rewards = tree.rewards(leaves)
        self.observation_space, self.action_space = Discrete(tree.END + 1), Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._node = 0
        return self._node, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, self._node = float(self._rewards[self._node, action]), int(tree.SUCCESSORS[self._node, action])
        return self._node, reward, self._node == tree.END, False, {}
