"""What the coordinator's helpers share for one epoch: from a start or a rollback until the next."""

from dataclasses import dataclass

from habitus.orchestration.curriculum import Curriculum
from habitus.orchestration.events import Events
from habitus.orchestration.fleet import Fleet
from habitus.orchestration.ledger import Ledger
from habitus.orchestration.logs import Logs
from habitus.orchestration.plan import Plan


@dataclass
class Epoch:
    number: int
    plan: Plan
    fleet: Fleet
    events: Events
    logs: Logs
    curriculum: Curriculum
    ledger: Ledger
    """The current phase's."""

    @property
    def depth(self) -> int:
        """How many grants a role holds at once. With two, it never waits for the coordinator."""
        return 1 if self.fleet.runtime.serial else 2
