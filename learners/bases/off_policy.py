"""What the controls that learn action values from replay have in common."""

from typing import Annotated

from pydantic import Field

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Natural, Positive, Share, Widths
from habitus.core.specs import EXPERIENCE, Pacing, PhaseSpec, RunSpec
from habitus.learners.engine.batches import Request
from habitus.learners.engine.kinds import ControlKind
from habitus.replay.views import Transitions


class OffPolicyKind(ControlKind):
    hidden: Widths = (128, 128)
    """The layers of each network."""
    learning_rate: Positive = 1e-3
    """Of each network."""
    n_step: Count = 3
    """How many rewards are summed before the critic's estimate takes over."""
    polyak: Annotated[Share, Field(gt=0)] = 0.02
    """How far the target critics move at each update."""
    layer_norm: bool = True
    """In the critics."""
    warmup_steps: Auto | Natural = "auto"
    """Steps of each phase before its first update. auto: 4,000, or a fifth of the phase if that is less."""
    updates_per_step: Auto | Positive | None = "auto"
    """auto: one update for every 4 actions. null: actors and learners each go as fast as they can."""
    max_lag: Auto | Natural = "auto"
    """How many steps actors may run ahead of that ratio. auto: two unrolls of every active environment."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        shortest = min(phase.steps for phase in run.phases)
        if self.warmup_steps != "auto" and self.warmup_steps >= shortest:
            raise InputError(
                f"warmup_steps is {self.warmup_steps:,}, so a phase of {shortest:,} steps would learn nothing. "
                "Lower it, or set it to auto."
            )

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return {"max_lag": self.updates_per_step is None}

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        ratio = self.updates_per_step
        return Pacing(
            warmup_steps=min(4000, phase.steps // 5) if self.warmup_steps == "auto" else self.warmup_steps,
            updates_per_step=0.25 / run.action_repeat if ratio == "auto" else ratio,
            max_lag=None if self.max_lag == "auto" else self.max_lag,
        )

    def transitions(self, run: RunSpec) -> Request:
        return Request(EXPERIENCE, Transitions(self.n_step, self.action_discount(run)), self.batch_size)
