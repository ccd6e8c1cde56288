"""The family of tree tasks of Moskovitz et al. (2022): one long way down that all share, then a choice of leaves."""

from collections.abc import Iterable

import numpy as np

END = 9
SUCCESSORS = np.array([[1, 2], [3, END], [END, 4], [END, END], [5, END], [6, END], [7, 8], [END, END], [END, END]])
"""By node and action (left, right), the next node. Node 0 is the root, which the paper calls s1."""
SHARED = {0: 1, 2: 1, 4: 0, 5: 0}
"""By node, the action that is best in every task."""
LEAVES = 4
"""How many can pay: those of the last two nodes, numbered from the left."""


def draw_leaves(rng: np.random.Generator, sparsity: float) -> list[int]:
    """The leaves that pay in one task: a geometric number of draws, with `sparsity` as its chance of success."""
    return sorted(set(rng.integers(LEAVES, size=min(LEAVES, rng.geometric(sparsity))).tolist()))


def rewards(leaves: Iterable[int]) -> np.ndarray:
    """By node and action."""
    table = np.zeros(SUCCESSORS.shape)
    table.flat[[table.size - LEAVES + leaf for leaf in leaves]] = 1
    return table
