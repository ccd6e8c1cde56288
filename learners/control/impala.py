"""IMPALA (Espeholt et al., 2018): an actor-critic that learns from each step once, with V-trace for the actors' lag."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Natural, NonNegative, Positive
from habitus.core.spaces import ArraySpec
from habitus.core.specs import EXPERIENCE, Pacing, PhaseSpec, RunSpec
from habitus.learners.batches import Batch, Request
from habitus.learners.kinds import ControlKind
from habitus.learners.optimiser import Optimiser
from habitus.learners.parts import Context, Control, Moment, Needs, Step, weight_noise
from habitus.networks.distributions import Categorical, parameters_column
from habitus.networks.encoder import InputSpec
from habitus.networks.policies import DISTRIBUTION, MEMORY, Policy, PolicySpec
from habitus.replay.views import Stream


class ImpalaConfig(ControlKind):
    """A recurrent V-trace actor-critic, for discrete actions. When synchronous, it is A2C."""

    usual_capacity: ClassVar[int] = 100_000

    batch_size: Count = 8
    """Unrolls, over all learners."""
    unroll: Count = 20
    """Steps in each unroll, and so the most that a gradient goes back in time."""
    hidden: tuple[Count, ...] = (128,)
    """The layers before the memory. The policy and the value share both."""
    memory: Natural = 128
    """The size of the LSTM. 0: none."""
    learning_rate: Positive = 7e-4
    """Of Adam."""
    value_weight: Positive = 0.5
    """Of the value's squared error."""
    entropy_weight: NonNegative = 0.01
    """Of the policy's entropy."""
    max_gradient_norm: Positive | None = 40.0
    """A longer gradient is cut to this length."""
    synchronous: bool = False
    """Whether actors wait for each update, so that every batch comes from the newest weights."""
    max_lag: Auto | Natural = "auto"
    """If they do not, how many steps they may run ahead. auto: two unrolls of every active environment."""

    @property
    def sample_length(self) -> int:
        return self.unroll

    def check(self, run: RunSpec, control: ControlKind) -> None:
        steps, shortest = self.batch_size * self.unroll, min(phase.steps for phase in run.phases)
        if not run.action.choices:
            raise InputError("impala needs discrete actions, and these tasks' are continuous. Use sac.")
        if run.action_repeat > 1:
            raise InputError("impala learns from every step, so action_repeat must be 1. Repeat actions in a wrapper.")
        if not (self.hidden or self.memory):
            raise InputError("with neither hidden layers nor a memory, impala has no network. Give it one of them.")
        if steps > shortest:
            raise InputError(
                f"a batch has {steps:,} steps, so a phase of {shortest:,} would learn nothing. Lower batch_size."
            )

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        steps = self.batch_size * self.unroll
        if self.synchronous:
            return Pacing(updates_per_step=1 / steps, max_lag=0, round_steps=steps)
        return Pacing(updates_per_step=1 / steps, max_lag=None if self.max_lag == "auto" else self.max_lag)

    def extras(self, run: RunSpec) -> dict[str, ArraySpec]:
        memory = {MEMORY: ArraySpec(shape=(2 * self.memory,))} if self.memory else {}
        return {DISTRIBUTION: parameters_column(run.action), **memory}

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        return PolicySpec(inputs=InputSpec.of(run), action=run.action, hidden=self.hidden, memory=self.memory)

    def build(self, context: Context) -> "Impala":
        return Impala(self, context)


def vtrace(
    value: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor, last: Tensor, ratio: Tensor
) -> tuple[Tensor, Tensor]:
    """Targets for the value, and advantages for the policy gradient. All are [batch, time].

    `ratio` is π / μ of each action, and is cut at 1. `last` is true where the next column is not the next step.
    """
    ratio = ratio.clamp(max=1)
    errors = ratio * (reward + discount * next_value - value)
    carried = ratio * discount * ~last
    corrections = [errors[:, -1]]
    for t in reversed(range(errors.shape[1] - 1)):
        corrections.append(torch.addcmul(errors[:, t], carried[:, t], corrections[-1]))
    # With both of the paper's limits at 1, a step's advantage is also the correction to its value.
    advantage = torch.stack(corrections[::-1], dim=1)
    return value + advantage, advantage


class Impala(Control):
    def __init__(self, config: ImpalaConfig, context: Context) -> None:
        super().__init__()
        assert context.policy_spec
        self._config = config
        self.policy = Policy(context.policy_spec, context.encoder)
        self.value = nn.Linear(context.policy_spec.feature_width, 1)
        weights = [*self.policy.parameters(), *self.value.parameters()]
        self.optimiser = Optimiser(context.group, (weights, config.learning_rate), max_norm=config.max_gradient_norm)

    def needs(self, moment: Moment) -> Needs:
        config = self._config
        return Needs(
            {"steps": Request(EXPERIENCE, Stream(config.discount), config.batch_size * config.unroll)},
            weight_noise(self.policy.spec, config.batch_size, config.unroll),
        )

    def update(self, step: Step) -> None:
        config, batch = self._config, _unrolls(step.batches["steps"], self._config.unroll)
        features, states = self.policy.features(
            batch.inputs, step.noise.get("weights"), batch["first"], batch.columns.get(MEMORY)
        )
        policy, value = self.policy.decide(features), self.value(features).squeeze(-1)
        assert isinstance(policy, Categorical)
        log_prob, entropy = policy.log_prob(batch["action"]), policy.entropy().mean()
        with torch.no_grad():
            ratio = (log_prob - Categorical(batch[DISTRIBUTION]).log_prob(batch["action"])).exp()
            following = self._next_values(batch, value, states)
            target, advantage = vtrace(value, following, step.reward(batch), batch["discount"], batch["last"], ratio)
        actor_loss = -(advantage * log_prob).mean() - config.entropy_weight * entropy
        critic_loss = functional.mse_loss(value, target)
        self.optimiser.minimise(sum(step.policy_terms(batch, policy), actor_loss + config.value_weight * critic_loss))
        step.log("actor_loss", actor_loss)
        step.log("critic_loss", critic_loss)
        step.log("value", target)
        step.log("entropy", entropy)
        step.log("off_policy", (ratio - 1).abs())

    def _next_values(self, batch: Batch, value: Tensor, states: Tensor | None) -> Tensor:
        """Where a trajectory ends, its last observation is in no row, so the network takes one more step."""
        stored = None if states is None else states.flatten(0, 1)[:, None]
        features, _ = self.policy.features(batch.next_inputs.flatten(0, 1)[:, None], stored=stored)
        return torch.where(batch["last"], self.value(features).view_as(value), value.roll(-1, dims=1))


def _unrolls(steps: Batch, length: int) -> Batch:
    """A stream of steps, cut into rows of `length`. A row may hold parts of several episodes, so none is padded."""
    columns = {name: column.unflatten(0, (-1, length)) for name, column in steps.columns.items()}
    last = columns["last"].clone()
    last[:, -1] = True
    return Batch({**columns, "last": last, "first": last.roll(1, dims=1)})
