"""Soft actor-critic (Haarnoja et al., 2018), with a temperature for each task (Yu et al., 2019)."""

import copy
import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.settings import Auto, Count, Positive
from habitus.core.specs import RunSpec
from habitus.learners.bases.off_policy import OffPolicyKind
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.optimiser import Optimiser, polyak_update
from habitus.learners.engine.parts import Block, Context, Control, Metrics, Moment, Needs, Step, weight_noise
from habitus.networks.distributions import action_vector
from habitus.networks.policies import PolicySpec
from habitus.networks.preprocessor import InputSpec
from habitus.networks.values import ActionValues

_HOTTEST = 1e8


class SacConfig(OffPolicyKind):
    """Soft actor-critic, for continuous or discrete actions."""

    critics: Annotated[Count, Field(le=64)] = 2
    """How many there are."""
    combine_critics: Literal["mean", "min"] = "mean"
    """How the critics' values are combined."""
    temperature: Positive = 0.1
    """Where each task's temperature starts."""
    entropy_target: Auto | float = "auto"
    """For each dimension of a continuous action (auto: -0.5), or as a share of the most that a discrete one
    can have (auto: 0.3)."""
    log_std: tuple[Annotated[float, Field(lt=0, ge=-30)], Positive] = (-5.0, 2.0)
    """The limits of the policy's log standard deviation."""

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {"log_std": bool(run.action.choices), "combine_critics": self.critics == 1}

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        return PolicySpec(inputs=InputSpec.of(run), action=run.action, hidden=self.hidden, log_std=self.log_std)

    def build(self, context: Context) -> "Sac":
        return Sac(self, context)


def soft_target(reward: Tensor, discount: Tensor, value: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """The critic's target, from the value and log probability of the next action. All are [batch]."""
    return reward + discount * (value - temperature * log_prob)


class Sac(Control):
    repeatable = True
    entropy_targets: Tensor

    def __init__(self, config: SacConfig, context: Context) -> None:
        super().__init__()
        run = context.run
        self._config, self._action = config, run.action
        self._request = config.transitions(run)
        self._task_names = [task.name for task in run.tasks]
        self._tasks: list[int] = []
        self._units = context.reward_units.of
        self.policy = context.new_policy()
        self.critics = ActionValues(
            context.encoder.spec, run.action, config.hidden, members=config.critics, layer_norm=config.layer_norm
        )
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_temperature = nn.Parameter(torch.full((len(run.tasks),), math.log(config.temperature)))
        rate = config.learning_rate
        self.critic_optimiser = Optimiser(context.group, (self.critics.parameters(), rate))
        self.actor_optimiser = Optimiser(context.group, ([*self.policy.parameters(), self.log_temperature], rate))
        widths = torch.tensor([float(task.action.width) for task in run.tasks])
        auto, units = (0.3, widths.log()) if run.action.choices else (-0.5, widths)
        targets = units * (auto if config.entropy_target == "auto" else config.entropy_target)
        self.register_buffer("entropy_targets", targets, persistent=False)

    def needs(self, moment: Moment) -> Needs:
        config = self._config
        self._tasks = list(moment.phase.weights)
        shape = (config.batch_size, self._action.width)
        return Needs(
            {"transitions": self._request},
            {"action": shape, "next_action": shape, **weight_noise(self.policy.spec, config.batch_size)},
        )

    @torch.no_grad()
    def observe(self, moment: Moment, block: Block) -> Metrics:
        # While the entropy cannot reach its target, the temperature rises, and would overflow in the end.
        self.log_temperature.clamp_(max=math.log(max(_HOTTEST, self._config.temperature)))
        return {}

    def update(self, step: Step) -> None:
        batch = step.batches["transitions"]
        temperature = self.log_temperature.exp().index_select(0, batch.task)
        self._update_critics(step, batch, temperature.detach())
        self._update_actor(step, batch, temperature)
        polyak_update(self.targets, self.critics, self._config.polyak)

    def rescale_values(self, factor: Tensor) -> None:
        self.critics.rescale(factor)
        self.targets.rescale(factor)

    def measure(self) -> Metrics:
        temperatures = self.log_temperature.detach().exp() * self._units(None)
        return {f"temperature/{self._task_names[task]}": temperatures[task] for task in self._tasks}

    def _update_critics(self, step: Step, batch: Batch, temperature: Tensor) -> None:
        with torch.no_grad():
            action, log_prob = self.policy.distribution(batch.next_inputs).rsample_with_log_prob(
                step.noise["next_action"]
            )
            value = self._combine(self.targets(batch.next_inputs, action))
            target = soft_target(step.reward(batch), batch["discount"], value, log_prob, temperature)
        values = self.critics(batch.inputs, action_vector(self._action, batch["action"])).squeeze(-1)
        loss = functional.mse_loss(values, target.expand_as(values))
        self.critic_optimiser.minimise(loss)
        step.log("critic_loss", loss)
        step.log("value", target * self._units(batch.task))

    def _update_actor(self, step: Step, batch: Batch, temperature: Tensor) -> None:
        policy = self.policy.distribution(batch.inputs, step.noise.get("weights"))
        action, log_prob = policy.rsample_with_log_prob(step.noise["action"])
        value = self._combine(self.critics(batch.inputs, action))
        loss = (temperature.detach() * log_prob - value).mean()
        entropy = -log_prob.detach()
        temperature_loss = (temperature * (entropy - self.entropy_targets.index_select(0, batch.task))).mean()
        self.actor_optimiser.minimise(sum(step.policy_terms(batch, policy), loss + temperature_loss))
        step.log("actor_loss", loss)
        step.log("entropy", entropy)

    def _combine(self, values: Tensor) -> Tensor:
        return (values.mean(0) if self._config.combine_critics == "mean" else values.amin(0)).squeeze(-1)
