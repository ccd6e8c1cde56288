"""The coordinator's side of the watcher: it has the new steps looked at, and keeps what the detector believes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from habitus.learners.engine.boundaries import DetectorKind
from habitus.learners.engine.prefetcher import Shards
from habitus.learners.engine.watcher import Belief, Watcher
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.runtime.fleet import LossLimit, Worker
from habitus.orchestration.runtime.hosts import Resources

_LEAST_STEPS = 32
_MOST_BEHIND = 256


class Detection:
    def __init__(self, epoch: Epoch, kind: DetectorKind, state: Mapping[str, Any]) -> None:
        """`state` is from `save`, or empty for a fresh start."""
        self._epoch, self._kind = epoch, kind
        self._saved = {"context": 0, "detector": None, **state}
        self._watched = epoch.ledger.steps
        self._limit = LossLimit("the watcher")
        self._start()

    @property
    def idle(self) -> bool:
        return self.worker.ready and not self.worker.load

    @property
    def behind(self) -> bool:
        """Whether the actors must wait. If they never did, a change would be noticed later on a busier machine."""
        return self._epoch.ledger.steps > self._watched + _MOST_BEHIND

    def watch(self, shards: Shards) -> None:
        steps = self._epoch.ledger.steps
        if self.idle and steps >= self._watched + _LEAST_STEPS:
            self._epoch.fleet.call(self.worker, Watcher.watch, shards.peers, then=partial(self._heard, steps))

    def save(self, wait: Callable[[Callable[[], bool], str], None]) -> dict[str, Any]:
        def saved(detector: bytes) -> None:
            self._saved = {"context": self.context, "detector": detector}

        if (worker := self.worker).ready:  # Otherwise it is about to start from the last one.
            self._epoch.fleet.call(worker, Watcher.save, then=saved)
            wait(lambda: not worker.load, "the watcher, to take a checkpoint")
        return self._saved

    def _start(self) -> None:
        plan = self._epoch.plan
        self.context: int = self._saved["context"]
        """The one that the detector believes in."""
        self.worker: Worker[Watcher] = self._epoch.fleet.start(
            "watcher",
            Resources(custom=plan.config.replay.resources, spread=True),
            plan.config.learners.timeout_seconds,
            partial(Watcher, plan.agent_run, self._kind, self._saved["detector"]),
            on_lost=self._lost,
        )

    def _heard(self, steps: int, belief: Belief | None) -> None:
        self._watched = steps
        self._limit.worked()
        if belief:
            self.context = belief.context
            self._epoch.logs.gather({f"boundaries/{name}": value for name, value in belief.metrics.items()})

    def _lost(self, worker: Worker[Watcher], reason: str) -> None:
        message = f"Lost the watcher ({reason}); it goes on from the last checkpoint."
        self._epoch.events.record("watcher_lost", message, reason=reason)
        self._limit.lost(reason)
        self._start()
