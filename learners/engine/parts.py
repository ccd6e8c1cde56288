"""The learner side of a kind, and what the learner hands it."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from torch import Tensor, nn
from torch.nn import functional

from habitus.core.specs import ActingSpan, PhaseSpec, Played
from habitus.learners.engine.batches import IMPORTANCE, Batch, Request
from habitus.learners.engine.trained_networks import TrainedNetwork
from habitus.networks.critics import Critic, ValueEstimator
from habitus.networks.distributions import Distribution
from habitus.networks.policies import ActingPolicy, Policy

Scalars = dict[str, float]
Metrics = dict[str, Tensor | float]
"""Metrics that may still be on a GPU, which is not to be waited for."""


@dataclass(frozen=True)
class Moment:
    """Where the run is when a block of updates begins. It is the same on every learner."""

    phase: PhaseSpec
    progress: float
    """The share of the phase's steps that are stored."""
    rows: Mapping[str, int]
    """The size of each table."""
    earnings: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """The mean reward of a step in each named `ActingSpan` of the phase so far, by task."""
    returns: tuple[float, ...] = ()
    """Of the episodes that have ended since the last block."""
    update_progress: tuple[float, float] | None = None
    """If the phase's updates are counted: the share of them that come before this block, and the share of one."""
    at_boundary: bool = False
    """Whether the phase is over. In `Boundary.train`, `progress` is then the share of those updates."""
    position: int = 0
    """How many steps are stored, counted as an `ActingSpan` counts them."""
    played: Mapping[str, Mapping[int, Played]] = field(default_factory=dict)
    """What `earnings` are worked out from."""
    inherited: bool = False
    """Whether `reset: auto` has taken the control that these updates train from an earlier phase."""


@dataclass(frozen=True)
class Needs:
    """What a part wants for each update of a block."""

    batches: Mapping[str, Request] = field(default_factory=dict)
    noise: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Shapes of standard normal noise: rows over all learners, and width."""
    mode: Hashable = None
    """Whatever else, but tensors, its `update` and its terms depend on. They find it in `step.mode`."""
    every: int | None = None
    """If given, `update` is called with one in this many of the run's updates, even if no batch comes with that."""


@dataclass
class Step:
    """One part's view of one update."""

    progress: Tensor
    batches: Mapping[str, Batch]
    noise: Mapping[str, Tensor]
    mode: Hashable
    policy_terms: Callable[[Batch, Distribution], list[Tensor]]
    """What the other parts add to the control's policy loss."""
    reward: Callable[[Batch], Tensor]
    """The rewards of a batch of transitions, with what the other parts add to them, in reward units."""
    log: Callable[[str, Tensor | float], None]
    entropy_replaced: bool = False
    """Whether another part's term takes the place of the control's entropy bonus."""
    errors: Tensor | None = None
    """If the control's batch is drawn by priority, where its TD errors are left."""

    def critic_loss(self, batch: Batch, values: Tensor, target: Tensor) -> Tensor:
        """The mean squared error of [(members,) batch] values. Under prioritised replay, it has importance weights, and
        each row's mean absolute error becomes its priority."""
        if self.errors is None:
            return functional.mse_loss(values, target.expand_as(values))
        errors = (values - target).reshape(-1, len(batch.task))
        self.errors.copy_(errors.detach().abs().mean(0))
        return (batch[IMPORTANCE] * errors.square()).mean()


class Boundary(Protocol):
    """What a part can do at the end of a phase, while the actors stand still."""

    @property
    def moment(self) -> Moment: ...

    def counts(self, table: str) -> Mapping[int, int]:
        """The table's rows, by each task that has some."""

    def sample(self, request: Request) -> Batch: ...

    def write(self, table: str, task: Tensor, columns: Mapping[str, Tensor]) -> None:
        """Adds single rows to a table that keeps no successors."""

    def train(self, part: "Part", needs: Needs, updates: int) -> Iterator[Metrics]:
        """Runs `part.update` alone, in blocks, with a `progress` that goes from 0 to 1."""


