"""Draws blocks of batches from all shards, one block ahead of need."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from habitus.core.errors import RunError, suggest
from habitus.core.messages import Future, Peer, Sizes
from habitus.core.spaces import Arrays, concatenate
from habitus.learners.engine.batches import IMPORTANCE, Request
from habitus.replay.prioritised import HOLDER, PRIORITY
from habitus.replay.shard import Draw, ReplayShard
from habitus.replay.views import Episodes


@dataclass(frozen=True)
class Shards:
    """The shards that are up, and what each held when it last said."""

    peers: Sequence[Peer[ReplayShard]]
    sizes: Sequence[Sizes]

    def counts(self, table: str) -> Counter[int]:
        return sum((Counter(sizes[table]) for sizes in self.sizes), Counter())

    def rows(self) -> dict[str, int]:
        return {table: self.counts(table).total() for table in self.sizes[0]}

    def check(self, request: Request, asker: str) -> None:
        """Refuses a request that nothing can be drawn for."""
        if request.table not in self.sizes[0]:
            raise RunError(f"{asker} asks for a table called {request.table}. {suggest(request.table, self.sizes[0])}")
        if not any(request.tasks is None or task in request.tasks for task in self.counts(request.table)):
            raise RunError(
                f"{asker} asks for rows of the table {request.table}, which has none"
                f"{'' if request.tasks is None else ' of those tasks'}. Ask only once moment.rows says that it has."
            )


@dataclass(frozen=True)
class _Fetch:
    requests: Sequence[Request]
    updates: int
    replies: list[tuple[Future[list[Arrays]], list[int]]]
    """For each shard that was asked: its answer, and which requests that covers."""


class Prefetcher:
    def __init__(self, learners: int, seed: int) -> None:
        self._learners = learners
        self._rng = np.random.default_rng(seed)
        self._ahead: _Fetch | None = None
        self._owed: list[Arrays] = []
        """Priorities that the shards have yet to hear."""
        self._holders: list[int] = []

    def reprioritise(self, rows: Arrays) -> None:
        """They go to their shards before the next draw, raised to its exponent."""
        self._owed.append(rows)

    def take(self, shards: Shards, requests: Sequence[Request], updates: int, ahead: bool) -> list[Arrays]:
        """For each request, columns of shape [batches, this learner's share of the size, ...]."""
        fetch, self._ahead = self._ahead, None
        if fetch is None or fetch.requests != requests or fetch.updates < updates:
            fetch = self._ask(shards, requests, updates)
        parts: list[list[Arrays]] = [[] for _ in requests]
        for reply, covered in fetch.replies:
            for index, part in zip(covered, reply.result(), strict=True):
                parts[index].append(part)
        if ahead and not any(request.in_order for request in requests):  # A stream's next rows are yet to come.
            self._ahead = self._ask(shards, requests, fetch.updates)
        return [self._mix(part, request, request.count(updates)) for part, request in zip(parts, requests, strict=True)]

    def drop(self) -> None:
        """Forgets what was fetched ahead."""
        self._ahead = None

    def _ask(self, shards: Shards, requests: Sequence[Request], updates: int) -> _Fetch:
        draws: list[dict[int, Draw]] = [{} for _ in shards.peers]
        for index, request in enumerate(requests):
            weights = {
                task: 1 / rows if request.balanced else 1.0
                for task, rows in shards.counts(request.table).items()
                if request.tasks is None or task in request.tasks
            }
            held = [sizes[request.table] for sizes in shards.sizes]
            mass = np.array([sum(rows * weights.get(task, 0) for task, rows in h.items()) for h in held])
            total = request.count(updates) * self._share(request)
            if isinstance(request.view, Episodes):
                counts = request.size * (mass > 0)
            elif request.priorities:
                mass = self._send_priorities(shards, request.priorities.exponent)
                counts = self._rng.multinomial(total, mass / mass.sum())
            elif request.in_order:
                unread = np.array(
                    [reply.result() for reply in [p.call(ReplayShard.unread, request.table) for p in shards.peers]]
                )
                counts = _apportion(total, unread if unread.any() else mass)
            else:
                counts = self._rng.multinomial(total, mass / mass.sum())
            uniform = not request.balanced and request.tasks is None
            for shard in np.flatnonzero(counts):
                draws[shard][index] = Draw(
                    request.table,
                    request.view,
                    int(counts[shard]),
                    None if uniform else weights,
                    bool(request.priorities),
                )
        asked = [(peer, wanted) for peer, wanted in zip(shards.peers, draws, strict=True) if wanted]
        return _Fetch(requests, updates, [(peer.call(ReplayShard.sample, [*w.values()]), [*w]) for peer, w in asked])

    def _mix(self, parts: list[Arrays], request: Request, batches: int) -> Arrays:
        if isinstance(request.view, Episodes):
            rows = request.view.assemble(concatenate(parts), request.size)
            if not len(rows["task"]):
                raise RunError(f"no whole episode fits in the {request.size:,} steps that are read of {request.table}.")
            return {name: column[None].repeat(batches, axis=0) for name, column in rows.items()}
        total = sum(len(part["task"]) for part in parts)
        order = np.arange(total) if request.in_order else self._rng.permutation(total)
        order = order[: batches * self._share(request)].reshape(batches, -1)
        block = {name: np.concatenate([part[name] for part in parts]).take(order, axis=0) for name in parts[0]}
        if request.priorities:  # The weights are scaled so that the largest of each batch is 1.
            priority = block.pop(PRIORITY)
            block[IMPORTANCE] = (priority.min(1, keepdims=True) / priority) ** request.priorities.correction
        return block

    def _send_priorities(self, shards: Shards, exponent: float) -> np.ndarray:
        """Returns each shard's sum of them. If a shard has come or gone, some rows keep their old ones."""
        owed, self._owed = concatenate(self._owed) if self._owed else {}, []
        owed |= {PRIORITY: owed[PRIORITY] ** exponent} if owed else {}
        replies = [
            peer.call(ReplayShard.reprioritise, {name: its[owed[HOLDER] == holder] for name, its in owed.items()})
            for peer, holder in zip(shards.peers, chain(self._holders, repeat(-1)), strict=False)
        ]
        holders, sums = zip(*(reply.result() for reply in replies), strict=True)
        self._holders = [*holders]
        return np.array(sums)

    def _share(self, request: Request) -> int:
        return -(-request.size // self._learners)


def _apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    return np.diff(np.rint(total * weights.cumsum() / weights.sum()).astype(int), prepend=0)
