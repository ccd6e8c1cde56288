"""Takes one consistent cut of ledger, learner, replay and logs, and streams it to disk."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from habitus.orchestration.actor_pool import ActorPool
from habitus.orchestration.checkpoints import Checkpoint, CheckpointStore, StoredPage
from habitus.orchestration.epoch import Epoch
from habitus.orchestration.evaluations import Evaluations
from habitus.orchestration.learner_pool import LearnerPool
from habitus.orchestration.shard_pool import Shard, ShardPool
from habitus.replay.shard import ShardCut
from habitus.replay.table import Page


@dataclass
class Checkpointer:
    epoch: Epoch
    store: CheckpointStore
    learners: LearnerPool
    shards: ShardPool
    actors: ActorPool
    evaluations: Evaluations
    wait: Callable[[Callable[[], bool], str], None]
    """Acts on answers, and grants nothing, until a condition holds."""

    def cut(self, closed: bool) -> Iterator[None] | None:
        """Fixes the checkpoint's contents, without waiting for any actor. None if a shard is lost meanwhile.

        The iterator then writes it. Grants may go on while it does; it ends early if a shard is lost.
        """
        began = time.monotonic()
        epoch, state = self.epoch, list[bytes]()
        epoch.fleet.call(self.learners.workers[0], "save", then=state.append)
        self.wait(lambda: bool(state) and self.shards.whole, "the learners and shards, to take a checkpoint")

        shards, cuts = list(self.shards.shards), dict[Shard, ShardCut]()
        for shard in shards:
            known = {table: {page for name, page in shard.saved if name == table} for table in shard.sizes}
            epoch.fleet.call(shard.worker, "cut", known, then=partial(cuts.__setitem__, shard))
        # No actor is heard meanwhile: it could report steps that reached its shard after the cut.
        while len(cuts) < len(shards) and all(shard.up for shard in shards):
            epoch.fleet.poll(shard.worker for shard in shards)
        if not all(shard.up for shard in shards):
            return None
        for shard, cut in cuts.items():
            shard.sizes = cut.sizes
            for receipt in cut.receipts:
                self.actors.count(receipt)

        epoch.logs.flush(epoch.ledger.steps, self.evaluations.horizon)
        checkpoint = Checkpoint(
            phase=epoch.ledger.phase.index,
            closed=closed,
            ledger=epoch.ledger.state_dict(),
            learner=state[0],
            shards=len(shards),
            pages=[],
            seen=dict(sum((Counter(cut.seen) for cut in cuts.values()), Counter())),
            logs=epoch.logs.state_dict(),
            evaluations=self.evaluations.state_dict(),
        )
        return self._write(checkpoint, cuts, self.shards.counts(), time.monotonic() - began)

    def _write(
        self,
        checkpoint: Checkpoint,
        cuts: dict[Shard, ShardCut],
        rows: dict[str, dict[str, int]],
        paused: float,
    ) -> Iterator[None]:
        saved: dict[Shard, dict[tuple[str, Page], StoredPage]] = {shard: {} for shard in cuts}
        for shard, cut in cuts.items():
            for key in [(table, page) for table, pages in cut.pages.items() for page in pages]:
                if key in shard.saved:
                    saved[shard][key] = shard.saved[key]
                    continue
                answer: list[tuple[int, bytes]] = []
                self.epoch.fleet.call(shard.worker, "page", *key, then=answer.append)
                while not answer:
                    yield
                    if not shard.up:
                        return
                count, data = answer[0]
                saved[shard][key] = StoredPage(shard.index, key[0], count, self.store.write_page(data))
        self.store.commit(replace(checkpoint, pages=[page for pages in saved.values() for page in pages.values()]))
        for shard, pages in saved.items():
            shard.saved = pages
        self.epoch.events.record(
            "checkpoint",
            step=checkpoint.ledger["steps"],
            phase=checkpoint.phase,
            updates=checkpoint.ledger["updates"],
            replay=rows,
            paused_seconds=round(paused, 3),
        )
