"""IMPALA (Espeholt et al., 2018): an actor-critic that learns from each step once, with V-trace for the actors' lag."""

import torch
from torch.nn import functional

from habitus.extend import (
    ActorCritic,
    Auto,
    Batch,
    Capability,
    Context,
    ControlKind,
    Natural,
    OnPolicyKind,
    Pacing,
    PhaseSpec,
    RunSpec,
    Step,
)
from habitus.losses import explained_variance, policy_gradient_loss, vtrace
from habitus.networks.policies import ESTIMATE


class ImpalaConfig(OnPolicyKind):
    """A recurrent V-trace actor-critic. When synchronous, it is A2C."""

    state_dependent_std: bool = False
    synchronous: bool = False
    """Whether actors wait for each update, so that every batch comes from the newest weights."""
    max_lag: Auto | Natural = "auto"
    """The most steps that actors may run ahead if they do not. auto: two unrolls of every active environment."""

    def provides(self) -> set[Capability]:
        losses = {Capability.ADVANTAGES, Capability.SAMPLED_WEIGHTS, Capability.REPLACEABLE_ENTROPY}
        return super().provides() | losses | {Capability.REPLAYED_STEPS}

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {"max_lag": self.synchronous}

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        if self.synchronous:
            return super().pacing(run, phase)
        return Pacing(updates_per_step=1 / self.batch_steps, max_lag=None if self.max_lag == "auto" else self.max_lag)

    def build(self, context: Context) -> "Impala":
        return Impala(self, context)


class Impala(ActorCritic):
    repeatable = True

    def __init__(self, config: ImpalaConfig, context: Context) -> None:
        super().__init__(config, context)
        self._config, self._units = config, context.reward_units.of

    def update(self, step: Step) -> None:
        config, batch = self._config, self.unrolls(step)
        policy, value, states = self(batch, step.noise.get("weights"))
        log_prob, entropy = policy.log_prob(batch["action"]), policy.entropy().mean()
        with torch.no_grad():
            ratio = (log_prob - self.behaviour(batch).log_prob(batch["action"])).exp()
            next_value, reward = self.next_values(batch, value, states), self.rewards(step, batch)
            target, advantage = vtrace(value, next_value, reward, batch["discount"], batch["last"], ratio)
            self.score_levels(batch, advantage)
        actor_loss = policy_gradient_loss(log_prob, advantage) - self.entropy_weight(step) * entropy
        critic_loss = functional.mse_loss(value, target)
        terms = step.policy_terms(Batch({**batch.columns, ESTIMATE: value}), policy)
        self.optimiser.minimise(sum(terms, actor_loss + config.value_weight * critic_loss))
        step.log("actor_loss", actor_loss)
        step.log("critic_loss", critic_loss)
        step.log("value", target * self._units(batch.task))
        step.log("entropy", entropy)
        step.log("off_policy", (ratio - 1).abs())
        step.log("explained_variance", explained_variance(value.detach(), target))
