"""The shapes in which a table serves its steps. No view reaches past the end of a trajectory."""

from dataclasses import dataclass

import numpy as np

from habitus.core.spaces import NEXT, Arrays
from habitus.core.specs import EPISODE, STEP
from habitus.core.trajectories import observations_at
from habitus.replay.budget import Recalled
from habitus.replay.table import Table

EACH = "each/"
"""Before the name of a column: its value at each of the steps that a transition sums."""


@dataclass(frozen=True)
class Rows:
    """Single steps: every column of the table, and `task`."""

    def gather(self, table: Table, positions: np.ndarray, slots: np.ndarray) -> Arrays:
        rows = positions % table.capacity
        stacks = {name for name, column in table.spec.final_columns.items() if column.stacked}
        batch = {
            name: _observations(table, name, positions, slots) if name in stacks else array.take(rows, axis=0)
            for name, array in table.steps.items()
        }
        return {**batch, "task": table.header["task"][slots]}


@dataclass(frozen=True)
class Transitions:
    """Rows with the outcome of up to `length` steps.

    `reward` is their discounted sum, and `span` what that would be if each were 1. `discount` weighs the value of the
    observation under `next_`: it is 0 after a termination, but not after a time limit.
    """

    length: int
    discount: float
    stepwise: bool = False
    """Whether it also has each of those steps as a transition of its own, on axis 1 of the columns under `EACH`.
    Their `weight` is that of the step's reward in the sum."""

    def gather(self, table: Table, positions: np.ndarray, slots: np.ndarray) -> Arrays:
        batch = Rows().gather(table, positions, slots)
        left = table.header["stop"][slots] - positions
        taken = np.minimum(left, self.length)
        offsets = np.arange(self.length)
        powers = (self.discount ** np.arange(self.length + 1)).astype(np.float32)
        rewards = table.steps["reward"][(positions[:, None] + offsets) % table.capacity]
        weights = (offsets < taken[:, None]) * powers[:-1]
        batch["reward"], batch["span"] = (rewards * weights).sum(axis=1), weights.sum(axis=1)
        batch["discount"] = powers[taken] * ~(table.header["terminated"][slots] & (taken == left))
        for name in table.final:
            batch[NEXT + name] = _observations(table, name, positions + taken, slots)
        if self.stepwise:
            grid = positions[:, None] + np.minimum(offsets, taken[:, None] - 1)
            each = Transitions(1, self.discount).gather(table, grid.ravel(), slots.repeat(self.length))
            batch |= {EACH + name: column.reshape(*grid.shape, *column.shape[1:]) for name, column in each.items()}
            batch[EACH + "weight"] = weights
        return batch


@dataclass(frozen=True)
class Sequences:
    """Up to `length` consecutive steps, on axis 1; observations have one more.

    `mask` is true at real steps, and the rest are zero. Past the end of its trajectory, a sequence
    repeats the last observation. `terminated` is true at a step that ended its episode for good.
    """

    length: int

    def gather(self, table: Table, positions: np.ndarray, slots: np.ndarray) -> Arrays:
        grid = positions[:, None] + np.arange(self.length + 1)
        stops = table.header["stop"][slots, None]
        mask = grid[:, :-1] < stops
        batch = {
            "task": table.header["task"][slots],
            "mask": mask,
            "terminated": table.header["terminated"][slots, None] & (grid[:, 1:] == stops),
        }
        for name, array in table.steps.items():
            if name in table.final:
                batch[name] = _observations(table, name, grid, np.broadcast_to(slots[:, None], grid.shape))
            else:
                batch[name] = array.take(grid[:, :-1] % table.capacity, axis=0)
                batch[name][~mask] = 0
        return batch


@dataclass(frozen=True)
class Stream:
    """One-step transitions: of a FIFO, in the order in which they came, each once; of a reservoir, piece by piece.

    `last` is true where the next row is not the next step.
    """

    discount: float

    def gather(self, table: Table, positions: np.ndarray, slots: np.ndarray) -> Arrays:
        last = table.header["stop"][slots] == positions + 1
        last[-1] = True
        return {**Transitions(1, self.discount).gather(table, positions, slots), "last": last}


@dataclass(frozen=True)
class Episodes:
    """The newest episodes of a FIFO that has the column `EPISODE`, as one-step transitions: oldest first, and whole.

    The request's size is the most rows, and every learner gets all of them. `age` counts an episode's steps from 0.
    """

    def gather(self, table: Table, positions: np.ndarray, slots: np.ndarray) -> Arrays:
        return Transitions(1, 1).gather(table, positions, slots)

    def assemble(self, rows: Arrays, most: int) -> Arrays:
        """From what all shards have gathered. A FIFO may have dropped the start of an episode."""
        order = np.lexsort((rows[STEP], rows[EPISODE]))[-most:]
        episodes, starts, lengths = np.unique(rows[EPISODE][order], return_index=True, return_counts=True)
        whole = (rows[STEP][order[starts]] == episodes).repeat(lengths)
        ages = np.arange(len(order)) - starts.repeat(lengths)
        return {name: column[order[whole]] for name, column in rows.items()} | {"age": ages[whole]}


View = Rows | Transitions | Sequences | Stream | Episodes | Recalled


def _observations(table: Table, name: str, positions: np.ndarray, slots: np.ndarray) -> np.ndarray:
    return observations_at(table.steps[name], table.final[name], positions, table.header["stop"][slots], slots)
