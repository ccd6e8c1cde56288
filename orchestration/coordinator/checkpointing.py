"""Takes one consistent cut of ledger, learner, replay and logs, and has it written."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from habitus.core.events import CheckpointEvent, Listener
from habitus.core.spaces import concatenate
from habitus.learners.engine.learner import Learner
from habitus.orchestration.coordinator.actor_pool import ActorPool
from habitus.orchestration.coordinator.detection import Detection
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.coordinator.evaluations import Evaluations
from habitus.orchestration.coordinator.learner_pool import LearnerPool
from habitus.orchestration.coordinator.shard_pool import Shard, ShardPool
from habitus.orchestration.storage.checkpoints import Checkpoint, CheckpointStore, StoredPage
from habitus.replay.shard import ReplayShard, ShardCut


@dataclass
class Checkpointer:
    epoch: Epoch
    store: CheckpointStore
    learners: LearnerPool
    shards: ShardPool
    actors: ActorPool
    evaluations: Evaluations
    detection: Detection | None
    wait: Callable[[Callable[[], bool], str], None]
    """Acts on answers, and grants nothing, until a condition holds."""

    def cut(self, closed: bool) -> Iterator[None] | None:
        """Fixes the checkpoint's contents, without waiting for any actor. None if a shard is lost meanwhile.

        The iterator then writes it. Grants may go on while it does; it ends early if a shard is lost.
        """
        began = time.monotonic()
        epoch = self.epoch
        detection = self.detection.save(self.wait) if self.detection else {}
        state, distinct = self._learner_state()

        shards, cuts = [shard for shard in self.shards.shards if shard.up], dict[Shard, ShardCut]()
        # A shard that is being replaced keeps what the last checkpoint had of it.
        carried = [self.shards.stored(shard) for shard in self.shards.shards if not shard.up]
        down = {str(shard.index): self.shards.priorities(shard) for shard in self.shards.shards if not shard.up}
        for shard in shards:
            known = {table: {page for name, page in shard.saved if name == table} for table in shard.sizes}
            epoch.fleet.call(shard.worker, ReplayShard.cut, known, then=partial(cuts.__setitem__, shard))
        # No actor is heard meanwhile: it could report steps that reached its shard after the cut.
        while len(cuts) < len(shards) and all(shard.up for shard in shards):
            epoch.fleet.poll(shard.worker for shard in shards)
        if not all(shard.up for shard in shards):
            return None
        for shard, cut in cuts.items():
            shard.sizes = cut.sizes
            for receipt in cut.receipts:
                self.actors.count(receipt)

        epoch.logs.settle(self.evaluations.horizon)
        seen = [*(cut.seen for cut in cuts.values()), *(seen for _, seen in carried)]
        checkpoint = Checkpoint(
            phase=epoch.phase.index,
            closed=closed,
            ledger=epoch.ledger.state_dict(),
            learner=state,
            shards=len(self.shards.shards),
            pages=[page for pages, _ in carried for page in pages],
            seen=dict(sum(map(Counter, seen), Counter[str]())),
            logs=epoch.logs.state_dict(),
            evaluations=self.evaluations.state_dict(),
            curriculum=epoch.curriculum.state_dict(),
            callbacks=epoch.callbacks.state_dict(),
            priorities={index: concatenate(parts) for index, parts in down.items() if parts}
            | {str(shard.index): cut.priorities for shard, cut in cuts.items() if cut.priorities},
        )
        if epoch.hidden_phase:
            hidden = {"phase": epoch.ledger.phase.index, "changes": [*epoch.plan.changes], "detection": detection}
            checkpoint = replace(checkpoint, hidden=hidden | {"contexts": epoch.contexts.state_dict()})
        facts = {
            "replay": self.shards.counts(),
            "distinct_learner_states": distinct,
            "paused_seconds": round(time.monotonic() - began, 3),
        }
        return self._write(checkpoint, cuts, facts)

    def _learner_state(self) -> tuple[bytes, int]:
        """Rank 0's state, and how many different ones the ranks had."""
        fleet, workers = self.epoch.fleet, self.learners.workers
        state, fingerprints = list[bytes](), set[bytes]()
        fleet.call(workers[0], Learner.save, then=state.append)
        for worker in workers if len(workers) > 1 else ():
            fleet.call(worker, Learner.fingerprint, then=fingerprints.add)
        self.wait(lambda: self.learners.idle, "the learners, to take a checkpoint")
        if len(fingerprints) > 1:  # Unlike processors round the same step differently.
            self.learners.call(Learner.load, state[0])
            self.epoch.events.record(
                "note",
                "Note: the learners' states differed, so all go on from the first one's. That is harmless on unlike "
                "processors. Otherwise a part changes its state without an Optimiser or group.mean.",
            )
        return state[0], max(1, len(fingerprints))

    def _write(self, checkpoint: Checkpoint, cuts: dict[Shard, ShardCut], facts: dict[str, Any]) -> Iterator[None]:
        """The shards work side by side, each on one page at a time."""
        keys = {
            shard: [(table, page) for table, its in cut.pages.items() for page in its] for shard, cut in cuts.items()
        }
        known = {shard: dict(shard.saved) for shard in cuts}
        left = {shard: deque(key for key in keys[shard] if key not in known[shard]) for shard in cuts}
        busy = set[Shard]()

        def stored(shard: Shard, answer: tuple[int, bytes | str]) -> None:
            (count, page), key = answer, left[shard].popleft()
            digest = page if isinstance(page, str) else self.store.write_page(page)
            known[shard][key] = StoredPage(shard.index, key[0], digest, 0, count)
            busy.remove(shard)

        while unfinished := [shard for shard in cuts if left[shard]]:
            if not all(shard.up for shard in unfinished):
                return
            for shard in (shard for shard in unfinished if shard not in busy):
                busy.add(shard)
                (table, page), then = left[shard][0], partial(stored, shard)
                if folder := self.store.shared_pages:
                    self.epoch.fleet.call(shard.worker, ReplayShard.save_page, table, page, folder, then=then)
                else:
                    self.epoch.fleet.call(shard.worker, ReplayShard.page, table, page, then=then)
            yield
        saved = {shard: {key: known[shard][key] for key in keys[shard]} for shard in cuts}
        written = [page for pages in saved.values() for page in pages.values()]
        self.store.commit(replace(checkpoint, pages=checkpoint.pages + written))
        if self.shards.whole:
            self.shards.limit.worked()
        for shard, pages in saved.items():
            shard.saved = pages
        event = CheckpointEvent(checkpoint.ledger["steps"], checkpoint.phase, checkpoint.ledger["updates"])
        self.epoch.events.record("checkpoint", **asdict(event), **facts)
        self.epoch.events.publish(Listener.on_checkpoint, event)
