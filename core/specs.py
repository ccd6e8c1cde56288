"""What a run consists of, in the terms that every role understands."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

from habitus.core.actions import ActionSpec
from habitus.core.settings import Settings
from habitus.core.spaces import (
    OBSERVATION,
    ArraySpec,
    ObservationSpec,
    widest,
)
from habitus.core.task_spec import TaskSpec

EXPERIENCE = "experience"
"""The table that the control learns from."""
LEVEL = "level"
"""The column that holds the level of a step's episode, or 0 if its task has none."""
STEP = "step"
"""The column that holds the global step at which an action was taken."""
EPISODE = "episode"
"""The column that holds the `STEP` of the first action of a step's episode. A table that has it has `STEP` too."""
WATCHED = "watched"
"""The table whose steps a change detector is shown."""

Convolutions = tuple[tuple[int, int, int], ...]
"""The channels, kernel size and stride of each layer."""


class PhaseSpec(Settings):
    """A task distribution, and the global steps [start, stop) for which it holds."""

    index: int
    start: int
    stop: int
    weights: dict[int, float]
    """The probability that an episode is of each task, by the run's task index."""

    @property
    def steps(self) -> int:
        return self.stop - self.start

    def starting_at(self, step: int) -> "PhaseSpec":
        """With as many steps. An earlier phase may have been ended early."""
        return self.model_copy(update={"start": step, "stop": step + self.steps})


class Normalisation(Settings):
    observations: Literal["auto", "per_task", "per_space", "none"] = "auto"
    """How observations are normalised. per_space: each input is standardised by its statistics in the first phase that
    has its space. per_task: the same, but a task that those do not fit has its own. none: networks read observations
    as they are. auto: per_task, unless old policies are composed."""
    rewards: Literal["per_task", "none"] = "per_task"
    """How rewards are normalised. per_task: the control learns from rewards that are divided by their task's
    [reward unit](methods.md#units). none: it learns from them as they are."""


class RunSpec(Settings):
    seed: int
    tasks: tuple[TaskSpec, ...]
    phases: tuple[PhaseSpec, ...]
    action_repeat: int = 1
    task_input: bool = False
    convolutions: Convolutions = ()
    history_size: int = 0
    """The width of the GRU that reads the observation's history, if it has one."""
    normalise: Normalisation = Normalisation()
    image_scale: float | None = None
    """What an image's values are divided by. None: it is measured."""
    scores_levels: bool = False
    """Whether the task sampler wants to know how much there is to learn on each level."""

    @cached_property
    def spaces(self) -> list[TaskSpec]:
        """The first task of each space."""
        first: dict[str, TaskSpec] = {}
        for task in self.tasks:
            first.setdefault(task.space, task)
        return list(first.values())

    @cached_property
    def observation(self) -> ObservationSpec:
        """As replay holds it."""
        observations = [task.observation for task in self.spaces]
        return widest(observations) if len(observations) > 1 else observations[0]

    @cached_property
    def action(self) -> ActionSpec:
        """The widest. A task with fewer takes the first of them."""
        return max((task.action for task in self.spaces), key=lambda action: action.width)

    @property
    def steps(self) -> int:
        return self.phases[-1].stop


class TableSpec(Settings):
    """A replay table, which is spread over all shards."""

    name: str
    capacity: int
    """Rows over all shards, or for a budget, bytes."""
    columns: dict[str, ArraySpec]
    removal: Literal["fifo", "reservoir", "budget"] = "fifo"
    """budget: each task has an equal share of the bytes, and rows as narrow as it likes on their last axis."""
    piece: int = 1
    """A reservoir cuts trajectories into pieces of this many rows, and keeps or drops each as a whole."""
    successors: bool = True
    """Whether the observation after each trajectory is kept. Transitions and sequences need it."""
    persistent: bool = False
    """Whether the rows outlive their phase."""
    prioritised: bool = False
    """Whether a FIFO keeps a priority for each row. It needs the column `STEP`."""

    @property
    def final_columns(self) -> dict[str, ArraySpec]:
        return {n: c for n, c in self.columns.items() if self.successors and n.startswith(OBSERVATION)}

    @cached_property
    def step_columns(self) -> dict[str, ArraySpec]:
        """As they are stored. Of a stack, a step holds only the oldest frame: the others lie in the steps that
        follow it, and in the observation after its trajectory."""
        stacks = {name: column for name, column in self.final_columns.items() if column.stacked}
        return self.columns | {name: ArraySpec(shape=c.shape[1:], dtype=c.dtype) for name, c in stacks.items()}

    @property
    def row_bytes(self) -> int:
        return sum(column.nbytes for column in self.step_columns.values())

    @property
    def final_bytes(self) -> int:
        return sum(column.nbytes for column in self.final_columns.values())


class EpisodeFilter(Settings):
    """Admits whole episodes to a table, once they are over."""

    from_step: int = 0
    """The global step before which an episode must not have begun."""
    min_return: Mapping[int, float] = {}
    """By task index; a task that is not named has no minimum."""

    def admits(self, task: int, first_step: int, episode_return: float) -> bool:
        return first_step >= self.from_step and episode_return >= self.min_return.get(task, episode_return)


class Feed(Settings):
    """Tells actors to write to a table: every step, or the episodes that a filter admits."""

    table: TableSpec
    episodes: EpisodeFilter | None = None


@dataclass(frozen=True)
class ActingSpan:
    """Asks for a policy to act in the steps [start, stop) of a phase, counted from the start of its warm-up."""

    policy: str
    """A name from some part's `policies`."""
    start: int = 0
    stop: float = math.inf
    name: str | None = None
    """If given, the span is played in new episodes, and what it earns is in `Moment.earnings` under this name."""
    envs: int | None = None
    """The most environments, over all actors, that play a span with a name. None: half of each actor's."""


class Played(NamedTuple):
    """What was done on one task in one span."""

    steps: float = 0
    reward: float = 0.0
    episodes: int = 0
    """Those that ended."""


class Pacing(Settings):
    """How a control's updates keep time with the actors' steps in one phase."""

    warmup_steps: int = 0
    updates_per_step: float | None = 1.0
    """None: neither side waits for the other."""
    max_lag: int | None = None
    """How many steps actors may run ahead of the updates. None: two unrolls of every active environment."""
    round_steps: int | None = None
    """If given, no grant reaches past a multiple of this many steps of the phase, nor acts with older weights than
    the updates so far allow. With one update a round and no lag, learning is on-policy."""
    round_unroll: int | None = None
    """The most actions of one environment in a grant of such a round. None: the control's `sample_length`."""

    def updates_in(self, steps: int) -> int:
        """How many updates are owed for so many steps after the warm-up, if there is a ratio."""
        return max(0, steps) * self._ratio.numerator // self._ratio.denominator

    @cached_property
    def _ratio(self) -> Fraction:
        return Fraction(self.updates_per_step or 0).limit_denominator(10**9)
