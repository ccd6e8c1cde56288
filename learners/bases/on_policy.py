"""What the actor-critics that learn from each step as it comes have in common."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from habitus.core.errors import InputError
from habitus.core.settings import Count, Natural, NonNegative, Positive
from habitus.core.spaces import ArraySpec
from habitus.core.specs import EXPERIENCE, LEVEL, Pacing, PhaseSpec, RunSpec
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.kinds import Context, ControlKind
from habitus.learners.engine.parts import Control, Moment, Needs, Step
from habitus.networks.distributions import Distribution
from habitus.networks.heads import distribution_over, parameters_column
from habitus.networks.layers import Linear
from habitus.networks.policies import DISTRIBUTION, LSTM_STATE, VALUE, PolicySpec, Ponder
from habitus.networks.torsos import AnyNetwork
from habitus.replay.views import Stream


class OnPolicyKind(ControlKind):
    usual_capacity: ClassVar[int] = 100_000
    old_keys: ClassVar[Mapping[str, str]] = {"memory": "lstm_size"}

    batch_size: Count = 8
    """The number of unrolls in each batch, over all learners."""
    hidden: tuple[Count, ...] = (128,)
    """The widths of the hidden layers, before any LSTM, of each network that does not give its own."""
    critic_network: AnyNetwork | None = None
    """The [architecture](#a-network) of a separate value network. null: the value is a second head of the policy."""
    learning_rate: Positive = 7e-4
    """The learning rate of the policy, and of the value function unless it has its own."""
    max_gradient_norm: Positive | None = 40.0
    """The norm to which a longer gradient, of the policy and the value together, is clipped. null: none is."""
    unroll: Count = 20
    """The steps in each unroll, which is also the furthest that a gradient goes back in time."""
    lstm_size: Natural = 128
    """The width of the LSTM that follows the hidden layers. 0: there is none."""
    ponder: Ponder = Ponder()
    value_weight: Positive = 0.5
    """The weight in the loss of the value's mean squared error."""
    entropy_weight: NonNegative = 0.01
    """The weight in the loss of the policy's entropy."""
    reward_clip: Positive | None = None
    """The size to which rewards are clipped for learning. Logged returns are not clipped."""
    state_dependent_std: bool = True
    """Whether the network gives the standard deviation of a continuous action. If not, it is a learned parameter."""

    @property
    def sample_length(self) -> int:
        return self.unroll

    @property
    def batch_steps(self) -> int:
        return self.batch_size * self.unroll

    def provides(self) -> set[Capability]:
        actor = {Capability.ACTOR, Capability.POLICY_NETWORK, Capability.POLICY_DISTRIBUTION}
        value = Capability.CRITIC if self.critic_network else Capability.VALUE_HEAD
        learning = {Capability.ON_POLICY, Capability.STORED_DISTRIBUTIONS, Capability.COMPOUND_ACTIONS, value}
        return super().provides() | actor | learning | ({Capability.RECURRENCE} if self.lstm_size else set())

    def check(self, run: RunSpec, control: ControlKind) -> None:
        shortest, network = min(phase.steps for phase in run.phases), self.actor_kind
        refusals = {
            f"{self.kind} learns from every step, so action_repeat must be 1. Repeat actions in a wrapper.": (
                run.action_repeat > 1
            ),
            f"with neither hidden layers nor an LSTM, {self.kind} has no network. Give it one of them.": (
                network.layered and not (network.widths or self.lstm_size)
            ),
            f"a batch has {self.batch_steps:,} steps, so a phase of {shortest:,} would learn nothing. "
            "Lower batch_size.": self.batch_steps > shortest,
            "only an LSTM can ponder. Give it an lstm_size.": self.ponder.passes > 1 and not self.lstm_size,
            "a critic_network has no LSTM, so it would not see what the policy remembers. Set lstm_size to 0.": (
                self.critic_network and self.lstm_size
            ),
            "the value is a head of the policy, so critic_learning_rate needs a critic_network.": (
                self.critic_rate != self.learning_rate and not self.critic_network
            ),
        }
        for reason in (reason for reason, holds in refusals.items() if holds):
            raise InputError(reason)

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        own = {"state_dependent_std": not run.action.numbers, "ponder.entropy": self.ponder.passes == 1}
        return super().inert(run, control) | own

    def pacing(self, run: RunSpec, phase: PhaseSpec) -> Pacing:
        """One update for each batch, which the actors wait for."""
        return Pacing(updates_per_step=1 / self.batch_steps, max_lag=0, round_steps=self.batch_steps)

    def clip_reward(self, reward: Tensor) -> Tensor:
        return reward.clamp(-self.reward_clip, self.reward_clip) if self.reward_clip else reward

    def extras(self, run: RunSpec) -> dict[str, ArraySpec]:
        value = {} if self.critic_network else {VALUE: ArraySpec()}
        state = {LSTM_STATE: ArraySpec(shape=(2 * self.lstm_size,))} if self.lstm_size else {}
        return {DISTRIBUTION: parameters_column(run.action), **value, **state}

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        std = "state" if self.state_dependent_std else "learned"
        core = {"lstm_size": self.lstm_size, "ponder": self.ponder}
        return super().policy_spec(run).replace(**core, value_head=not self.critic_network, std=std)


class ActorCritic(Control):
    """A policy, a value function and one optimiser for both. A subclass writes `update`."""

    scores: Tensor

    def __init__(self, config: OnPolicyKind, context: Context) -> None:
        super().__init__()
        self._settings, self._run = config, context.run
        if self._run.convolutions and context.group.device.type == "cpu":
            self.repeatable = False  # There, to pick out the steps in `next_values` gains more than compiling does.
        self.policy = context.new_policy()
        self.critic = context.new_critic(of_actions=False) if config.critic_network else None
        critic = [(self.critic.parameters(), config.critic_rate)] if self.critic else []
        self.optimiser = context.new_optimiser((self.policy.parameters(), config.learning_rate), *critic)
        levels = max(1, *(task.levels for task in self._run.tasks))
        self.register_buffer("scores", torch.zeros(2, len(self._run.tasks), levels), persistent=False)

    @property
    def value_head(self) -> Linear:
        return self.critic.head if self.critic else self.policy.value

    def needs(self, moment: Moment) -> Needs:
        config = self._settings
        steps = Request(EXPERIENCE, Stream(config.discount), config.batch_steps)
        return Needs({"steps": steps}, self.policy.weight_noise(config.batch_size, config.unroll))

    def unrolls(self, step: Step) -> Batch:
        """The newest steps, as [batch, time]. A row may hold parts of several episodes, so none is padded."""
        steps, length = step.batches["steps"], self._settings.unroll
        columns = {name: column.unflatten(0, (-1, length)) for name, column in steps.columns.items()}
        last = columns["last"].clone()
        last[:, -1].fill_(True)
        return Batch({**columns, "last": last, "first": last.roll(1, dims=1)})

    def rewards(self, step: Step, batch: Batch) -> Tensor:
        """Clipped, with what other parts add, and in reward units."""
        return step.reward(Batch({**batch.columns, "reward": self._settings.clip_reward(batch["reward"])}))

    def entropy_weight(self, step: Step) -> float:
        return 0.0 if step.entropy_replaced else self._settings.entropy_weight

    def behaviour(self, batch: Batch) -> Distribution:
        """The distributions that the actions were drawn from."""
        return distribution_over(self._run.action, batch[DISTRIBUTION])

    def forward(self, batch: Batch, noise: Tensor | None = None) -> tuple[Distribution, Tensor, Tensor | None]:
        """The policy, the value and any LSTM's state at each step of some unrolls."""
        features, states = self.policy.features(batch.inputs, noise, batch["first"], batch.columns.get(LSTM_STATE))
        value = self._critic_values(batch.inputs) if self.critic else self.policy.value(features).squeeze(-1)
        return self.policy.decide(features, batch.inputs), value, states

    def next_values(self, batch: Batch, value: Tensor, states: Tensor | None) -> Tensor:
        """Where a trajectory ends, its last observation is in no row, so the network takes one more step."""
        # To pick out those steps would be to wait for a GPU, and could not be recorded.
        ends = slice(None) if value.is_cuda or self.repeatable else batch["last"].flatten()
        inputs, following = batch.next_inputs.flatten(0, 1)[ends, None], torch.zeros_like(value).flatten()
        if self.critic:
            following[ends] = self._critic_values(inputs).flatten()
        else:
            stored = None if states is None else states.flatten(0, 1)[ends, None]
            following[ends] = self.policy.value(self.policy.features(inputs, stored=stored)[0]).flatten()
        return torch.where(batch["last"], following.view_as(value), value.roll(-1, dims=1))

    def explore_afresh(self) -> None:
        self.policy.head.widen()

    @torch.no_grad()
    def rescale_values(self, factor: Tensor) -> None:
        for weight in self.value_head.parameters():
            weight.mul_(factor)

    def score_levels(self, batch: Batch, advantage: Tensor) -> None:
        """A kind that provides `ADVANTAGES` calls this once for each batch."""
        if self._run.scores_levels:
            new = torch.ones_like(advantage) if batch.replayed is None else 1 - batch.replayed.float()
            where = (batch.task * self.scores.shape[2] + batch[LEVEL]).flatten()
            self.scores.view(2, -1).index_add_(1, where, torch.stack([advantage.abs() * new, new]).flatten(1))

    def take_scores(self) -> Tensor | None:
        if not self._run.scores_levels:
            return None
        scores = self.scores.clone()
        self.scores.zero_()
        return scores

    def _critic_values(self, inputs: Tensor) -> Tensor:
        assert self.critic
        values: Tensor = self.critic(inputs.flatten(0, 1)).view(inputs.shape[:2])
        return values
