"""Soft actor-critic (Haarnoja et al., 2018), with a temperature for each task (Yu et al., 2019)."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from habitus.extend import (
    Auto,
    Batch,
    Capability,
    Context,
    Control,
    ControlKind,
    Count,
    InputError,
    Metrics,
    Moment,
    Needs,
    OffPolicyKind,
    PolicySpec,
    Positive,
    RunSpec,
    Step,
    polyak_update,
)
from habitus.losses import soft_policy_loss, soft_target, temperature_loss
from habitus.networks.policies import NEXT_ACTION

_HOTTEST = 1e8
_MOST_OPTIONS = 512


class SacConfig(OffPolicyKind):
    """Soft actor-critic, for any actions."""

    critics: Annotated[Count, Field(le=64)] = 2
    """The number of critics in the ensemble."""
    combine_critics: Literal["mean", "min"] = "mean"
    """How the critics' values are combined, in the target and in the policy's loss."""
    temperature: Positive = 0.1
    """The entropy coefficient α with which each task starts, in reward units. It is then learned."""
    temperature_learning_rate: Auto | Positive = "auto"
    """The learning rate of log α. auto: `learning_rate`."""
    entropy_target: Auto | float = "auto"
    """The entropy that α is tuned to keep: for each dimension of a continuous action (auto: `continuous_entropy`), or
    as a share of the most that its legal discrete choices can have (auto: 0.3)."""
    continuous_entropy: float = -1.0
    """What `entropy_target: auto` means in a run with continuous actions. It is also the target for each continuous
    dimension of a compound action."""
    log_std: tuple[Annotated[float, Field(lt=0, ge=-30)], Positive] = (-5.0, 2.0)
    """The limits of the policy's log standard deviation."""

    def provides(self) -> set[Capability]:
        own = {Capability.SAMPLED_WEIGHTS, Capability.COMPOUND_ACTIONS, Capability.REPLACEABLE_ENTROPY}
        return super().provides() | own

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if (options := sum(run.action.sizes)) > _MOST_OPTIONS:
            raise InputError(
                f"sac values each option of a compound action, and takes at most {_MOST_OPTIONS}. These tasks have "
                f"{options:,}. Use ppo or impala."
            )

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {
            "log_std": not run.action.numbers,
            "combine_critics": self.critics == 1,
            "continuous_entropy": not run.action.numbers or (self.entropy_target != "auto" and not run.action.sizes),
        }

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        return super().policy_spec(run).replace(log_std=self.log_std)

    def build(self, context: Context) -> "Sac":
        return Sac(self, context)


class Sac(Control):
    repeatable = True
    entropy_targets: Tensor
    """By task, that of its continuous dimensions."""

    def __init__(self, config: SacConfig, context: Context) -> None:
        super().__init__()
        run = context.run
        self._config, self._action = config, run.action
        self._request = config.transitions(run)
        self._task_names = [task.name for task in run.tasks]
        self._tasks: list[int] = []
        self._units = context.reward_units.of
        self.policy = context.new_policy()
        self.critics = context.new_critic(members=config.critics)
        self.targets = self.critics.new_target()
        self.log_temperature = nn.Parameter(torch.full((len(run.tasks),), math.log(config.temperature)))
        rate = config.learning_rate if config.temperature_learning_rate == "auto" else config.temperature_learning_rate
        self.critic_optimiser = context.new_optimiser((self.critics.parameters(), config.critic_rate))
        self.actor_optimiser = context.new_optimiser(
            (self.policy.parameters(), config.learning_rate), scalars=([self.log_temperature], rate)
        )
        given, chooses = config.entropy_target, bool(run.action.choices or run.action.sizes)
        self._entropy_share = (0.3 if given == "auto" else given) if chooses else None
        each = config.continuous_entropy if given == "auto" or chooses else given
        dimensions = torch.tensor([float(len(task.action.low)) for task in run.tasks])
        self.register_buffer("entropy_targets", dimensions * each, persistent=False)

    def needs(self, moment: Moment) -> Needs:
        config = self._config
        shape = (config.batch_size, self._action.width)
        return Needs(
            {"transitions": self._request},
            {"action": shape, "next_action": shape, **self.policy.weight_noise(config.batch_size)},
        )

    @torch.no_grad()
    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        self._tasks = list(moment.phase.weights)
        # While the entropy cannot reach its target, the temperature rises, and would overflow in the end.
        self.log_temperature.clamp_(max=math.log(max(_HOTTEST, self._config.temperature)))
        return {}

    def update(self, step: Step) -> None:
        batch = step.batches["transitions"]
        temperature = self.log_temperature.exp().index_select(0, batch.task)
        temperature = 0 * temperature if step.entropy_replaced else temperature
        self._update_critics(step, batch, temperature.detach())
        self._update_actor(step, batch, temperature)
        polyak_update(self.targets, self.critics, self._config.polyak)

    def measure(self) -> Metrics:
        temperatures = self.log_temperature.detach().exp() * self._units(None)
        return {f"temperature/{self._task_names[task]}": temperatures[task] for task in self._tasks}

    def _update_critics(self, step: Step, batch: Batch, temperature: Tensor) -> None:
        with torch.no_grad():
            policy = self.policy.distribution(batch.next_inputs)
            action, log_prob = policy.rsample_with_log_prob(step.noise["next_action"])
            value = self._combine(self.targets(batch.next_inputs, action))
            reward = step.reward(Batch({**batch.columns, NEXT_ACTION: action}))
            target = soft_target(reward, batch["discount"], value, log_prob, temperature)
        values = self.critics(batch.inputs, batch["action"]).squeeze(-1)
        loss = step.critic_loss(batch, values, target)
        self.critic_optimiser.minimise(loss)
        step.log("critic_loss", loss)
        step.log("value", target * self._units(batch.task))

    def _update_actor(self, step: Step, batch: Batch, temperature: Tensor) -> None:
        policy = self.policy.distribution(batch.inputs, step.noise.get("weights"))
        action, log_prob = policy.rsample_with_log_prob(step.noise["action"])
        value = self._combine(self.critics(batch.inputs, action))
        loss, entropy = soft_policy_loss(value, log_prob, temperature), -log_prob.detach()
        target = self.entropy_targets.index_select(0, batch.task)
        if self._entropy_share is not None:
            target = target + self._entropy_share * policy.uniform_entropy()
        tuning = temperature_loss(temperature, entropy, target)
        self.actor_optimiser.minimise(sum(step.policy_terms(batch, policy), loss + tuning))
        step.log("actor_loss", loss)
        step.log("entropy", entropy)

    def _combine(self, values: Tensor) -> Tensor:
        return (values.mean(0) if self._config.combine_critics == "mean" else values.amin(0)).squeeze(-1)
