"""Progressive networks (Rusu et al., 2016)."""

from typing import Any, ClassVar, cast

import torch
from torch import nn

from habitus.core.errors import InputError
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.bases.retainer import Retainer, RetentionKind
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.parts import Context
from habitus.networks.columns import Column, Columns, ColumnsSpec
from habitus.networks.policies import ActingPolicy, PolicySpec


class ProgressiveConfig(RetentionKind):
    """Progressive networks: each phase has a new policy, which reads the frozen ones of earlier phases."""

    wants_task_input: ClassVar[bool] = False
    keeps_policy: ClassVar[bool] = False

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if not (policy := control.policy_spec(run)):
            raise InputError(f"progressive adds columns to a policy, and this {control.kind} has none.")
        if policy.memory:
            raise InputError("its columns have no memory. Set control.memory to 0.")
        if not control.reset:
            raise InputError("each phase learns a new column. Set control.reset to true.")

    def reshape(self, run: RunSpec, policy: PolicySpec) -> PolicySpec:
        if policy.variational:
            raise InputError("its columns have no variational dropout. Choose a default_policy other than vdo.")
        return policy.model_copy(update={"progressive": True, "columns": len(run.phases) - 1})

    def build(self, context: Context) -> "Progressive":
        return Progressive(context)


class Progressive(Retainer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.frozen = nn.ModuleList()

    def start_phase(self, phase: PhaseSpec) -> None:
        learned, self._latest[0] = self._latest[0].state_dict(), self._context.policy()
        self._extend(phase.index)
        own = self.frozen[-1].state_dict()
        for name, weight in own.items():  # It needs no room for the columns after it.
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
                column = Column(live.spec.model_copy(update={"columns": index}), self._context.encoder)
                column.precision = live.precision
                self.frozen.append(column.requires_grad_(False).to(self._context.group.device))
        live.earlier = tuple(cast(Column, column) for column in self.frozen)
