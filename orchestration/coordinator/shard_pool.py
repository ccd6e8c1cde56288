"""The coordinator's side of the shards: their sizes, their replacement, and their part of a checkpoint."""

import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from habitus.core.errors import DamagedDataError, RunError
from habitus.core.messages import Sizes
from habitus.core.seeds import derive_seed
from habitus.core.spaces import Arrays
from habitus.core.trajectories import Trajectories
from habitus.learners.engine.prefetcher import Shards
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.runtime.fleet import LossLimit, Worker
from habitus.orchestration.runtime.hosts import Resources
from habitus.orchestration.storage.checkpoints import SAME_STORE, CheckpointStore, StoredPage
from habitus.replay.shard import ReplayShard, share
from habitus.replay.table import Page

_STEADY_SECONDS = 120.0
"""A shard that lasted this long did not die of something that its replacement will meet at once."""


@dataclass(eq=False)
class Shard:
    index: int
    worker: Worker[ReplayShard]
    sizes: Sizes
    up: bool = False
    """Whether it is restored, and takes grants."""
    started: float = field(default_factory=time.monotonic)
    granted: int = 0
    saved: dict[tuple[str, Page], StoredPage] = field(default_factory=dict)
    """Its pages that the latest checkpoint has."""

    def rows(self) -> dict[str, int]:
        return {table: sum(counts.values()) for table, counts in self.sizes.items()}

    def resize(self, sizes: Sizes) -> None:
        self.sizes = sizes


