"""A table of a fixed number of bytes, however many tasks it holds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from habitus.core.spaces import NEXT, OBSERVATION, Arrays, ArraySpec
from habitus.core.specs import TableSpec
from habitus.core.trajectories import Trajectories
from habitus.replay.hippo import Basis, compress, decoder
from habitus.replay.table import Page

STEPS, TERMINATED = "steps", "terminated"
"""The columns of a compressed trajectory that hold no coefficients."""
LARGEST_PAGE = 2**28
"""In bytes. One message of msgpack holds at most 4 GiB."""


@dataclass(frozen=True)
class Recalled:
    """Single steps of a budget table, as wide as its spec's columns, and with numbers in float32."""

    basis: Basis | None = None
    """If given, a row is a trajectory: each column has coefficients on axis 1, and a random step is decoded."""
    discount: float | None = None
    """If given, it is decoded as a one-step transition, with the columns of `Transitions`."""

    @staticmethod
    def columns(signals: Mapping[str, ArraySpec], count: int) -> dict[str, ArraySpec]:
        """Those of a table whose rows are trajectories, with `count` coefficients for each signal."""
        columns = {name: ArraySpec(shape=(count, *signal.shape)) for name, signal in signals.items()}
        return columns | {STEPS: ArraySpec(dtype="int32"), TERMINATED: ArraySpec(dtype="bool")}

    def encode(self, signals: Arrays, count: int, terminated: bool) -> Arrays:
        """One such row. Each signal is [time, ...], with a point for the observation after the last step too."""
        assert self.basis
        row = {name: compress(signal, count, self.basis) for name, signal in signals.items()}
        steps = len(next(iter(signals.values()))) - 1
        return row | {STEPS: np.array(steps, np.int32), TERMINATED: np.array(terminated)}

    def decode(self, rows: Arrays, rng: np.random.Generator) -> Arrays:
        if self.basis is None:
            return rows
        steps, terminated = rows.pop(STEPS), rows.pop(TERMINATED)
        count = next(iter(rows.values())).shape[1]
        if self.basis == "samples" and self.discount is None:  # Real states are better than those between them.
            chosen = rng.integers(count, size=len(steps))
            return {name: column[np.arange(len(steps)), chosen] for name, column in rows.items()}
        times = rng.integers(steps)
        now, then = (decoder(times + ahead, steps + 1, count, self.basis) for ahead in (0, 1))
        batch = {name: np.einsum("nk,nk...->n...", now, column) for name, column in rows.items()}
        if self.discount is not None:
            observed = (name for name in rows if name.startswith(OBSERVATION))
            batch |= {NEXT + name: np.einsum("nk,nk...->n...", then, rows[name]) for name in observed}
            batch["discount"] = self.discount * ~(terminated & (times == steps - 1))
        return batch


class BudgetTable:
    """Each task has an equal share, and keeps a uniform sample of the rows of its latest phase."""

    def __init__(self, spec: TableSpec, budget: int, rng: np.random.Generator) -> None:
        self.spec, self._budget, self._rng = spec, budget, rng
        self._held: dict[int, Trajectories] = {}
        self._edits: Counter[int] = Counter()
        self._promised: dict[Page, Trajectories] = {}
        self.seen = 0

    @property
    def counts(self) -> dict[int, int]:
        return {task: len(rows) for task, rows in self._held.items() if len(rows)}

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for rows in self._held.values() for column in rows.steps.values())

    def insert(self, rows: Trajectories) -> None:
        """They are single rows, all of one task and phase."""
        task = int(rows.header["task"][0])
        steps, old = rows.steps, self._held.get(task)
        if old and old.header["phase"][0] == rows.header["phase"][0]:
            steps = {name: np.concatenate([old.steps[name], column]) for name, column in steps.items()}
        order = self._rng.permutation(len(next(iter(steps.values()))))
        header = {name: np.broadcast_to(column[0], len(order)) for name, column in rows.header.items()}
        self._held[task] = Trajectories({name: column[order] for name, column in steps.items()}, {}, header)
        self._edits[task] += 1
        for other, held in self._held.items():
            if len(held) and (room := self._budget // len(self._held) // _row_bytes(held)) < len(held):
                kept = {name: column[:room].copy() for name, column in held.steps.items()}
                self._held[other] = Trajectories(kept, {}, {n: column[:room] for n, column in held.header.items()})
                self._edits[other] += 1

    def recall(self, view: Recalled, count: int, weights: Mapping[int, float] | None) -> Arrays:
        tasks, sizes = map(np.array, zip(*self.counts.items(), strict=True))
        probabilities = sizes * np.array([weights.get(task, 0) if weights else 1 for task in tasks.tolist()])
        drawn = self._rng.multinomial(count, probabilities / probabilities.sum())
        rows = {name: np.zeros((count, *column.shape), column.dtype) for name, column in self.spec.columns.items()}
        for task, size, many, stop in zip(tasks.tolist(), sizes, drawn, drawn.cumsum(), strict=True):
            chosen = self._rng.integers(size, size=many)
            for name, column in self._held[task].steps.items():
                rows[name][(slice(stop - many, stop), *map(slice, column.shape[1:]))] = column[chosen]
        batch = view.decode(rows, self._rng)
        floats = {name: column.astype(np.float32) for name, column in batch.items() if column.dtype.kind == "f"}
        return batch | floats | {"task": np.repeat(tasks, drawn).astype(np.int32)}

    def cut(self, known: set[Page]) -> list[Page]:
        """A page is a part of a task's rows, which are replaced and never changed."""
        pages = {}
        for task, count in self.counts.items():
            held = self._held[task]
            size = max(1, LARGEST_PAGE // _row_bytes(held))
            for part, start in enumerate(range(0, count, size)):
                pages[task, self._edits[task] << 32 | part] = held.rows(start, min(count, start + size))
        self._promised = {page: rows for page, rows in pages.items() if page not in known}
        return list(pages)

    def page(self, page: Page) -> Trajectories:
        return self._promised.pop(page)


def _row_bytes(rows: Trajectories) -> int:
    return sum(column[:1].nbytes for column in rows.steps.values())
