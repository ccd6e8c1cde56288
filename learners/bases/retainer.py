"""What all ways to retain earlier tasks have in common."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import torch

from habitus.core.errors import InputError
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.bases.off_policy import OffPolicyKind
from habitus.learners.bases.on_policy import REPLAYED
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.kinds import ControlKind, Kind
from habitus.learners.engine.parts import Boundary, Context, Metrics, Part
from habitus.networks.policies import VALUE
from habitus.replay.views import EACH


class RetentionKind(Kind):
    wants_task_input: ClassVar[bool] = True
    keeps_policy: ClassVar[bool] = True

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if not control.can_retain(run):
            raise InputError(f"{self.kind} protects the control's policy, and this {control.kind} has none to give.")
        if control.reset and not control.policy_spec(run):
            raise InputError(
                f"the values of {control.kind} are its policy, and have to last. Set control.reset to false."
            )

    def check_beside(self, kinds: Mapping[str, Kind]) -> None:
        if getattr(kinds["default_policy"], "starts_control", False):
            raise InputError("the policy has to last, so set default_policy.starts_control to false.")


def check_replayable(control: ControlKind) -> None:
    if not isinstance(control, OffPolicyKind):
        raise InputError(
            f"{control.kind} cannot learn from those old steps. Use sac, ddpg or dqn, or another retention."
        )


def check_lasting(control: ControlKind) -> None:
    if control.reset:
        raise InputError(
            "old steps go through the control's loss, so its critic has to last. Set control.reset to false."
        )


def mixed(new: Batch, old: Batch, append: bool) -> Batch:
    """`old` after the rows of `new`, or in place of its last. Where `new` lacks a column, its rows repeat old ones."""
    if EACH + "weight" in new.columns:
        old = old.stepwise(new[EACH + "weight"].shape[1])
    kept = len(new.task) if append else max(0, len(new.task) - len(old.task))
    order = torch.arange(kept + len(old.task), device=new.task.device)
    columns = {
        name: torch.cat([new[name][:kept], column]) if name in new.columns else column[(order - kept) % len(column)]
        for name, column in old.columns.items()
    }
    return Batch({**columns, REPLAYED: order >= kept})


class Retainer(Part):
    """Where the control is reset, this carries its policy over, so that only critics and optimisers begin anew."""

    repeatable = True

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._latest = [context.policy()]  # In a list, it is not saved a second time.
        self.memory_bytes = 0
        """Of all that it keeps for the sake of earlier tasks."""

    def start_phase(self, phase: PhaseSpec) -> None:
        before, self._latest[0] = self._latest[0], self._context.policy()
        acting = {name: weight for name, weight in before.state_dict().items() if not name.startswith(f"{VALUE}.")}
        self._latest[0].load_state_dict(acting, strict=False)

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        yield from self.consolidate(boundary)
        yield {"retention/memory_bytes": self.memory_bytes}

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        yield from ()

    def get_extra_state(self) -> dict[str, Any]:
        return {"memory_bytes": self.memory_bytes}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.memory_bytes = state["memory_bytes"]