class ShardPool:
    def __init__(self, epoch: Epoch, store: CheckpointStore) -> None:
        self._epoch, self._store = epoch, store
        self._starts = itertools.count()
        self.limit = LossLimit("a shard")
        self.on_lost: Callable[[Shard], None] = lambda _: None
        self.shards = [self._start(index, held=None) for index in range(epoch.plan.config.replay.shards)]

    @property
    def whole(self) -> bool:
        return all(shard.up for shard in self.shards)

    @property
    def idle(self) -> bool:
        return not any(shard.worker.load for shard in self.shards if shard.up)

    def view(self) -> Shards | None:
        up = [shard for shard in self.shards if shard.up]
        return Shards([shard.worker.peer for shard in up], [shard.sizes for shard in up]) if up else None

    def emptiest(self) -> Shard | None:
        """The shard that should take the next grant."""
        return min((shard for shard in self.shards if shard.up), key=lambda shard: shard.granted, default=None)

    def counts(self) -> dict[str, dict[str, int]]:
        """Rows by table and task name."""
        view, plan = self.view() or Shards([], []), self._epoch.plan
        tasks = plan.agent_run.tasks
        return {
            table.name: {tasks[task].name: rows for task, rows in sorted(view.counts(table.name).items())}
            for table in plan.tables
        }

    def refresh(self) -> None:
        """Asks for the sizes, which learners change without telling."""
        for shard in (shard for shard in self.shards if shard.up):
            self._epoch.fleet.call(shard.worker, ReplayShard.sizes, then=shard.resize)

    def start_phase(self) -> None:
        lasting = {table.name for table in self._epoch.plan.tables if table.persistent}
        for shard in self.shards:
            shard.saved = {key: page for key, page in shard.saved.items() if page.table in lasting}
            if not shard.up:  # It is taking in the last phase's experience, so it starts over.
                self._epoch.fleet.stop(shard.worker)
                self.shards[shard.index] = self._start(shard.index, held=None)
            else:
                self._epoch.fleet.call(shard.worker, ReplayShard.start_phase, then=shard.resize)

    def stored(self, shard: Shard) -> tuple[list[StoredPage], dict[str, int]]:
        """A shard's part of the latest checkpoint: its pages, and how much each of its tables had seen."""
        checkpoint, count = self._store.latest, len(self.shards)
        if checkpoint is None:
            return [], {}
        same_phase = checkpoint.agent_phase == self._epoch.ledger.phase.index
        wanted = {table.name for table in self._epoch.plan.tables if same_phase or table.persistent}
        pages = [page for page in checkpoint.deal(count, shard.index) if page.table in wanted]
        return pages, {table: share(checkpoint.seen.get(table, 0), count, shard.index) for table in wanted}

    def priorities(self, shard: Shard) -> list[Arrays]:
        """Those of the latest checkpoint that may be of that shard's rows."""
        if (checkpoint := self._store.latest) is None:
            return []
        dealt_anew = checkpoint.shards != len(self.shards)
        return [its for index, its in checkpoint.priorities.items() if dealt_anew or index == str(shard.index)]

    def _start(self, index: int, held: dict[str, int] | None) -> Shard:
        epoch, plan = self._epoch, self._epoch.plan
        config = plan.config.replay
        seed = derive_seed(plan.run.seed, "shard", epoch.number, next(self._starts))
        memory = 0 if epoch.fleet.runtime.private else plan.replay_bytes // config.shards
        worker = epoch.fleet.start(
            f"shard {index}",
            Resources(memory=memory, custom=config.resources, spread=True),
            config.timeout_seconds,
            partial(ReplayShard, plan.tables, index, config.shards, epoch.number, seed),
            on_lost=lambda _, reason: self._replace(shard, held, reason),
            on_ready=lambda _: self._restore(shard, held),
        )
        shard = Shard(index, worker, {table.name: {} for table in plan.tables})
        return shard

    def _replace(self, shard: Shard, held_before: dict[str, int] | None, reason: str) -> None:
        held = shard.rows() if shard.up else held_before
        shard.up = False
        self._epoch.events.record(
            "shard_lost", f"Lost {shard.worker.name} ({reason}).", shard=shard.index, reason=reason, rows=held
        )
        if time.monotonic() - shard.started > _STEADY_SECONDS:
            self.limit.worked()
        self.limit.lost(reason, len(self.shards))
        self.on_lost(shard)
        self.shards[shard.index] = self._start(shard.index, held)

    def _restore(self, shard: Shard, held: dict[str, int] | None) -> None:
        """A page at a time, which the shard reads from a store, and is sent from a disk."""
        (pages, seen), priorities = self.stored(shard), self.priorities(shard)
        call, left, folder = self._epoch.fleet.call, iter(pages), self._store.shared_pages

        def loaded(page: StoredPage, whole: bool) -> None:
            if not whole and self._read(page) is not None:
                raise RunError(
                    f"{shard.worker.name} cannot read {folder}/{page.digest}, and the head can. {SAME_STORE}"
                )
            send()

        def send(_: object = None) -> None:
            for page in left:
                if folder:
                    rows = range(page.start, page.stop)
                    return call(
                        shard.worker,
                        ReplayShard.load_page,
                        page.table,
                        page.digest,
                        rows,
                        folder,
                        then=partial(loaded, page),
                    )
                if (found := self._read(page)) is not None:
                    return call(shard.worker, ReplayShard.write, {page.table: found.encode()}, then=send)
            return call(shard.worker, ReplayShard.remember, seen, priorities, then=partial(self._open, shard, held))

        send()

    def _open(self, shard: Shard, held: dict[str, int] | None, sizes: Sizes) -> None:
        shard.granted = min((other.granted for other in self.shards if other.up), default=0)
        shard.sizes, shard.up = sizes, True
        if held is not None:
            missing = dict(Counter(held) - Counter(shard.rows()))
            self._epoch.events.record(
                "shard_replaced",
                f"Replaced {shard.worker.name}: it holds {sum(shard.rows().values()):,} rows from the last "
                f"checkpoint, {sum(missing.values()):,} fewer than before. Later steps are not collected again.",
                shard=shard.index,
                rows=shard.rows(),
                rows_lost=missing,
            )

    def _read(self, page: StoredPage) -> Trajectories | None:
        try:
            return Trajectories.decode(self._store.read_page(page.digest)).rows(page.start, page.stop)
        except DamagedDataError as error:
            self._epoch.events.record("replay_lost", f"Warning: {error}; its rows are lost.")
            return None
