"""Keeps the number of actors where it is wanted, and no role waiting for room for ever."""

import json
import math
import time
from typing import Any

from habitus.core.errors import RunError
from habitus.orchestration.coordinator.actor_pool import ActorPool
from habitus.orchestration.coordinator.demand import Demand
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.coordinator.learner_pool import LearnerPool
from habitus.orchestration.runtime.capacity import usable_cpus
from habitus.orchestration.runtime.fleet import Worker
from habitus.orchestration.storage.run_directory import RunDirectory

_TICK_SECONDS = 0.5
_SCALING_SECONDS = 4.0
_PLACING_SECONDS = 10.0
"""Past this, a process that has not started may have no room."""


class Autoscaler:
    def __init__(self, epoch: Epoch, directory: RunDirectory) -> None:
        self._epoch, self._directory = epoch, directory
        self._config = epoch.plan.config.actors
        self._pools: tuple[ActorPool, LearnerPool] | None = None
        self._asked: int | str | None = None
        self._demand = Demand(patience=5)
        self._ticked_at = self._scaled_at = time.monotonic()
        self._unplaced = 0
        self._awaited: Worker[Any] | None = None

    def manage(self, actors: ActorPool, learners: LearnerPool) -> None:
        self._pools = actors, learners
        self._follow_request(actors)

    def tick(self) -> None:
        now = time.monotonic()
        if self._epoch.fleet.runtime.serial or now - self._ticked_at < _TICK_SECONDS:
            return
        self._ticked_at = now
        self._check_room(now)
        if self._pools:
            self._follow_request(self._pools[0])
            if self._asked == "auto" and now - self._scaled_at > _SCALING_SECONDS:
                self._follow_learners(*self._pools)

    def _follow_request(self, actors: ActorPool) -> None:
        request = self._directory.request(self._directory.scale_request)
        asked = json.loads(request)["actors"] if request else self._config.count
        if asked != self._asked:
            self._asked = asked
            self._scale(actors, max(actors.target, self._config.min) if asked == "auto" else asked, "asked")

    def _follow_learners(self, actors: ActorPool, learners: LearnerPool) -> None:
        starting = any(worker.identity and not worker.ready for worker in actors.workers)
        if starting or not (actors.rate.work and learners.rate.work):
            return
        self._scaled_at = time.monotonic()
        ledger = self._epoch.ledger
        ratio = ledger.pacing.updates_per_step
        actor_steps, updates = actors.rate.take(), learners.rate.take()
        most = min(self._config.max, self._epoch.plan.useful_envs(self._epoch.phase), self._fitting(actors))
        wanted = self._demand.actors(
            actors.target, actor_steps, updates / ratio if ratio else math.inf, self._config.min, most
        )
        self._scale(actors, wanted, "auto")

    def _scale(self, actors: ActorPool, wanted: int, cause: str) -> None:
        events, target = self._epoch.events, min(wanted, self._fitting(actors))
        if target < wanted:
            events.record(
                "actors_limited",
                f"Running {target} of the {wanted} actors asked for: no more fit {usable_cpus()} CPUs at "
                f"{actors.resources.cpus:g} each (actors.cpus).",
                asked=wanted,
                actors=target,
            )
        if actors.target and target != actors.target:
            events.record("scaled", f"Scaling from {actors.target} to {target} actors.", actors=target, cause=cause)
        actors.scale(target)

    def _fitting(self, actors: ActorPool) -> int:
        runtime = self._epoch.fleet.runtime
        if runtime.private and not runtime.serial:
            return max(1, int(usable_cpus() / actors.resources.cpus))
        return 10_000

    def _check_room(self, now: float) -> None:
        fleet = self._epoch.fleet
        actors = self._pools[0].workers if self._pools else []
        unplaced = [w for w in fleet.workers if not w.identity and now - w.since > _PLACING_SECONDS]
        running = sum(bool(worker.identity) for worker in actors)
        # Those that were asked for a moment later wait behind the first that is overdue.
        overdue = running and any(worker in actors for worker in unplaced)
        spare = [worker for worker in actors if overdue and not worker.identity]
        # On a machine of the run's own, no more actors are started than fit, so these are only slow to start.
        if len(spare) > self._unplaced and not fleet.runtime.private:
            message = f"Running {running} actors, while {len(spare)} more wait for room: "
            self._epoch.events.record(
                "actors_limited", f"{message}{fleet.runtime.shortage(spare[0].resources)}.", actors=running
            )
        self._unplaced = len(spare)
        if essential := [worker for worker in unplaced if worker not in spare]:
            self._await_room(essential[0], now - essential[0].since)

    def _await_room(self, worker: Worker[Any], waited: float) -> None:
        """Any cluster is waited for, since Ray does not tell whether an autoscaler, or a person, will add a node."""
        fleet, limit = self._epoch.fleet, self._epoch.plan.config.cluster.wait_seconds
        runtime, placed = fleet.runtime, [other.resources for other in fleet.workers if other.identity]
        remedy = None
        if runtime.private and not runtime.could_fit(worker.resources, placed):
            remedy = "Ask for less."
        elif waited > limit:
            remedy = "Add a node, ask for less, or raise cluster.wait_seconds to wait longer."
        if remedy:
            shortage = runtime.shortage(worker.resources)
            raise RunError(f"there is no room for {worker.name} after {waited:.0f} s: {shortage}. {remedy}")
        # On a machine of the run's own, what fits is only slow to start.
        if worker is not self._awaited and not runtime.private:
            self._awaited = worker
            self._epoch.events.record(
                "waiting_for_room",
                f"Waiting up to {limit:,g} s (cluster.wait_seconds) for room for {worker.name}: "
                f"{runtime.shortage(worker.resources)}.",
                name=worker.name,
            )
