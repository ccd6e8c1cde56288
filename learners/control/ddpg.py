"""DDPG (Lillicrap et al., 2016), with the twin critics and smoothed targets of TD3 (Fujimoto et al., 2018)."""

from collections.abc import Mapping

import torch
from torch import Tensor

from habitus.extend import (
    Batch,
    Capability,
    Context,
    Control,
    ControlKind,
    Critic,
    InputError,
    Metrics,
    Moment,
    Needs,
    OffPolicyKind,
    Policy,
    PolicySpec,
    Positive,
    RunSpec,
    Step,
    polyak_update,
)
from habitus.losses import td_target

_SATURATION_WEIGHT = 1e-3


class PlainDdpgConfig(OffPolicyKind):
    noise: Positive = 0.3
    """The standard deviation of the noise that explores, and that smooths the targets. It is added before the tanh."""

    def provides(self) -> set[Capability]:
        return super().provides() | {Capability.SAMPLED_WEIGHTS}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if run.action.choices:
            raise InputError("ddpg needs continuous actions, and these tasks' are discrete. Use sac or dqn.")

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        return super().policy_spec(run).replace(std="fixed")

    def build(self, context: Context) -> "Ddpg":
        return Ddpg(self, context, context.new_policy())


class Ddpg(Control):
    """A subclass may give the critics several outputs, which `_parts` turns into values that add up to Q."""

    repeatable = True

    def __init__(self, config: PlainDdpgConfig, context: Context, policy: Policy, outputs: int = 1) -> None:
        super().__init__()
        self._config, self._context, self.policy = config, context, policy
        self.critics = Critic(policy.spec.inputs, context.run.action, config.critic_kind, outputs=outputs, members=2)
        self.targets = self.critics.new_target()
        self.critic_optimiser = context.new_optimiser((self.critics.parameters(), config.critic_rate))
        self.actor_optimiser = context.new_optimiser((policy.parameters(), config.learning_rate))

    def needs(self, moment: Moment) -> Needs:
        config, run = self._config, self._context.run
        noise = {
            "next_action": (config.batch_size, run.action.width),
            **self.policy.weight_noise(config.batch_size),
        }
        return Needs({"transitions": config.transitions(run)}, noise)

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        self.policy.set_std(self._config.noise)  # Until now it was 1, which is nearly uniform.
        return {}

    def update(self, step: Step) -> None:
        batch = step.batches["transitions"]
        inputs, next_inputs = self._conditioned(batch, batch.inputs), self._conditioned(batch, batch.next_inputs)
        with torch.no_grad():
            action, _ = self.policy.distribution(next_inputs).rsample_with_log_prob(step.noise["next_action"])
            ahead = self.targets(next_inputs, action)
            first, second = self._parts(batch, ahead).sum(-1, keepdim=True)
        target = self._target(step, batch, torch.where(first < second, ahead[0], ahead[1])).detach()
        values = self._parts(batch, self.critics(inputs, batch["action"]))
        critic_loss = step.critic_loss(batch, values.mT, target.T)
        self.critic_optimiser.minimise(critic_loss)

        policy = self.policy.distribution(inputs, step.noise.get("weights"))
        mean, _ = policy.parameters.chunk(2, dim=-1)
        # Far out on the tanh, neither the noise nor the gradient would change the action.
        saturation = _SATURATION_WEIGHT * mean.square().mean()
        actor_loss = saturation - self._parts(batch, self.critics(inputs, mean.tanh())).sum(-1).amin(0).mean()
        self.actor_optimiser.minimise(sum(step.policy_terms(batch, policy), actor_loss))
        polyak_update(self.targets, self.critics, self._config.polyak)
        step.log("critic_loss", critic_loss)
        step.log("actor_loss", actor_loss)
        step.log("value", target.sum(-1) * self._context.reward_units.of(batch.task))

    def network_inputs(self, batch: Batch) -> Tensor:
        return self._conditioned(batch, batch.inputs)

    def _conditioned(self, batch: Batch, inputs: Tensor) -> Tensor:
        """What the policy and the critics read."""
        return inputs

    def _parts(self, batch: Batch, outputs: Tensor) -> Tensor:
        return outputs

    def _target(self, step: Step, batch: Batch, ahead: Tensor) -> Tensor:
        """For the parts, from the [batch, outputs] of the next state and action."""
        return td_target(step.reward(batch)[:, None], batch["discount"][:, None], ahead)
