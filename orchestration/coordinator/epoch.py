"""What the coordinator's helpers share for one epoch: from a start or a rollback until the next."""

from collections.abc import Mapping
from dataclasses import dataclass

from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.curriculum import Curriculum
from habitus.orchestration.coordinator.ledger import Ledger
from habitus.orchestration.runtime.fleet import Fleet
from habitus.orchestration.storage.run_directory import SavedPolicies
from habitus.orchestration.telemetry.callbacks import Callbacks
from habitus.orchestration.telemetry.events import Events
from habitus.orchestration.telemetry.logs import Logs


@dataclass
class Epoch:
    number: int
    plan: Plan
    fleet: Fleet
    events: Events
    logs: Logs
    callbacks: Callbacks
    curriculum: Curriculum
    ledger: Ledger
    """The current phase's."""

    @property
    def depth(self) -> int:
        """How many grants a role holds at once. With two, it never waits for the coordinator."""
        return 1 if self.fleet.runtime.serial else 2

    def saved(self, step: int, policies: Mapping[str, bytes]) -> SavedPolicies:
        """Policies of the present phase, with all that is needed to act with them."""
        run, last_task = self.plan.run, next(iter(self.ledger.phase.weights))
        return SavedPolicies(
            step=step,
            phase=self.ledger.phase.index,
            policies=dict(policies),
            tasks=run.tasks,
            task_input=run.task_input,
            last_task=last_task,
            drift=self.curriculum.drift(step),
        )
