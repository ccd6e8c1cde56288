"""Proximal policy optimisation (Schulman et al., 2017), with GAE (Schulman et al., 2016) and PopArt."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from torch import Tensor
from torch.nn import functional

from habitus.extend import (
    ActorCritic,
    Batch,
    Capability,
    Context,
    ControlKind,
    Count,
    InputError,
    Moment,
    Natural,
    Needs,
    OnPolicyKind,
    Positive,
    RunSpec,
    Share,
    Step,
)
from habitus.losses import approximate_kl, clipped_value_loss, explained_variance, generalized_advantage, ppo_clip_loss
from habitus.networks.policies import DISTRIBUTION, LSTM_STATE
from habitus.networks.popart import PopArt, standardised


class PpoConfig(OnPolicyKind):
    """Proximal policy optimisation, for any actions."""

    old_keys: ClassVar[Mapping[str, str]] = {**OnPolicyKind.old_keys, "trace": "gae_lambda"}

    unroll: Count = 128
    hidden: tuple[Count, ...] = (128, 128)
    lstm_size: Natural = 0
    learning_rate: Positive = 5e-4
    max_gradient_norm: Positive | None = 0.5
    epochs: Count = 4
    """The number of passes over each batch. All of them count as one update."""
    minibatches: Count = 4
    """The number of gradient steps in each pass."""
    clip: Positive = 0.2
    """The clip range ε of the ratio of an action's new probability to its old one."""
    value_clip: Positive | None = None
    """The clip range of the value's change, in the units of the value head. null: the value's loss is not clipped."""
    gae_lambda: Share = 0.95
    """The λ of generalised advantage estimation (GAE)."""
    standardise_advantages: Literal["batch", "minibatch", "none"] = "batch"
    """The steps over which advantages are given a mean of 0 and a standard deviation of 1."""
    popart: bool = True
    """Whether the value head predicts standardised returns, as in PopArt (van Hasselt et al., 2016)."""

    def provides(self) -> set[Capability]:
        return super().provides() | {Capability.ADVANTAGES, Capability.SAMPLED_WEIGHTS, Capability.REPLACEABLE_ENTROPY}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if self.minibatches > (self.batch_size if self.lstm_size else self.batch_steps):
            raise InputError(f"a batch has too few {'unrolls' if self.lstm_size else 'steps'} for so many minibatches.")

    def build(self, context: Context) -> "Ppo":
        return Ppo(self, context)


class Ppo(ActorCritic):
    repeatable = True

    def __init__(self, config: PpoConfig, context: Context) -> None:
        super().__init__(config, context)
        self._config, self._group, self._units = config, context.group, context.reward_units.of
        self.popart = PopArt()

    def needs(self, moment: Moment) -> Needs:
        needs, config = super().needs(moment), self._config
        return replace(needs, noise={"order": (config.batch_size, config.unroll * config.epochs), **needs.noise})

    def rescale_values(self, factor: Tensor) -> None:
        (self.popart.rescale if self._config.popart else super().rescale_values)(factor)

    def update(self, step: Step) -> None:
        config = self._config
        columns = self._compute_targets(step, self.unrolls(step))
        order = step.noise["order"].unflatten(1, (config.unroll, config.epochs))
        if "weights" in step.noise:
            columns["noise"] = step.noise["weights"].unflatten(1, (config.unroll, -1))
        if not config.lstm_size:  # Then each step is a row of its own.
            columns = {name: column.flatten(0, 1)[:, None] for name, column in columns.items()}
            order = order.flatten(0, 1)[:, None]
        for epoch in range(config.epochs):
            for rows in order[:, 0, epoch].argsort().tensor_split(min(config.minibatches, len(order))):
                self._minibatch_step(step, Batch({name: column[rows] for name, column in columns.items()}))

    @torch.no_grad()
    def _compute_targets(self, step: Step, batch: Batch) -> dict[str, Tensor]:
        """The columns that the passes read. Values and their targets are in the units of the value head."""
        config, (_, output, states) = self._config, self(batch)
        value, next_value = map(self.popart.denormalise, (output, self.next_values(batch, output, states)))
        reward = self.rewards(step, batch)
        advantage = generalized_advantage(
            value, next_value, reward, batch["discount"], batch["last"], config.gae_lambda
        )
        target = value + advantage
        self.score_levels(batch, advantage)
        if config.popart:
            self.popart.update(self._moments(target), self.value_head)
        step.log("value", target * self._units(batch.task))
        step.log("explained_variance", explained_variance(value, target))
        kept = ("inputs", "task", "action", "reward", "first", DISTRIBUTION, LSTM_STATE)
        return {name: batch[name] for name in kept if name in batch.columns} | {
            "advantage": self._standardised(advantage, over="batch"),
            "target": self.popart.normalise(target),
            **({"old_value": self.popart.normalise(value)} if config.value_clip else {}),
        }

    def _minibatch_step(self, step: Step, batch: Batch) -> None:
        config, (policy, value, _) = self._config, self(batch, batch.columns.get("noise"))
        log_ratio = policy.log_prob(batch["action"]) - self.behaviour(batch).log_prob(batch["action"])
        ratio, advantage = log_ratio.exp(), self._standardised(batch["advantage"], over="minibatch")
        surrogate, entropy = ppo_clip_loss(ratio, advantage, config.clip), policy.entropy().mean()
        if config.value_clip:
            critic_loss = clipped_value_loss(value, batch["old_value"], batch["target"], config.value_clip)
        else:
            critic_loss = functional.mse_loss(value, batch["target"])
        actor_loss = surrogate - self.entropy_weight(step) * entropy
        self.optimiser.minimise(sum(step.policy_terms(batch, policy), actor_loss + config.value_weight * critic_loss))
        step.log("actor_loss", actor_loss)
        step.log("critic_loss", critic_loss)
        step.log("entropy", entropy)
        step.log("clipped", (ratio - 1).abs() > config.clip)
        step.log("approximate_kl", approximate_kl(log_ratio.detach()))

    def _standardised(self, advantage: Tensor, over: str) -> Tensor:
        chosen = self._config.standardise_advantages == over
        return standardised(advantage, self._moments(advantage)) if chosen else advantage

    def _moments(self, values: Tensor) -> Tensor:
        return self._group.mean([torch.stack([values.mean(), values.square().mean()])])[0]
