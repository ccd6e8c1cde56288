"""What the actor-critics that learn from each step as it comes have in common."""

from typing import ClassVar

import torch
from torch import Tensor

from habitus.core.errors import InputError
from habitus.core.settings import Count, Natural, NonNegative, Positive
from habitus.core.spaces import ArraySpec
from habitus.core.specs import EXPERIENCE, LEVEL, RunSpec
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.parts import Context, Control, Step
from habitus.networks.distributions import parameters_column
from habitus.networks.policies import DISTRIBUTION, MEMORY, VALUE, PolicySpec
from habitus.networks.preprocessor import InputSpec
from habitus.replay.views import Stream

ESTIMATE = "estimate"
"""In the batch that other parts' terms get, the column with the values that the policy now gives."""
REPLAYED = "replayed"
"""The column, if there is one, that is true at steps which another part has mixed in."""


class OnPolicyKind(ControlKind):
    usual_capacity: ClassVar[int] = 100_000
    scores_levels: ClassVar[bool] = True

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
    reward_clip: Positive | None = None
    """It learns from rewards that are cut to this size. Logged returns are whole."""

    @property
    def sample_length(self) -> int:
        return self.unroll

    @property
    def batch_steps(self) -> int:
        return self.batch_size * self.unroll

    def check(self, run: RunSpec, control: ControlKind) -> None:
        shortest = min(phase.steps for phase in run.phases)
        if run.action_repeat > 1:
            raise InputError(
                f"{self.kind} learns from every step, so action_repeat must be 1. Repeat actions in a wrapper."
            )
        if not (self.hidden or self.memory):
            raise InputError(
                f"with neither hidden layers nor a memory, {self.kind} has no network. Give it one of them."
            )
        if self.batch_steps > shortest:
            raise InputError(
                f"a batch has {self.batch_steps:,} steps, so a phase of {shortest:,} would learn nothing. "
                "Lower batch_size."
            )

    def clip_reward(self, reward: Tensor) -> Tensor:
        return reward.clamp(-self.reward_clip, self.reward_clip) if self.reward_clip else reward

    def extras(self, run: RunSpec) -> dict[str, ArraySpec]:
        memory = {MEMORY: ArraySpec(shape=(2 * self.memory,))} if self.memory else {}
        return {DISTRIBUTION: parameters_column(run.action), VALUE: ArraySpec(), **memory}

    def policy_spec(self, run: RunSpec) -> PolicySpec:
        return PolicySpec(
            inputs=InputSpec.of(run), action=run.action, hidden=self.hidden, memory=self.memory, valued=True
        )

    def stream(self) -> Request:
        return Request(EXPERIENCE, Stream(self.discount), self.batch_steps)


def advantages(errors: Tensor, carried: Tensor) -> Tensor:
    """Each step's error, plus `carried` times the next step's advantage. Both are [batch, time]."""
    sums = [errors[:, -1]]
    for t in reversed(range(errors.shape[1] - 1)):
        sums.append(torch.addcmul(errors[:, t], carried[:, t], sums[-1]))
    return torch.stack(sums[::-1], dim=1)


def unrolls(steps: Batch, length: int) -> Batch:
    """A stream of steps, cut into rows of `length`. A row may hold parts of several episodes, so none is padded."""
    columns = {name: column.unflatten(0, (-1, length)) for name, column in steps.columns.items()}
    last = columns["last"].clone()
    last[:, -1] = True
    return Batch({**columns, "last": last, "first": last.roll(1, dims=1)})


class ActorCritic(Control):
    scores: Tensor

    def __init__(self, config: OnPolicyKind, context: Context) -> None:
        super().__init__()
        self._clip, self._scoring, run = config.clip_reward, context.run.scores_levels, context.run
        self.policy, self._units = context.new_policy(), context.reward_units.of
        weights = self.policy.parameters()
        self.optimiser = Optimiser(context.group, (weights, config.learning_rate), max_norm=config.max_gradient_norm)
        levels = max(1, *(task.levels for task in run.tasks))
        self.register_buffer("scores", torch.zeros(2, len(run.tasks), levels), persistent=False)

    def take_scores(self) -> Tensor | None:
        scores, self.scores = self.scores, torch.zeros_like(self.scores)
        return scores if self._scoring else None

    def _rewards(self, step: Step, batch: Batch) -> Tensor:
        return step.reward(Batch({**batch.columns, "reward": self._clip(batch["reward"])}))

    def _look(self, batch: Batch, noise: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """The features, values and memory of each step."""
        features, states = self.policy.features(batch.inputs, noise, batch["first"], batch.columns.get(MEMORY))
        return features, self.policy.value(features).squeeze(-1), states

    def _next_values(self, batch: Batch, value: Tensor, states: Tensor | None) -> Tensor:
        """Where a trajectory ends, its last observation is in no row, so the network takes one more step."""
        # To pick out those steps would be to wait for a GPU.
        ends = slice(None) if value.is_cuda else batch["last"].flatten()
        stored = None if states is None else states.flatten(0, 1)[ends, None]
        features, _ = self.policy.features(batch.next_inputs.flatten(0, 1)[ends, None], stored=stored)
        following = torch.zeros_like(value).flatten()
        following[ends] = self.policy.value(features).flatten()
        return torch.where(batch["last"], following.view_as(value), value.roll(-1, dims=1))

    def _score(self, batch: Batch, advantage: Tensor) -> None:
        if self._scoring:
            new = 1 - batch.columns.get(REPLAYED, torch.zeros_like(advantage)).float()
            where = (batch.task * self.scores.shape[2] + batch[LEVEL]).flatten()
            self.scores.view(2, -1).index_add_(1, where, torch.stack([advantage.abs() * new, new]).flatten(1))
