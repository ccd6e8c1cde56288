"""One process's share of every replay table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from habitus.core.errors import DamagedDataError, RunError
from habitus.core.messages import Grant, Receipt, Sizes
from habitus.core.spaces import Arrays, concatenate
from habitus.core.specs import EPISODE, EXPERIENCE, STEP, WATCHED, TableSpec
from habitus.core.store import StorePath
from habitus.core.trajectories import Trajectories
from habitus.replay.budget import BudgetTable, Recalled
from habitus.replay.fifo import FifoTable
from habitus.replay.pages import digest_of, read_page
from habitus.replay.prioritised import PrioritisedTable
from habitus.replay.reservoir import ReservoirTable
from habitus.replay.table import Page, Table
from habitus.replay.views import Episodes, Stream, View


@dataclass(frozen=True)
class Draw:
    """A request to one shard for `count` samples."""

    table: str
    view: View
    count: int
    weights: Mapping[int, float] | None = None
    """The relative probability of a row, by task index. None: all alike."""
    by_priority: bool = False


@dataclass(frozen=True)
class ShardCut:
    """A shard at one instant."""

    pages: dict[str, list[Page]]
    seen: dict[str, int]
    sizes: Sizes
    receipts: list[Receipt]
    priorities: Arrays
    """Empty unless experience is prioritised."""


def share(total: int, parts: int, index: int) -> int:
    """Part `index` of `total`, when the parts are as equal as they can be and add up exactly."""
    return total // parts + (index < total % parts)


class ReplayShard:
    """Stores what actors and learners send, and serves samples. No call ever waits for another."""

    def __init__(self, specs: Sequence[TableSpec], index: int, shards: int, epoch: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._capacities = {spec.name: max(1, share(spec.capacity, shards, index)) for spec in specs}
        self._tables = {spec.name: self._empty(spec) for spec in specs}
        self._epoch = epoch
        self._floor = self._receipts_kept = 0
        self._receipts: dict[int, Receipt] = {}
        self._revoked: set[Grant] = set()

    def insert(self, receipt: Receipt, payloads: Mapping[str, bytes]) -> Sizes | None:
        """Stores all that came of one grant, or nothing. None if the grant is void.

        Steps that the shard already holds are dropped, so a retry counts nothing twice.
        """
        grant = receipt.grant
        if grant.epoch != self._epoch or grant in self._revoked or grant.start < self._floor:
            return None
        if grant.start not in self._receipts:
            self.write(payloads)
            self._receipts[grant.start] = receipt
        elif self._receipts[grant.start].grant != grant:
            return None
        self._floor = max(self._floor, grant.floor)
        if len(self._receipts) > 2 * self._receipts_kept:  # Not each time, as there is one for each actor.
            self._receipts = {start: held for start, held in self._receipts.items() if start >= self._floor}
            self._revoked = {revoked for revoked in self._revoked if revoked.start >= self._floor}
            self._receipts_kept = len(self._receipts)
        return self.sizes()

    def settle(self, grant: Grant) -> Receipt | None:
        """The receipt of a grant whose actor is lost. If there is none yet, there never will be."""
        receipt = self._receipts.get(grant.start)
        if receipt and receipt.grant == grant:
            return receipt
        self._revoked.add(grant)
        return None

    def write(self, payloads: Mapping[str, bytes]) -> Sizes:
        """Stores encoded trajectories that count as no steps: a learner's, or a checkpoint's."""
        for name, trajectories in {n: Trajectories.decode(data) for n, data in payloads.items()}.items():
            self._tables[name].insert(trajectories)
        return self.sizes()

    def sample(self, draws: Sequence[Draw]) -> list[Arrays]:
        return [*map(self._gather, draws)]

    def unread(self, table: str) -> int:
        """How many rows no `Stream` has had."""
        return cast(Table, self._tables[table]).unread

    def reprioritise(self, rows: Arrays) -> tuple[int, float]:
        """Gives rows of experience new priorities. Returns the table's `holder`, and its sum of priorities."""
        table = cast(PrioritisedTable, self._tables[EXPERIENCE])
        if rows:
            table.reprioritise(rows)
        return table.holder, table.total

    def sizes(self) -> Sizes:
        return {name: dict(table.counts) for name, table in self._tables.items()}

    def start_phase(self) -> Sizes:
        """Empties the tables that do not outlive a phase."""
        for name, table in self._tables.items():
            if not table.spec.persistent:
                self._tables[name] = self._empty(table.spec)
            elif isinstance(table, FifoTable):
                table.skip_unread()
        return self.sizes()

    def cut(self, known: Mapping[str, set[Page]]) -> ShardCut:
        """Fixes the contents for a checkpoint. `page` then gives those that are not `known` already."""
        experience = self._tables.get(EXPERIENCE)
        return ShardCut(
            pages={name: table.cut(known.get(name, set())) for name, table in self._tables.items()},
            seen={name: table.seen for name, table in self._tables.items()},
            sizes=self.sizes(),
            receipts=[held for start, held in self._receipts.items() if start >= self._floor],
            priorities=experience.priorities() if isinstance(experience, PrioritisedTable) else {},
        )

    def page(self, table: str, page: Page) -> tuple[int, bytes]:
        """How many rows the page has, and its encoded trajectories."""
        trajectories = self._tables[table].page(page)
        return len(trajectories), trajectories.encode()

    def save_page(self, table: str, page: Page, folder: StorePath) -> tuple[int, str]:
        """Writes it to a store. Returns how many rows it has, and its file's name."""
        count, data = self.page(table, page)
        (folder / (digest := digest_of(data))).write_bytes(data)
        return count, digest

    def load_page(self, table: str, digest: str, rows: range, folder: StorePath) -> bool:
        """Whether the page was there, and whole."""
        try:
            trajectories = Trajectories.decode(read_page(folder, digest))
        except DamagedDataError:
            return False
        self._tables[table].insert(trajectories.rows(rows.start, rows.stop))
        return True

    def remember(self, seen: Mapping[str, int], priorities: Sequence[Arrays] = ()) -> Sizes:
        """Ends a restore. Reservoirs learn how much they had been offered, so that they stay uniform."""
        for name, table in self._tables.items():
            if priorities and isinstance(table, PrioritisedTable):
                table.restore(concatenate(priorities))
            if not isinstance(table, FifoTable):
                table.seen = max(table.seen, seen.get(name, 0))
            elif name in (EXPERIENCE, WATCHED):  # The control, or the detector, has had these rows.
                table.skip_unread()
        return self.sizes()

    def _gather(self, draw: Draw) -> Arrays:
        table, view = self._tables[draw.table], draw.view
        if isinstance(view, Recalled):
            return cast(BudgetTable, table).recall(view, draw.count, draw.weights)
        if isinstance(view, Episodes):
            if not (isinstance(table, FifoTable) and {EPISODE, STEP} <= table.steps.keys()):
                raise RunError(f"table {draw.table} cannot give Episodes. That needs a FIFO with {EPISODE} and {STEP}.")
            return view.gather(table, *table.newest(draw.count))
        if draw.by_priority:
            positions, slots, columns = cast(PrioritisedTable, table).draw(draw.count)
            return view.gather(cast(Table, table), positions, slots) | columns
        assert isinstance(table, Table)
        return view.gather(
            table, *(table.read(draw.count) if isinstance(view, Stream) else table.locate(draw.count, draw.weights))
        )

    def _empty(self, spec: TableSpec) -> Table | BudgetTable:
        capacity = self._capacities[spec.name]
        if spec.removal == "budget":
            return BudgetTable(spec, capacity, self._rng)
        if spec.removal == "reservoir":
            return ReservoirTable(spec, capacity, self._rng)
        return (PrioritisedTable if spec.prioritised else FifoTable)(spec, capacity, self._rng)
