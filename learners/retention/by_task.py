"""What the retentions share under which an earlier task is played by another network than the control's own."""

from typing import Any, ClassVar

from habitus.extend import ActingPolicy, Capability, ControlKind, PhaseSpec, Policy, Retainer, RetentionKind
from habitus.networks.by_task import ByTask


class ByTaskKind(RetentionKind):
    wants_task_input: ClassVar[bool] = False

    def provides(self) -> set[Capability]:
        return super().provides() | {Capability.POLICY_LIBRARY}

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.POLICY_NETWORK}

    def excludes(self, control: ControlKind) -> set[Capability]:
        others = {Capability.POLICY_LIBRARY, Capability.RETAINED_POLICY, Capability.RECURRENCE}
        return super().excludes(control) | others


class ByTaskRetainer(Retainer):
    """A subclass gives the `policy_of` an earlier task. Actors play only the phase's tasks, and get the control's."""

    phase = 0

    def start_phase(self, phase: PhaseSpec) -> None:
        self.phase = phase.index

    @property
    def present(self) -> list[int]:
        return [*self._context.run.phases[self.phase].weights]

    @property
    def learned(self) -> list[int]:
        """The tasks of earlier phases."""
        return sorted({task for phase in self._context.run.phases[: self.phase] for task in phase.weights})

    @property
    def earlier(self) -> list[int]:
        """Those of them that this phase does not train."""
        return [task for task in self.learned if task not in self.present]

    def policy_of(self, task: int) -> Policy:
        raise NotImplementedError

    def policies(self) -> dict[str, ActingPolicy]:
        return {"control": ByTask.of(self._context.policy(), {task: self.policy_of(task) for task in self.earlier})}

    def players(self) -> dict[str, ActingPolicy]:
        return {"control": self._context.policy()}

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"phase": self.phase}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.phase = state["phase"]
