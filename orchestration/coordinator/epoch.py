"""What the coordinator's helpers share for one epoch: from a start or a rollback until the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from habitus.core.specs import PhaseSpec
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.contexts import Contexts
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
    """That of the agent's present phase."""
    hidden_phase: PhaseSpec | None = None
    """The true phase, if the agent is not told."""
    contexts: Contexts = field(default_factory=lambda: Contexts({}))

    @property
    def phase(self) -> PhaseSpec:
        """The one that actors play, and metrics report."""
        return self.hidden_phase or self.ledger.phase

    @property
    def stop(self) -> int:
        """The step at which that ends."""
        return (self.hidden_phase or self.ledger).stop

    @property
    def context(self) -> int | None:
        """The agent's, if the phases are hidden."""
        return next(iter(self.ledger.phase.weights)) if self.hidden_phase else None

    def contexts_by_task(self) -> list[int]:
        if (context := self.context) is None:
            return []
        return self.contexts.by_task(len(self.plan.tasks), self.phase, context)

    @property
    def depth(self) -> int:
        """How many grants a role holds at once. With two, it never waits for the coordinator."""
        return 1 if self.fleet.runtime.serial else 2

    def saved(self, step: int, policies: Mapping[str, bytes]) -> SavedPolicies:
        """Policies of the present phase, with all that is needed to act with them."""
        run, last_task = self.plan.run, next(iter(self.phase.weights))
        return SavedPolicies(
            step=step,
            phase=self.phase.index,
            policies=dict(policies),
            tasks=run.tasks,
            task_input=run.task_input and not self.hidden_phase,
            last_task=last_task,
            drift=self.curriculum.drift(step),
            contexts=tuple(self.contexts_by_task()),
        )
