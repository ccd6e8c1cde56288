"""A table that forgets its oldest steps."""

from collections.abc import Mapping

import numpy as np

from habitus.core.specs import TableSpec
from habitus.core.trajectories import Trajectories
from habitus.replay.table import Page, Table


class FifoTable(Table):
    """Holds exactly the newest `capacity` steps. Slots form a second ring, which doubles when it is full."""

    def __init__(self, spec: TableSpec, capacity: int, rng: np.random.Generator) -> None:
        super().__init__(spec, capacity, slots=64, rng=rng)
        self._first = self._stop = self._cursor = 0
        # The number of each row's trajectory. It wraps in step with the slots, whose count is a power of 2.
        self._numbers = np.zeros(capacity, np.uint32)
        self._promised: dict[Page, Trajectories | None] = {}

    def insert(self, trajectories: Trajectories) -> None:
        self._check(trajectories)
        if len(trajectories) > self.capacity:
            trajectories = trajectories.rows(len(trajectories) - self.capacity, len(trajectories))
        lengths = trajectories.header["length"]
        stop = self._stop + len(trajectories)
        self._evict(max(self._first, stop - self.capacity))
        self._grow(len(lengths))

        numbers = self.seen + np.arange(len(lengths))
        slots = self._wrap(numbers)
        rows = np.arange(self._stop, stop) % self.capacity
        for name, array in self.steps.items():
            array[rows] = trajectories.steps[name]
        for name, array in self.final.items():
            array[slots] = trajectories.final[name]
        for name, array in {**trajectories.header, "stop": self._stop + np.cumsum(lengths)}.items():
            self.header[name][slots] = array
        self._numbers[rows] = np.repeat(numbers, lengths)
        self._tally(trajectories.header["task"], lengths)
        self._stop = stop
        self.seen += len(lengths)

    def locate(self, count: int, weights: Mapping[int, float] | None) -> tuple[np.ndarray, np.ndarray]:
        if weights is None:
            positions = self._rng.integers(self._first, self._stop, count)
            return positions, self._slots(positions)
        slots = self._wrap(self._live())
        stops = self.header["stop"][slots]
        sizes = np.diff(stops, prepend=self._first)
        chosen = self._choose(slots, sizes, count, weights)
        return stops[chosen] - 1 - self._rng.integers(sizes[chosen]), slots[chosen]

    @property
    def unread(self) -> int:
        return self._stop - max(self._cursor, self._first)

    def read(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The oldest unread positions, and their slots. If too few are unread, the newest are read again."""
        start = self._stop - max(self.unread, count)
        positions = self._first + (start - self._first + np.arange(count)) % (self._stop - self._first)
        self._cursor = start + count
        return positions, self._slots(positions)

    def newest(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        positions = np.arange(max(self._first, self._stop - most), self._stop)
        return positions, self._slots(positions)

    def skip_unread(self) -> None:
        self._cursor = self._stop

    def cut(self, known: set[Page]) -> list[Page]:
        size = self._page_rows
        starts = range(self._first - self._first % size, self._stop, size)
        pages = [(max(start, self._first), min(start + size, self._stop)) for start in starts]
        # Steps never change, so a page is copied only if it is about to be overwritten.
        self._promised = {page: None for page in pages if page not in known}
        return pages

    def page(self, page: Page) -> Trajectories:
        return self._promised.pop(page) or self._copy(*page)

    def _copy(self, start: int, stop: int) -> Trajectories:
        last = self.header["stop"][self._slots(np.array([stop - 1]))[0]]
        positions = np.arange(start, last)
        owners = self._slots(positions)
        ends = np.flatnonzero(self.header["stop"][owners] == positions + 1)
        return self._export(owners[ends], positions, np.diff(ends, prepend=-1)).rows(0, stop - start)

    def _evict(self, first: int) -> None:
        for page, copy in self._promised.items():
            if copy is None and page[0] < first:
                self._promised[page] = self._copy(*page)
        slots = self._slots(np.arange(self._first, first))
        self._tally(self.header["task"][slots], np.full(len(slots), -1))
        self._first = first

    def _grow(self, more: int) -> None:
        while self._live_count() + more > len(self.header["stop"]):
            # Two copies of a ring put every trajectory where its number says, modulo the new size.
            self.header = {name: np.concatenate([array, array]) for name, array in self.header.items()}
            self.final = {name: np.concatenate([array, array]) for name, array in self.final.items()}

    def _live_count(self) -> int:
        if self._first == self._stop:
            return 0
        return (self.seen - int(self._numbers[self._first % self.capacity])) % 2**32

    def _live(self) -> np.ndarray:
        return np.arange(self.seen - self._live_count(), self.seen)

    def _slots(self, positions: np.ndarray) -> np.ndarray:
        return self._wrap(self._numbers[positions % self.capacity])

    def _wrap(self, numbers: np.ndarray) -> np.ndarray:
        return numbers & (len(self.header["stop"]) - 1)
