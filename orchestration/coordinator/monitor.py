"""Tells people how the run is going: status, summary, rates, and who waits for whom when nothing moves."""

import math
import time
from typing import Any

from habitus.core.stopwatch import Stopwatch
from habitus.orchestration.coordinator.actor_pool import ActorPool
from habitus.orchestration.coordinator.detection import Detection
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.coordinator.evaluations import Evaluations
from habitus.orchestration.coordinator.learner_pool import LearnerPool
from habitus.orchestration.coordinator.shard_pool import ShardPool
from habitus.orchestration.runtime.fleet import Worker
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.telemetry.progress import Display
from habitus.orchestration.telemetry.time_use import TimeUse

_STATUS_SECONDS = 0.5
_LOG_SECONDS = 2.0
_LEAST_POINTS = 50
_STALL_SECONDS = 20.0


class Monitor:
    def __init__(self, epoch: Epoch, directory: RunDirectory, display: Display) -> None:
        self._epoch, self._directory, self._display = epoch, directory, display
        self._pools: tuple[LearnerPool, ShardPool, ActorPool, Evaluations] | None = None
        self._detection: Detection | None = None
        self._first_counts = self._logged_counts = self._seen_counts = self._counts()
        self._logged_at = self._advanced_at = time.monotonic()
        self._written_at = 0.0
        self._patience = _STALL_SECONDS
        self._stall: str | None = None
        self._speed = (0.0, 0.0)
        self._stopwatch = Stopwatch(otherwise="training")
        self.timing = self._stopwatch.timing

    def follow(
        self,
        learners: LearnerPool,
        shards: ShardPool,
        actors: ActorPool,
        evaluations: Evaluations,
        detection: Detection | None,
    ) -> None:
        self._pools, self._detection = (learners, shards, actors, evaluations), detection

    def advanced(self) -> None:
        self._advanced_at, self._patience, self._stall = time.monotonic(), _STALL_SECONDS, None

    def tick(self, waiting_for: str | None) -> None:
        now, counts = time.monotonic(), self._counts()
        if counts != self._seen_counts:
            if self._seen_counts == self._first_counts:
                self._epoch.events.record("advancing")
            self._seen_counts = counts
            self.advanced()
            # The last point of a phase waits for what its consolidation has to add.
            due = now - self._logged_at > _LOG_SECONDS
            due |= counts[0] - self._logged_counts[0] >= self._epoch.phase.steps / _LEAST_POINTS
            if due and counts[0] < min(self._epoch.stop, self._epoch.ledger.stop):
                self.log()
        elif now - self._advanced_at > self._patience:
            self._stall = self._diagnose(waiting_for)
            message = f"Nothing has advanced for {now - self._advanced_at:.0f} s. The run waits for {self._stall}."
            self._epoch.events.record("stall", message)
            self._patience *= 2
        if now - self._written_at > _STATUS_SECONDS:
            self._written_at = now
            self.write_status("starting" if counts == self._first_counts else "running", self._stall or waiting_for)

    def log(self) -> None:
        if not self._pools:
            return
        _, shards, actors, evaluations = self._pools
        logs, now, counts = self._epoch.logs, time.monotonic(), self._counts()
        if counts != self._logged_counts:
            seconds = now - self._logged_at
            self._speed = (
                (counts[0] - self._logged_counts[0]) / seconds,
                (counts[1] - self._logged_counts[1]) / seconds,
            )
            logs.gather({"system/steps_per_second": self._speed[0], "system/updates_per_second": self._speed[1]})
        self._logged_at, self._logged_counts = now, counts
        for role, stages in self._time_use().end_period().items():
            logs.gather({f"time/{role}/{stage}": share for stage, share in stages.items()})
        gauges: dict[str, float] = {
            "counters/steps": counts[0],
            "counters/transitions": logs.transitions,
            "counters/reward": logs.reward,
            "counters/updates": counts[1],
            "counters/phase": self._epoch.phase.index,
            "system/actors": sum(worker.ready for worker in actors.workers),
        }
        gauges |= self._epoch.curriculum.gauges(counts[0])
        if (context := self._epoch.context) is not None:
            gauges |= {"boundaries/context": context, "boundaries/true_task": min(self._epoch.phase.weights)}
        for shard in shards.shards:
            gauges |= {f"replay/{table}/shard_{shard.index}": rows for table, rows in shard.rows().items()}
        logs.flush(counts[0], self._epoch.phase.index, gauges)
        logs.settle(evaluations.horizon)

    def write_status(self, state: str, waiting: str | None = None) -> None:
        ledger = self._epoch.ledger
        status: dict[str, Any] = {
            "state": state,
            "phase": self._epoch.phase.index,
            "phases": len(self._epoch.plan.run.phases),
            "steps": ledger.steps,
            "total_steps": self._epoch.plan.run.steps - sum(ledger.not_taken.values()),
            "updates": ledger.updates,
            "seconds": self._epoch.events.seconds,
            "steps_per_second": round(self._speed[0], 1),
            "updates_per_second": round(self._speed[1], 1),
            "waiting_for": waiting,
            "bottleneck": self._time_use().bottleneck(lately=state == "running"),
            "time": self._time_use().rounded(),
            "returns": {},
            "actors": [],
            "shards": [],
            "learners": [],
            "evaluators": [],
        }
        if self._pools:
            learners, shards, actors, evaluations = self._pools
            status["returns"] = evaluations.returns
            roles: dict[str, list[Worker[Any]]] = {
                "actors": actors.workers,
                "learners": learners.workers,
                "evaluators": [evaluations.worker] if evaluations.worker else [],
                **({"watchers": [self._detection.worker]} if self._detection else {}),
            }
            status |= {role: [w.describe() for w in workers if w.ready] for role, workers in roles.items()}
            status["shards"] = [
                {**shard.worker.describe(), "size": sum(shard.rows().values()), "tables": shard.rows()}
                for shard in shards.shards
                if shard.up and shard.worker.ready
            ]
        self._display.update(status)
        self._directory.write(self._directory.status, status, durable=False)

    def summarise(self, finished: bool) -> None:
        ledger, logs, returns = self._epoch.ledger, self._epoch.logs, self._pools[3].returns if self._pools else {}
        summary = {
            "finished": finished,
            "steps": ledger.steps,
            **({"steps_not_taken": ledger.not_taken} if ledger.not_taken else {}),
            "transitions": logs.transitions,
            **({} if math.isnan(logs.reward) else {"reward": logs.reward}),
            **({"contexts": self._agent_phases()} if self._epoch.hidden_phase else {}),
            "updates": ledger.updates,
            "seconds": self._epoch.events.seconds,
            # Until the end, the last evaluation is of older weights than those that are saved.
            "final_return": returns if finished else dict.fromkeys(returns),
            "rows": logs.rows,
            **({"rows_lost_until": logs.lost} if logs.lost else {}),
            "time": self._time_use().rounded(),
        }
        self._directory.write(self._directory.summary, summary)

    def _agent_phases(self) -> list[dict[str, int]]:
        begun = self._epoch.plan.agent_run.phases[: self._epoch.ledger.phase.index + 1]
        return [{"from": phase.start, "context": min(phase.weights)} for phase in begun]

    def _time_use(self) -> TimeUse:
        time_use = self._epoch.events.time_use
        time_use.add("coordinator", self._stopwatch.take())
        return time_use

    def _counts(self) -> tuple[int, int]:
        return self._epoch.ledger.steps, self._epoch.ledger.updates

    def _diagnose(self, waiting_for: str | None) -> str:
        ledger = self._epoch.ledger
        if waiting_for:
            whom = waiting_for
        elif self._pools and not self._pools[1].view():
            whom = "a shard, and so do the actors and the learners"
        elif ledger.pending_updates:
            whom = f"the learners to make {ledger.pending_updates:,} updates, and so do the actors"
        else:
            whom = "the actors to store steps, and so do the learners"
        return "; ".join([whom, *self._epoch.fleet.activity(_STALL_SECONDS / 2)[:8]])
