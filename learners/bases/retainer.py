"""What all ways to retain earlier tasks have in common."""

from collections.abc import Iterator
from typing import Any, ClassVar

from habitus.core.specs import PhaseSpec
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.kinds import Context, ControlKind, Kind
from habitus.learners.engine.parts import Boundary, Metrics, Part
from habitus.networks.policies import VALUE


class RetentionKind(Kind):
    wants_task_input: ClassVar[bool] = True

    def provides(self) -> set[Capability]:
        return {Capability.RETAINED_POLICY}

    def requires(self, control: ControlKind) -> set[Capability]:
        """Where a control has no policy network, its values are its policy, and have to last."""
        lasting = set() if Capability.POLICY_NETWORK in control.provides() else {Capability.LASTING_CONTROL}
        return {Capability.POLICY_DISTRIBUTION} | lasting

    def excludes(self, control: ControlKind) -> set[Capability]:
        return {Capability.RESTARTED_POLICY}


class Retainer(Part):
    """Where the control is reset, this carries its policy over, so that only critics and optimisers begin anew."""

    repeatable = True
    memory_bytes: int

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._latest = [context.policy()]  # In a list, it is not saved a second time.
        self.memory_bytes = 0

    def start_phase(self, phase: PhaseSpec) -> None:
        before, self._latest[0] = self._latest[0], self._context.policy()
        acting = {name: weight for name, weight in before.state_dict().items() if not name.startswith(f"{VALUE}.")}
        self._latest[0].load_state_dict(acting, strict=False)

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        return self.consolidate(boundary)

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        yield from ()

    def get_extra_state(self) -> dict[str, Any]:
        return {"memory_bytes": self.memory_bytes}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.memory_bytes = state["memory_bytes"]
