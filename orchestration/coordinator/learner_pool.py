"""The coordinator's side of the learners, which all take the same calls."""

from collections.abc import Callable
from functools import partial

from habitus.core.messages import Arguments, T
from habitus.core.specs import EXPERIENCE
from habitus.core.stopwatch import busy
from habitus.learners.engine.learner import Learner, Membership, Progress
from habitus.learners.engine.parts import Moment
from habitus.learners.engine.prefetcher import Shards
from habitus.learners.engine.reports import Broadcast
from habitus.orchestration.config.execution import decide_execution
from habitus.orchestration.coordinator.actor_pool import Weights
from habitus.orchestration.coordinator.demand import Rate
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.runtime.fleet import Worker
from habitus.orchestration.runtime.hosts import Resources


class LearnerLostError(Exception):
    """The weights since the last checkpoint are gone, or the group can no longer agree on them."""


class LearnerPool:
    def __init__(self, epoch: Epoch) -> None:
        self._epoch = epoch
        plan, runtime = epoch.plan, epoch.fleet.runtime
        config = plan.config.learners
        # Learners that share a batch make the update that one makes alone, so one thread needs only one.
        count = 1 if runtime.serial else config.count
        self.device, self.execution = config.device, decide_execution(plan, runtime)
        cpus = 0 if runtime.private else self.execution.threads
        resources = Resources(cpus=cpus, gpus=int(self.device == "cuda"), custom=config.resources)
        self.workers = [
            epoch.fleet.start(
                f"learner {rank}",
                resources,
                config.timeout_seconds,
                partial(
                    Learner,
                    plan.agent_run,
                    plan.in_phase(epoch.ledger.phase.index).kinds,
                    Membership(rank, count, self.device, epoch.number),
                    self.execution,
                ),
                on_lost=self._lost,
                graceful=False,  # It may be waiting for a learner that is lost, and has nothing that would outlive it.
            )
            for rank in range(count)
        ]
        self.broadcast = Broadcast({}, {})
        self.rate = Rate()
        """Updates of the group, while it is busy."""
        self._shared: dict[str, Weights] = {}
        self._published_at = epoch.ledger.updates
        # No two epochs share a version, so an actor can tell weights apart by the number alone.
        self._version = epoch.number << 32

    @property
    def idle(self) -> bool:
        return not any(worker.load for worker in self.workers)

    def call(
        self,
        method: Callable[[Learner, *Arguments], T],
        *arguments: *Arguments,
        then: Callable[[T], object] | None = None,
    ) -> None:
        """`then` gets the answer of rank 0."""
        for rank, worker in enumerate(self.workers):
            self._epoch.fleet.call(worker, method, *arguments, then=None if rank else then)

    def connect(self) -> None:
        def join(meeting_point: tuple[str, int]) -> None:
            for worker in self.workers:
                assert worker.identity
                self._epoch.fleet.call(worker, Learner.join, worker.identity.address, meeting_point, 2 * worker.timeout)

        first = self.workers[0]
        if len(self.workers) > 1 and first.identity:
            self._epoch.fleet.call(first, Learner.listen, first.identity.address, then=join)

    def refresh(self) -> None:
        """Asks for the weights as they are after all the calls so far."""
        self.call(Learner.report, self._epoch.ledger.phase, then=self._absorb)

    def acting_weights(self, policy: str) -> Weights:
        """The newest weights to act with, which are put in the object store when first asked for."""
        if policy not in self._shared:
            self._version += 1
            snapshot = self._epoch.fleet.runtime.share(self.broadcast.players[policy])
            self._shared[policy] = Weights(self._version, snapshot, self._published_at)
        return self._shared[policy]

    def grant(self, shards: Shards) -> None:
        epoch, ledger = self._epoch, self._epoch.ledger
        while ledger.owed_updates and shards.rows()[EXPERIENCE]:
            if not epoch.fleet.runtime.serial and max(worker.load for worker in self.workers) >= epoch.depth:
                return
            returns, rows = ledger.take_returns(), shards.rows()
            moment = Moment(
                *(ledger.phase, ledger.progress, rows, ledger.earnings, returns, ledger.update_progress),
                position=ledger.position,
                played=ledger.played,
            )
            count = ledger.grant_updates(self.execution.block)
            self.call(Learner.update, moment, shards, count, then=partial(self._updated, count))
            if epoch.fleet.runtime.serial and ledger.pacing.updates_per_step is None:
                return

    def note(self, progress: Progress) -> None:
        """Records where a call's time went, and what went wrong in it."""
        events = self._epoch.events
        events.time_use.add("learners", progress.seconds)
        for role, count in progress.report.skipped.items():
            message = f"Warning: skipped {count} updates of {role}, whose gradients were not finite."
            events.record("updates_skipped", message, role=role, updates=count)
        for problem in progress.report.problems:
            events.record("updates_slowed", f"Note: {problem}.")
        for choice in progress.report.choices:
            events.record("control_chosen", choice.message, **choice.facts)
        for warning in progress.report.warnings:
            events.record("warning", f"Warning: {warning}")

    def _updated(self, granted: int, progress: Progress) -> None:
        self._epoch.ledger.settle_updates(granted, progress.updates)
        self.rate.add(progress.updates, busy(progress.seconds))
        self._absorb(progress)

    def _absorb(self, progress: Progress) -> None:
        self.note(progress)
        self._epoch.logs.gather(progress.report.metrics)
        if progress.report.scores is not None:
            self._epoch.curriculum.sampler.scored(progress.report.scores)
        if progress.report.broadcast:
            self.broadcast, self._shared = progress.report.broadcast, {}
            self._published_at = self._epoch.ledger.updates - progress.behind

    def _lost(self, worker: Worker[Learner], reason: str) -> None:
        raise LearnerLostError(f"{worker.name} ({reason})")
