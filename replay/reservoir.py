"""A table that keeps a uniform sample of all that it was ever offered."""

from collections.abc import Mapping

import numpy as np

from habitus.core.specs import TableSpec
from habitus.core.trajectories import Trajectories
from habitus.replay.table import Page, Table


class ReservoirTable(Table):
    """Algorithm R (Vitter, 1985) over pieces of trajectory. A sample starts at the start of a piece."""

    def __init__(self, spec: TableSpec, capacity: int, rng: np.random.Generator) -> None:
        self._size = max(1, capacity // spec.piece)
        super().__init__(spec, self._size * spec.piece, self._size, rng)
        self._filled = 0
        self._page_slots = max(1, self._page_rows // spec.piece)
        self._edits = np.zeros(-(-self._size // self._page_slots), np.int64)
        self._promised: dict[Page, Trajectories] = {}

    def insert(self, trajectories: Trajectories) -> None:
        self._check(trajectories)
        pieces = trajectories.pieces(self.spec.piece)
        lengths = pieces.header["length"]
        order = np.arange(len(lengths))
        free = self._filled + order
        drawn = np.where(free < self._size, free, self._rng.integers(self.seen + order + 1))
        self.seen += len(lengths)
        self._filled = min(self._size, self._filled + len(lengths))

        # Of the pieces that draw one slot, the last wins.
        slots, from_end = np.unique(drawn[::-1], return_index=True)
        kept = (len(lengths) - 1 - from_end)[slots < self._size]
        slots = slots[slots < self._size]
        self._tally(self.header["task"][slots], -self.header["length"][slots])
        self._tally(pieces.header["task"][kept], lengths[kept])

        rows = _spans(slots * self.spec.piece, lengths[kept])
        source = _spans((np.cumsum(lengths) - lengths)[kept], lengths[kept])
        for name, array in self.steps.items():
            array[rows] = pieces.steps[name][source]
        for name, array in self.final.items():
            array[slots] = pieces.final[name][kept]
        for name, array in pieces.header.items():
            self.header[name][slots] = array[kept]
        self.header["stop"][slots] = slots * self.spec.piece + lengths[kept]
        self._edits[slots // self._page_slots] += 1

    def locate(self, count: int, weights: Mapping[int, float] | None) -> tuple[np.ndarray, np.ndarray]:
        if weights is None:
            slots = self._rng.integers(self._filled, size=count)
        else:
            slots = self._choose(np.arange(self._filled), np.ones(self._filled), count, weights)
        return slots * self.spec.piece, slots

    def read(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Random pieces, end to end."""
        slots = self._rng.integers(self._filled, size=count)
        slots = slots[: np.searchsorted(self.header["length"][slots].cumsum(), count) + 1]
        lengths = self.header["length"][slots]
        return _spans(slots * self.spec.piece, lengths)[:count], np.repeat(slots, lengths)[:count]

    def cut(self, known: set[Page]) -> list[Page]:
        pages = [(index, edits) for index, edits in enumerate(self._edits.tolist()) if edits]
        self._promised = {page: self._read(page[0]) for page in pages if page not in known}
        return pages

    def page(self, page: Page) -> Trajectories:
        return self._promised.pop(page)

    def _read(self, index: int) -> Trajectories:
        slots = np.arange(index * self._page_slots, min((index + 1) * self._page_slots, self._filled))
        lengths = self.header["length"][slots]
        return self._export(slots, _spans(slots * self.spec.piece, lengths), lengths)


def _spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges [start, start + length), joined."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
