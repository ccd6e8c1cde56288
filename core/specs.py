"""What a run consists of, in the terms that every role understands."""

from collections.abc import Mapping
from typing import Literal

from habitus.core.settings import Settings
from habitus.core.spaces import OBSERVATION, ActionSpec, ArraySpec, ObservationSpec

EXPERIENCE = "experience"
"""The table that the control learns from."""

Stage = Literal["warm-up", "trial", "later"]
"""The first half of a phase's warm-up; the second, in which a kind's own policy may act; and the rest."""


class TaskSpec(Settings):
    name: str
    observation: ObservationSpec
    action: ActionSpec
    time_limit: int | None = None
    best_return: float | None = None
    """The highest return there can be, where the task's suite fixes one."""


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


class RunSpec(Settings):
    seed: int
    tasks: tuple[TaskSpec, ...]
    phases: tuple[PhaseSpec, ...]
    action_repeat: int = 1
    task_input: bool = False

    @property
    def observation(self) -> ObservationSpec:
        return self.tasks[0].observation

    @property
    def action(self) -> ActionSpec:
        return self.tasks[0].action

    @property
    def steps(self) -> int:
        return self.phases[-1].stop


class TableSpec(Settings):
    """A replay table, which is spread over all shards."""

    name: str
    capacity: int
    """Rows over all shards."""
    columns: dict[str, ArraySpec]
    removal: Literal["fifo", "reservoir"] = "fifo"
    piece: int = 1
    """A reservoir cuts trajectories into pieces of this many rows, and keeps or drops each as a whole."""
    successors: bool = True
    """Whether the observation after each trajectory is kept. Transitions and sequences need it."""
    persistent: bool = False
    """Whether the rows outlive their phase."""

    @property
    def final_columns(self) -> dict[str, ArraySpec]:
        return {n: c for n, c in self.columns.items() if self.successors and n.startswith(OBSERVATION)}

    @property
    def row_bytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())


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
