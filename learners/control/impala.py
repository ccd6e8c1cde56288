"""IMPALA (Espeholt et al., 2018): an actor-critic that learns from each step once, with V-trace for the actors' lag."""

import torch
from torch import Tensor
from torch.nn import functional

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Natural
from habitus.core.specs import Pacing, PhaseSpec, RunSpec
from habitus.learners.bases.on_policy import ESTIMATE, ActorCritic, OnPolicyKind, advantages, unrolls
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.parts import Context, Moment, Needs, Step, weight_noise
from habitus.networks.distributions import Categorical
from habitus.networks.policies import DISTRIBUTION


class ImpalaConfig(OnPolicyKind):
    """A recurrent V-trace actor-critic, for discrete actions. When synchronous, it is A2C."""

    synchronous: bool = False
    """Whether actors wait for each update, so that every batch comes from the newest weights."""
    max_lag: Auto | Natural = "auto"
    """If they do not, how many steps they may run ahead. auto: two unrolls of every active environment."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if not run.action.choices:
            raise InputError("impala needs discrete actions, and these tasks' are continuous. Use sac or ppo.")
        super().check(run, control)

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return {"max_lag": self.synchronous}

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        if self.synchronous:
            return Pacing(updates_per_step=1 / self.batch_steps, max_lag=0, round_steps=self.batch_steps)
        return Pacing(updates_per_step=1 / self.batch_steps, max_lag=None if self.max_lag == "auto" else self.max_lag)

    def build(self, context: Context) -> "Impala":
        return Impala(self, context)


def vtrace(
    value: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor, last: Tensor, ratio: Tensor
) -> tuple[Tensor, Tensor]:
    """Targets for the value, and advantages for the policy gradient. All are [batch, time].

    `ratio` is π / μ of each action, and is cut at 1. `last` is true where the next column is not the next step.
    """
    ratio = ratio.clamp(max=1)
    # With both of the paper's limits at 1, a step's advantage is also the correction to its value.
    advantage = advantages(ratio * (reward + discount * next_value - value), ratio * discount * ~last)
    return value + advantage, advantage


class Impala(ActorCritic):
    def __init__(self, config: ImpalaConfig, context: Context) -> None:
        super().__init__(config, context)
        self._config = config

    def needs(self, moment: Moment) -> Needs:
        config = self._config
        return Needs({"steps": config.stream()}, weight_noise(self.policy.spec, config.batch_size, config.unroll))

    @torch.no_grad()
    def rescale_values(self, factor: Tensor) -> None:
        for weight in self.policy.value.parameters():
            weight.mul_(factor)

    def update(self, step: Step) -> None:
        config, batch = self._config, unrolls(step.batches["steps"], self._config.unroll)
        features, value, states = self._look(batch, step.noise.get("weights"))
        policy = self.policy.decide(features, batch.inputs)
        log_prob, entropy = policy.log_prob(batch["action"]), policy.entropy().mean()
        with torch.no_grad():
            ratio = (log_prob - Categorical(batch[DISTRIBUTION]).log_prob(batch["action"])).exp()
            following, reward = self._next_values(batch, value, states), self._rewards(step, batch)
            target, advantage = vtrace(value, following, reward, batch["discount"], batch["last"], ratio)
            self._score(batch, advantage)
        actor_loss = -(advantage * log_prob).mean() - config.entropy_weight * entropy
        critic_loss = functional.mse_loss(value, target)
        terms = step.policy_terms(Batch({**batch.columns, ESTIMATE: value}), policy)
        self.optimiser.minimise(sum(terms, actor_loss + config.value_weight * critic_loss))
        step.log("actor_loss", actor_loss)
        step.log("critic_loss", critic_loss)
        step.log("value", target * self._units(batch.task))
        step.log("entropy", entropy)
        step.log("off_policy", (ratio - 1).abs())
