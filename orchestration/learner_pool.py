"""The coordinator's side of the learners, which all take the same calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

from habitus.core.specs import EXPERIENCE
from habitus.learners.agent import Broadcast
from habitus.learners.feeder import Shards
from habitus.learners.learner import Learner, Progress, Seat
from habitus.orchestration.actor_pool import Weights
from habitus.orchestration.epoch import Epoch
from habitus.orchestration.fleet import Worker
from habitus.orchestration.runtime import Needs
from habitus.orchestration.scaling import Rate


class LearnerLostError(Exception):
    """The weights since the last checkpoint are gone, or the group can no longer agree on them."""


class LearnerPool:
    def __init__(self, epoch: Epoch) -> None:
        self._epoch = epoch
        plan, runtime = epoch.plan, epoch.fleet.runtime
        config = plan.config.learners
        # Learners that share a batch make the update that one makes alone, so one thread needs only one.
        count = 1 if runtime.serial else config.count
        self.device = config.device
        cpus = 0 if runtime.private else config.threads
        needs = Needs(cpus=cpus, gpus=int(self.device == "cuda"), resources=config.resources)
        self.workers = [
            epoch.fleet.start(
                f"learner {rank}",
                needs,
                config.timeout_seconds,
                (
                    Learner,
                    plan.run,
                    plan.config.kinds,
                    Seat(rank, count, self.device, config.threads, plan.block, epoch.number),
                ),
                on_lost=self._lost,
            )
            for rank in range(count)
        ]
        self.broadcast = Broadcast({}, {}, "control")
        self.rate = Rate()
        """Updates of the group, while it is busy."""
        self._shared: dict[str, Weights] = {}
        self._published_at = epoch.ledger.updates
        # No two epochs share a version, so an actor can tell weights apart by the number alone.
        self._version = epoch.number << 32

    @property
    def idle(self) -> bool:
        return not any(worker.load for worker in self.workers)

    def call(self, method: str, *arguments: Any, then: Callable[[Any], None] | None = None) -> None:
        """`then` gets the answer of rank 0."""
        for rank, worker in enumerate(self.workers):
            self._epoch.fleet.call(worker, method, *arguments, then=None if rank else then)

    def connect(self) -> None:
        def join(meeting_point: tuple[str, int]) -> None:
            for worker in self.workers:
                assert worker.identity
                self._epoch.fleet.call(worker, "join", worker.identity.address, meeting_point, 2 * worker.timeout)

        first = self.workers[0]
        if len(self.workers) > 1 and first.identity:
            self._epoch.fleet.call(first, "listen", first.identity.address, then=join)

    def publish(self, broadcast: Broadcast) -> None:
        self.broadcast, self._shared, self._published_at = broadcast, {}, self._epoch.ledger.updates

    def acting_weights(self, warming_up: bool) -> Weights:
        """The newest weights to act with, which are put in the object store when first asked for."""
        policy = self.broadcast.warmup if warming_up else "control"
        if policy not in self._shared:
            self._version += 1
            snapshot = self._epoch.fleet.runtime.share(self.broadcast.policies[policy])
            self._shared[policy] = Weights(self._version, snapshot, self._published_at)
        return self._shared[policy]

    def grant(self, shards: Shards) -> None:
        epoch, ledger = self._epoch, self._epoch.ledger
        while ledger.owed_updates and shards.rows()[EXPERIENCE]:
            if not epoch.fleet.runtime.serial and max(worker.load for worker in self.workers) >= epoch.depth:
                return
            count = ledger.grant_updates(epoch.plan.block)
            self.call("update", ledger.phase, ledger.progress, shards, count, then=partial(self._updated, count))
            if epoch.fleet.runtime.serial and ledger.pacing.updates_per_step is None:
                return

    def report(self, progress: Progress) -> None:
        for role, count in progress.skipped.items():
            message = f"Warning: skipped {count} updates of {role}, whose gradients were not finite."
            self._epoch.events.record("updates_skipped", message, role=role, updates=count)

    def _updated(self, granted: int, progress: Progress) -> None:
        self._epoch.ledger.settle_updates(granted, progress.updates)
        self._epoch.logs.gather(progress.metrics)
        self.rate.add(progress.updates, progress.seconds)
        self.report(progress)
        if progress.broadcast:
            self.publish(progress.broadcast)

    def _lost(self, worker: Worker, reason: str) -> None:
        raise LearnerLostError(f"{worker.name} ({reason})")
