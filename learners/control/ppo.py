"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantages (Schulman et al., 2016)."""

import torch
from torch import Tensor
from torch.nn import functional

from habitus.core.errors import InputError
from habitus.core.settings import Count, Natural, Positive, Share
from habitus.core.specs import Pacing, PhaseSpec, RunSpec
from habitus.learners.bases.on_policy import ActorCritic, OnPolicyKind, advantages, unrolls
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.parts import Context, Moment, Needs, Step, weight_noise
from habitus.networks.distributions import distribution_over
from habitus.networks.policies import DISTRIBUTION, MEMORY

_SLOWEST_RESCALING = 0.05


class PpoConfig(OnPolicyKind):
    """Proximal policy optimisation, for continuous or discrete actions."""

    unroll: Count = 128
    hidden: tuple[Count, ...] = (128, 128)
    memory: Natural = 0
    learning_rate: Positive = 5e-4
    max_gradient_norm: Positive | None = 0.5
    epochs: Count = 4
    """Passes over each batch. All of them count as one update."""
    minibatches: Count = 4
    """Gradient steps in each pass."""
    clip: Positive = 0.2
    """How far the ratio of an action's probabilities may move from 1 and still be paid for."""
    trace: Share = 0.95
    """The λ of the advantages."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if self.minibatches > (self.batch_size if self.memory else self.batch_steps):
            raise InputError(f"a batch has too few {'unrolls' if self.memory else 'steps'} for so many minibatches.")

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        return Pacing(updates_per_step=1 / self.batch_steps, max_lag=0, round_steps=self.batch_steps)

    def build(self, context: Context) -> "Ppo":
        return Ppo(self, context)


class Ppo(ActorCritic):
    """Its value head predicts standardised returns, and is corrected as they move (van Hasselt et al., 2016)."""

    moments: Tensor
    rounds: Tensor

    def __init__(self, config: PpoConfig, context: Context) -> None:
        super().__init__(config, context)
        self._config, self._group = config, context.group
        self.register_buffer("moments", torch.tensor([0.0, 1.0]))
        self.register_buffer("rounds", torch.zeros(()))

    def needs(self, moment: Moment) -> Needs:
        config = self._config
        order = {"order": (config.batch_size, config.unroll * config.epochs)}
        return Needs(
            {"steps": config.stream()}, order | weight_noise(self.policy.spec, config.batch_size, config.unroll)
        )

    def rescale_values(self, factor: Tensor) -> None:
        self.moments *= torch.stack([factor, factor.square()])

    def update(self, step: Step) -> None:
        config = self._config
        columns = self._judged(step, unrolls(step.batches["steps"], config.unroll))
        order = step.noise["order"].unflatten(1, (config.unroll, config.epochs))
        if "weights" in step.noise:
            columns["noise"] = step.noise["weights"].unflatten(1, (config.unroll, -1))
        if MEMORY not in columns:  # Then each step is a row of its own.
            columns = {name: column.flatten(0, 1)[:, None] for name, column in columns.items()}
            order = order.flatten(0, 1)[:, None]
        for epoch in range(config.epochs):
            for rows in order[:, 0, epoch].argsort().tensor_split(min(config.minibatches, len(order))):
                self._improve(step, Batch({name: column[rows] for name, column in columns.items()}))

    @torch.no_grad()
    def _judged(self, step: Step, batch: Batch) -> dict[str, Tensor]:
        """The columns that the passes read, with standardised advantages and targets."""
        _, value, states = self._look(batch, None)
        mean, deviation = self._scale()
        value, following = (mean + deviation * own for own in (value, self._next_values(batch, value, states)))
        errors = self._rewards(step, batch) + batch["discount"] * following - value
        advantage = advantages(errors, self._config.trace * batch["discount"] * ~batch["last"])
        target = value + advantage
        self._score(batch, advantage)
        self._rescale(target)
        step.log("value", target * self._units(batch.task))
        centre, spread = _mean_and_deviation(self._moments(advantage))
        mean, deviation = self._scale()
        kept = ("inputs", "task", "action", "reward", "first", DISTRIBUTION, MEMORY)
        return {name: batch[name] for name in kept if name in batch.columns} | {
            "advantage": (advantage - centre) / spread,
            "target": (target - mean) / deviation,
        }

    def _improve(self, step: Step, batch: Batch) -> None:
        config = self._config
        features, value, _ = self._look(batch, batch.columns.get("noise"))
        policy = self.policy.decide(features, batch.inputs)
        acted = distribution_over(self.policy.spec.action, batch[DISTRIBUTION])
        ratio = (policy.log_prob(batch["action"]) - acted.log_prob(batch["action"])).exp()
        gain = torch.minimum(*(r * batch["advantage"] for r in (ratio, ratio.clamp(1 - config.clip, 1 + config.clip))))
        entropy, critic_loss = policy.entropy().mean(), functional.mse_loss(value, batch["target"])
        actor_loss = -gain.mean() - config.entropy_weight * entropy
        self.optimiser.minimise(sum(step.policy_terms(batch, policy), actor_loss + config.value_weight * critic_loss))
        step.log("actor_loss", actor_loss)
        step.log("critic_loss", critic_loss)
        step.log("entropy", entropy)
        step.log("clipped", (ratio - 1).abs() > config.clip)

    def _scale(self) -> tuple[Tensor, Tensor]:
        return _mean_and_deviation(self.moments)

    def _moments(self, values: Tensor) -> Tensor:
        return self._group.mean([torch.stack([values.mean(), values.square().mean()])])[0]

    def _rescale(self, target: Tensor) -> None:
        """Moves the moments towards those of `target`, and the head so that its values stay as they were."""
        old_mean, old_deviation = self._scale()
        self.rounds += 1
        moved = self.moments.lerp(self._moments(target), (1 / self.rounds).clamp(min=_SLOWEST_RESCALING))
        self.moments = moved.where(moved.isfinite().all(), self.moments)
        (mean, deviation), head = self._scale(), self.policy.value
        head.weight.mul_(old_deviation / deviation)
        head.bias.mul_(old_deviation).add_(old_mean - mean).div_(deviation)


def _mean_and_deviation(moments: Tensor) -> tuple[Tensor, Tensor]:
    return moments[0], (moments[1] - moments[0].square()).clamp(min=1e-6 * moments[1] + 1e-8).sqrt()
