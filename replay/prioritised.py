"""A FIFO whose rows are drawn in proportion to their priorities (Schaul et al., 2016)."""

import secrets

import numpy as np

from habitus.core.spaces import Arrays
from habitus.core.specs import STEP, TableSpec
from habitus.core.trajectories import Trajectories
from habitus.replay.fifo import FifoTable

PRIORITY, POSITION, HOLDER = "priority", "position", "holder"
"""The columns that a draw by priority adds. The last two say where a row's next priority is to go."""


class SumTree:
    """A binary heap of sums, and one of maxima, over `size` numbers that start at 0."""

    def __init__(self, size: int) -> None:
        self._depth = (size - 1).bit_length()
        self._sums, self._maxima = np.zeros(2 << self._depth), np.zeros(2 << self._depth, np.float32)

    @property
    def total(self) -> float:
        return float(self._sums[1])

    @property
    def largest(self) -> float:
        return float(self._maxima[1])

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        values: np.ndarray = self._maxima[indices + (1 << self._depth)]
        return values

    def __setitem__(self, indices: np.ndarray, values: np.ndarray | float) -> None:
        nodes = indices + (1 << self._depth)
        self._maxima[nodes] = values
        self._sums[nodes] = self._maxima[nodes]
        for _ in range(self._depth):
            nodes = nodes >> 1
            left = 2 * nodes
            self._sums[nodes] = self._sums[left] + self._sums[left + 1]
            self._maxima[nodes] = np.maximum(self._maxima[left], self._maxima[left + 1])

    def find(self, sums: np.ndarray) -> np.ndarray:
        """Where the running sum passes each of these."""
        nodes = np.ones(len(sums), np.int64)
        for _ in range(self._depth):
            left = self._sums[2 * nodes]
            right = (sums >= left) & (self._sums[2 * nodes + 1] > 0)  # Rounding must not lead to an empty row.
            sums, nodes = sums - left * right, 2 * nodes + right
        found: np.ndarray = nodes - (1 << self._depth)
        return found


class PrioritisedTable(FifoTable):
    """A new row has the largest priority of those that it holds, so that it is soon drawn."""

    def __init__(self, spec: TableSpec, capacity: int, rng: np.random.Generator) -> None:
        super().__init__(spec, capacity, rng)
        self._tree = SumTree(capacity)
        self.holder = secrets.randbits(63)
        """Tells it from the table that it replaces, whose positions meant other rows."""

    @property
    def total(self) -> float:
        return self._tree.total

    def insert(self, trajectories: Trajectories) -> None:
        start = self._stop
        super().insert(trajectories)
        self._tree[np.arange(start, self._stop) % self.capacity] = self._tree.largest or 1.0

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """Positions, their slots, and the columns that go with them."""
        rows = self._tree.find(self._rng.random(count) * self.total)
        positions = self._first + (rows - self._first) % self.capacity
        columns = {PRIORITY: self._tree[rows], POSITION: positions, HOLDER: np.full(count, self.holder)}
        return positions, self._slots(positions), columns

    def reprioritise(self, rows: Arrays) -> None:
        """Those that it no longer holds are left out, and so is a priority that is not finite."""
        held = (rows[HOLDER] == self.holder) & (rows[POSITION] >= self._first) & np.isfinite(rows[PRIORITY])
        self._tree[rows[POSITION][held] % self.capacity] = rows[PRIORITY][held]

    def priorities(self) -> Arrays:
        """For a checkpoint, whose pages never change. Rows go by their global step, which holds in any shard."""
        rows = np.arange(self._first, self._stop) % self.capacity
        return {STEP: self.steps[STEP][rows], PRIORITY: self._tree[rows]}

    def restore(self, priorities: Arrays) -> None:
        rows = np.arange(self._first, self._stop) % self.capacity
        _, ours, theirs = np.intersect1d(self.steps[STEP][rows], priorities[STEP], return_indices=True)
        self._tree[rows[ours]] = priorities[PRIORITY][theirs]
