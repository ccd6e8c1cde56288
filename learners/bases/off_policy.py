"""What the controls that learn action values from replay have in common."""

from typing import Annotated

from pydantic import Field

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Natural, Positive, Share
from habitus.core.specs import EXPERIENCE, Pacing, PhaseSpec, RunSpec
from habitus.learners.engine.batches import Priorities, Request
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.kinds import ControlKind
from habitus.networks.torsos import NetworkKind
from habitus.replay.views import Transitions


class OffPolicyKind(ControlKind):
    n_step: Count = 3
    """The number of rewards that a target sums before the critic's estimate takes over."""
    polyak: Annotated[Share, Field(gt=0)] = 0.02
    """The Polyak rate τ: the share of the way that the target critics move to the critics at each update."""
    layer_norm: bool = True
    """Whether the critics have layer normalisation, where their network's `normalisation` is auto."""
    warmup_steps: Auto | Natural = "auto"
    """The steps of each phase before its first update. auto: 4,000, or a fifth of the phase if that is less."""
    updates_per_step: Auto | Positive | None = "auto"
    """The update-to-data ratio, for each simulator step. auto: one update for every 4 actions. null: actors and
    learners each go as fast as they can."""
    max_lag: Auto | Natural = "auto"
    """The most steps that actors may run ahead of that ratio. auto: two unrolls of every active environment."""
    priorities: Priorities = Priorities()

    @property
    def prioritised(self) -> bool:
        return self.priorities.exponent > 0

    @property
    def critic_kind(self) -> NetworkKind:
        return (self.critic_network or self.network).decided(self.hidden, self.layer_norm)

    def provides(self) -> set[Capability]:
        actor = {Capability.ACTOR, Capability.POLICY_NETWORK, Capability.POLICY_DISTRIBUTION}
        learning = {Capability.CRITIC, Capability.OFF_POLICY, Capability.REPLAYED_STEPS}
        return super().provides() | actor | learning | ({Capability.N_STEP_RETURNS} if self.n_step > 1 else set())

    def excludes(self, control: ControlKind) -> set[Capability]:
        return super().excludes(control) | ({Capability.MIXED_BATCHES} if self.prioritised else set())

    def check(self, run: RunSpec, control: ControlKind) -> None:
        shortest = min(phase.steps for phase in run.phases)
        if self.warmup_steps != "auto" and self.warmup_steps >= shortest:
            raise InputError(
                f"warmup_steps is {self.warmup_steps:,}, so a phase of {shortest:,} steps would learn nothing. "
                "Lower it, or set it to auto."
            )

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        unmoved = self.model_copy(update={"layer_norm": not self.layer_norm}).critic_kind == self.critic_kind
        own = {"max_lag": self.updates_per_step is None, "priorities.correction": not self.prioritised}
        return super().inert(run, control) | own | {"layer_norm": unmoved}

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        ratio = self.updates_per_step
        return Pacing(
            warmup_steps=min(4000, phase.steps // 5) if self.warmup_steps == "auto" else self.warmup_steps,
            updates_per_step=0.25 / run.action_repeat if ratio == "auto" else ratio,
            max_lag=None if self.max_lag == "auto" else self.max_lag,
        )

    def transitions(self, run: RunSpec, every: int = 1) -> Request:
        """Asks for a batch of n-step transitions, with one in `every` updates."""
        view, priorities = (
            Transitions(self.n_step, self.action_discount(run)),
            self.priorities if self.prioritised else None,
        )
        return Request(EXPERIENCE, view, self.batch_size, every=every, priorities=priorities)
