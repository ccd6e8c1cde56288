"""Progressive networks (Rusu et al., 2016)."""

from typing import Any, ClassVar, cast

import torch
from torch import nn

from habitus.extend import (
    ActingPolicy,
    Capability,
    Context,
    ControlKind,
    InputError,
    PhaseSpec,
    PolicySpec,
    Retainer,
    RetentionKind,
    RunSpec,
)
from habitus.networks.columns import Column, Columns, ColumnSpec, ColumnsSpec


class ProgressiveConfig(RetentionKind):
    """Progressive networks: each phase has a new policy, which reads the frozen ones of earlier phases."""

    wants_task_input: ClassVar[bool] = False

    def provides(self) -> set[Capability]:
        return {Capability.POLICY_LIBRARY}

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.POLICY_NETWORK}

    def excludes(self, control: ControlKind) -> set[Capability]:
        """Each phase learns a new column, of plain layers."""
        lasting = {Capability.LASTING_CONTROL, Capability.CHOSEN_CONTROL, Capability.RETAINED_POLICY}
        others = {Capability.POLICY_LIBRARY, Capability.RECURRENCE, Capability.VARIATIONAL_POLICY}
        return super().excludes(control) | lasting | others

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if control.network.kind != "mlp" or not control.actor_kind.widths:
            raise InputError(
                "its columns read one another layer by layer. Set control.network to mlp, with some layers."
            )

    def reshape(self, run: RunSpec, policy: PolicySpec) -> PolicySpec:
        return ColumnSpec(**dict(policy), columns=len(run.phases) - 1)

    def build(self, context: Context) -> "Progressive":
        return Progressive(context)


class Progressive(Retainer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.frozen = nn.ModuleList()

    def start_phase(self, phase: PhaseSpec) -> None:
        learned, self._latest[0] = self._latest[0].state_dict(), self._context.policy()
        self._extend(phase.index)
        frozen = self.frozen[-1].state_dict()
        for name, weight in frozen.items():  # It needs no room for the columns after it.
            weight.copy_(learned[name][tuple(map(slice, weight.shape))])
        self.memory_bytes = sum(weight.nbytes for weight in self.frozen.parameters())

    def policies(self) -> dict[str, ActingPolicy]:
        columns = [*self._live.earlier, self._live]
        phases = self._context.run.phases[: len(columns)]
        by_task = {task: phase.index for phase in phases for task in phase.weights}
        return {"control": Columns(ColumnsSpec(columns=tuple(c.spec for c in columns), by_task=by_task), columns)}

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"frozen": len(self.frozen)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self._extend(state["frozen"])

    @property
    def _live(self) -> Column:
        return cast(Column, self._context.policy())

    def _extend(self, count: int) -> None:
        live = self._live
        with torch.random.fork_rng(devices=[]):
            for index in range(len(self.frozen), count):
                column = live.spec.replace(columns=index).build(self._context.preprocessor)
                column.precision = live.precision
                self.frozen.append(column.requires_grad_(False).to(self._context.group.device))
        live.earlier = tuple(cast(Column, column) for column in self.frozen)
