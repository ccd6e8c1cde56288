"""The learner side of a kind, and what the learner hands it."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from torch import Tensor, nn

from habitus.core.errors import InputError
from habitus.core.specs import PhaseSpec, RunSpec, Stage
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.group import Group
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.reward_units import RewardUnits
from habitus.networks.columns import Column
from habitus.networks.distributions import Distribution
from habitus.networks.policies import ActingPolicy, Policy, PolicySpec
from habitus.networks.preprocessor import Preprocessor
from habitus.networks.values import ValueEstimator

Scalars = dict[str, float]
Metrics = dict[str, Tensor | float]
"""Metrics that may still be on a GPU, which is not to be waited for."""
Block = Mapping[str, Batch]
"""By the name of its request, the batches of several updates, stacked on a leading axis."""


@dataclass(frozen=True)
class Context:
    """What a part is built with."""

    run: RunSpec
    control: ControlKind
    encoder: Preprocessor
    """Shared by all parts, so that an input means the same to each."""
    group: Group
    policy_spec: PolicySpec | None
    """The shape of the control's policy, after each kind has had its say."""
    policy: Callable[[], Policy]
    """The control's policy, which is a new one after each reset. Only if there is a `policy_spec`."""
    reward_units: RewardUnits
    """What the control divides each task's rewards by."""
    policy_lasts: bool
    """Whether each phase goes on with the policy of the one before."""
    warn: Callable[[str], None]
    """Tells the user something, once in a phase."""

    def new_policy(self) -> Policy:
        if self.policy_spec is None:
            raise InputError(f"a kind asks for a policy like the control's, and {self.control.kind} has none.")
        return (Column if self.policy_spec.progressive else Policy)(self.policy_spec, self.encoder)


@dataclass(frozen=True)
class Moment:
    """Where the run is when a block of updates begins. It is the same on every learner."""

    phase: PhaseSpec
    progress: float
    """The share of the phase's steps that are stored."""
    rows: Mapping[str, int]
    """The size of each table."""
    earnings: Mapping[Stage, Mapping[int, float]] = field(default_factory=dict)
    """The mean reward of a step, in each stage of the phase so far, by task."""
    returns: tuple[float, ...] = ()
    """Of the episodes that have ended since the last block."""


@dataclass(frozen=True)
class Needs:
    """What a part wants for each update of a block."""

    batches: Mapping[str, Request] = field(default_factory=dict)
    noise: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Shapes of standard normal noise: rows over all learners, and width."""
    mode: Hashable = None
    """Whatever else, but tensors, its `update` and its terms depend on and can change within a phase."""


def weight_noise(policy: PolicySpec, rows: int, length: int = 1, name: str = "weights") -> dict[str, tuple[int, int]]:
    """The noise that samples a policy's weights for `rows` samples of `length` steps, if they are variational."""
    return {name: (rows, length * policy.noise_width)} if policy.variational else {}


@dataclass
class Step:
    """One part's view of one update."""

    progress: Tensor
    batches: Mapping[str, Batch]
    noise: Mapping[str, Tensor]
    policy_terms: Callable[[Batch, Distribution], list[Tensor]]
    """What the other parts add to the control's policy loss."""
    reward: Callable[[Batch], Tensor]
    """The rewards of a batch of transitions, with what the other parts add to them, in reward units."""
    log: Callable[[str, Tensor], None]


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

    repeatable: ClassVar[bool] = False
    """A promise that, for equal `Needs`, `update` and its terms are the same tensor operations each time, and
    do nothing else. They are then recorded once, and compiled or captured, if all parts promise it.
    A part from outside the package has to make the promise itself: it inherits none."""

    @property
    def adds_rewards(self) -> bool:
        """Whether `reward_term` ever gives one."""
        return type(self).reward_term is not Part.reward_term

    def start_phase(self, phase: PhaseSpec) -> None:
        """Called between phases, with torch's generator seeded alike on every learner."""

    def needs(self, moment: Moment) -> Needs:
        return Needs()

    def observe(self, moment: Moment, block: Block) -> Metrics:
        """Sees all of a block's batches before the updates."""
        return {}

    def mix(self, step: Step, batch: Batch) -> Batch:
        """What the control learns from in place of `batch`. Called if it has batches that are `for_control`."""
        return batch

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        """A term for the loss of the control, whose policy on `batch` is `policy`.

        The batch may be of sequences. Its column `first` is then true where a step does not follow from the last.
        """
        return None

    def reward_term(self, step: Step, batch: Batch) -> Tensor | None:
        """What to add to the reward of each step that the control learns from, in the task's own units.

        The batch is of single steps, even if the control sums several. The term takes no gradient.
        """
        return None

    def update(self, step: Step) -> None:
        """One update, whenever it has a batch. The control's comes first."""

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        """Consolidates the phase. It yields every second or so, to show that it is alive."""
        yield from ()

    def measure(self) -> Metrics:
        """Figures that are taken once a block."""
        return {}

    def policies(self) -> dict[str, ActingPolicy]:
        """What it can act with, by the name under which each is evaluated and saved."""
        return {}

    def acting_policy(self, stage: Stage) -> str | None:
        """Which of its policies acts in place of the control in that stage, until the next block."""
        return None

    def estimators(self) -> dict[str, ValueEstimator]:
        return {}


class Control(Part):
    """The part whose `policies` include `control`, which the actors run."""

    policy: Policy
    """Needed only of a kind that gives a `policy_spec`."""

    def policies(self) -> dict[str, ActingPolicy]:
        return {"control": self.policy}

    @property
    def learns_rewards(self) -> bool:
        """Whether the updates of the present block are on the task's rewards."""
        return True

    def rescale_values(self, factor: Tensor) -> None:
        """The reward units have changed, so that the values which it has learned are `factor` times as large."""

    def take_scores(self) -> Tensor | None:
        """If the run scores levels: [2, tasks, levels] sums of absolute advantages, and steps, since the last call."""
        return None
