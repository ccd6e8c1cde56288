"""What all tables share: preallocated columns, and a header for each trajectory."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping

import numpy as np

from habitus.core.errors import RunError
from habitus.core.spaces import Arrays, ArraySpec
from habitus.core.specs import TableSpec
from habitus.core.trajectories import HEADER, Trajectories

Page = tuple[int, int]
"""Names a part of a table as it was at one time: equal pages have equal contents."""

PAGE_BYTES = 4 * 2**20


def allocate(columns: Mapping[str, ArraySpec], rows: int) -> Arrays:
    """Zeroed columns, which take memory only as they are written."""
    return {name: np.zeros((rows, *column.shape), column.dtype) for name, column in columns.items()}


class Table(ABC):
    """One shard's part of a table.

    A step has a *position*, and lies in row `position % capacity`. Its trajectory has a *slot* in
    `header` and `final`, where `stop` is the position after the trajectory's last step.
    """

    def __init__(self, spec: TableSpec, capacity: int, slots: int, rng: np.random.Generator) -> None:
        self.spec = spec
        self.capacity = capacity
        self.steps = allocate(spec.step_columns, capacity)
        self.final = allocate(spec.final_columns, slots)
        self.header = {name: np.zeros(slots, dtype) for name, dtype in {**HEADER, "stop": "int64"}.items()}
        self.counts: Counter[int] = Counter()
        """Rows held, by task index."""
        self.seen = 0
        """Trajectories offered so far."""
        self._rng = rng
        self._page_rows = max(1, PAGE_BYTES // spec.row_bytes)

    def __len__(self) -> int:
        return self.counts.total()

    @abstractmethod
    def insert(self, trajectories: Trajectories) -> None: ...

    @abstractmethod
    def locate(self, count: int, weights: Mapping[int, float] | None) -> tuple[np.ndarray, np.ndarray]:
        """Random positions and their slots. `weights` gives the relative probability of a row, by task."""

    @property
    def unread(self) -> int:
        """How many rows `read` can give."""
        return len(self)

    @abstractmethod
    def read(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions that run through one trajectory after another, and their slots."""

    @abstractmethod
    def cut(self, known: set[Page]) -> list[Page]:
        """The pages of the table, oldest first. Until the next cut, `page` gives those not `known`."""

    @abstractmethod
    def page(self, page: Page) -> Trajectories:
        """The contents that `page` had at the last cut. Each can be taken once."""

    def _check(self, trajectories: Trajectories) -> None:
        for name, column in self.spec.step_columns.items():
            given = trajectories.steps.get(name)
            if given is None or given.shape[1:] != column.shape:
                found = "none" if given is None else f"shape {given.shape[1:]}"
                raise RunError(f"table {self.spec.name} needs {name} of shape {column.shape}, and got {found}.")

    def _choose(self, slots: np.ndarray, sizes: np.ndarray, count: int, weights: Mapping[int, float]) -> np.ndarray:
        """Indices into `slots`, each as likely as its size times the weight of its task."""
        tasks = self.header["task"][slots]
        by_task = np.array([weights.get(task, 0.0) for task in range(tasks.max() + 1)])
        probability = sizes * by_task[tasks]
        if not probability.any():  # The wanted tasks were evicted after the request was made.
            probability = sizes
        return self._rng.choice(len(slots), count, p=probability / probability.sum())

    def _tally(self, tasks: np.ndarray, rows: np.ndarray) -> None:
        change = np.bincount(tasks, rows)
        for task in np.flatnonzero(change).tolist():
            self.counts[task] += int(change[task])
        self.counts = +self.counts

    def _export(self, slots: np.ndarray, positions: np.ndarray, lengths: np.ndarray) -> Trajectories:
        return Trajectories(
            steps={name: array[positions % self.capacity] for name, array in self.steps.items()},
            final={name: array[slots] for name, array in self.final.items()},
            header={**{name: self.header[name][slots] for name in HEADER}, "length": lengths},
        )