class Part(nn.Module):
    """A kind's networks and rules. Checkpoints hold its `state_dict`, which includes its `Optimiser`s."""

    repeatable: bool = False
    """A promise that, for equal `Needs`, `update` and its terms are the same tensor operations each time, and
    do nothing else. They are then recorded once, and compiled or captured, if every part that adds a term promises it
    too. A part from outside the package has to make the promise itself: it inherits none."""
    memory_bytes: int | None = None
    """Of all that it keeps for the sake of earlier tasks, if it retains them."""

    @property
    def adds_rewards(self) -> bool:
        """Whether `reward_term` ever gives one."""
        return type(self).reward_term is not Part.reward_term

    def start_phase(self, phase: PhaseSpec) -> None:
        """Called between phases, with torch's generator seeded alike on every learner."""

    def needs(self, moment: Moment) -> Needs:
        """Asked before each block of updates. It should change nothing."""
        return Needs()

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        """Sees a block's batches before the updates: by the name of their request, stacked on a leading axis."""
        return {}

    def mix(self, step: Step, batch: Batch) -> Batch:
        """What the control learns from in place of `batch`. Called if it has batches that are `for_control`."""
        return batch

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        """A term for the loss of the control, whose policy on `batch` is `policy`.

        The batch may be of sequences. Its column `first` is then true where a step does not follow from the last.
        """
        return None

    def replaces_entropy(self, mode: Hashable) -> bool:
        """Whether, in that mode of its `Needs`, the control is to leave out its entropy bonus."""
        return False

    def reward_term(self, step: Step, batch: Batch) -> Tensor | None:
        """What to add to the reward of each step that the control learns from, in the task's own units.

        The batch is of single steps, even if the control sums several. The term takes no gradient.
        """
        return None

    def network_loss(self, step: Step, network: TrainedNetwork) -> Tensor | None:
        """A term for each loss that trains one of the control's networks."""
        return None

    def transform_gradients(
        self, step: Step, network: TrainedNetwork, gradients: Mapping[Tensor, Tensor]
    ) -> Mapping[Tensor, Tensor] | None:
        """Sees the gradient of each of a network's parameters, over all learners and before any clipping.

        Returns those that are to be replaced.
        """
        return None

    def update(self, step: Step) -> None:
        """One update, whenever it has a batch or `Needs.every` says. The control's comes first."""

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        """Consolidates the phase. It yields every second or so, to show that it is alive."""
        yield from ()

    def measure(self) -> Metrics:
        """Metrics that are taken once a block."""
        return {}

    def policies(self) -> dict[str, ActingPolicy]:
        """What it can act with, by the name under which each is evaluated and saved."""
        return {}

    def players(self) -> dict[str, ActingPolicy]:
        """What actors run under these names, in place of any of `policies`. None is evaluated or saved."""
        return {}

    def acting_spans(self, phase: PhaseSpec) -> list[ActingSpan]:
        """Who is to act in place of the control, and when. It is asked again after each block."""
        return []

    def inherit(self, snapshot: bytes) -> None:
        """Starts from what its kind's `inheritance` gave."""

    def value_estimator(self) -> ValueEstimator | None:
        """What evaluation compares with real returns."""
        return None


class Control(Part):
    """The part whose `policies` include `control`, which the actors run."""

    policy: Policy
    """Needed only of a kind that gives a `policy_spec`."""

    def policies(self) -> dict[str, ActingPolicy]:
        return {"control": self.policy}

    def network_inputs(self, batch: Batch) -> Tensor:
        """What its networks read."""
        return batch.inputs

    def explore_afresh(self) -> None:
        """`reset: auto` has taken it from other tasks, on which it may have stopped exploring."""

    def rescale_values(self, factor: Tensor) -> None:
        """The reward units have changed, so that the values which it has learned are `factor` times as large."""
        for critic in (module for module in self.modules() if isinstance(module, Critic) and module.in_reward_units):
            critic.rescale(factor)

    def take_scores(self) -> Tensor | None:
        """If the run scores levels: [2, tasks, levels] sums of absolute advantages, and steps, since the last call."""
        return None
