"""What the agent knows of a run's phases. If they are hidden, it has phases of its own, with contexts for tasks."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, ClassVar

from pydantic import Field
from torch import nn

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, rebuilt
from habitus.core.spaces import ArraySpec
from habitus.core.specs import STEP, WATCHED, Feed, PhaseSpec, RunSpec, TableSpec
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.kinds import Context, ControlKind, Kind
from habitus.learners.engine.parts import Metrics

_MOST_CONTEXTS = 1000
_MOST_UNWATCHED = 20_000

Changes = Sequence[tuple[int, int]]
"""For each change that has been detected: the step at which the agent's next phase began, and its context."""


class BoundaryKind(Kind):
    hides_phases: ClassVar[bool] = True

    @abstractmethod
    def agent_run(self, run: RunSpec, changes: Changes) -> RunSpec:
        """The run as the learners, the shards and every kind know it."""

    def build(self, context: Context) -> None:
        return None


class ToldConfig(BoundaryKind):
    """The agent has the run's own phases and tasks."""

    hides_phases: ClassVar[bool] = False

    def agent_run(self, run: RunSpec, changes: Changes) -> RunSpec:
        return run


class HiddenConfig(BoundaryKind):
    """Hides the phases. For the agent, the whole run is one phase of one task."""

    def agent_run(self, run: RunSpec, changes: Changes) -> RunSpec:
        return _in_contexts(run, 1, [(0, 0)])


class PeriodicConfig(BoundaryKind):
    """Hides the phases. The agent begins a phase of its own, in a new context, at fixed intervals."""

    steps: Count = 50_000
    """The length of each of those phases. The last also has the steps that are left over."""

    def agent_run(self, run: RunSpec, changes: Changes) -> RunSpec:
        starts = _evenly(0, run.steps, self.steps)
        return _in_contexts(run, len(starts), [(start, context) for context, start in enumerate(starts)])


def _in_contexts(run: RunSpec, contexts: int, starts: Changes) -> RunSpec:
    """A run of as many steps, whose phases begin at those steps and in those contexts. Of its tasks, only what is
    true of them all is left."""
    limits, units = [task.time_limit for task in run.tasks], {task.reward_unit for task in run.tasks}
    common = {
        "time_limit": max(filter(None, limits)) if all(limits) else None,
        "reward_unit": None if len(units) > 1 else units.pop(),
        "best_return": None,
        "levels": 0,
        "drifts": False,
    }
    tasks = tuple(run.tasks[0].model_copy(update={"name": f"context {at}", **common}) for at in range(contexts))
    phases = tuple(
        PhaseSpec(index=index, start=start, stop=stop, weights={context: 1.0})
        for index, ((start, context), (stop, _)) in enumerate(pairwise([*starts, (run.steps, 0)]))
    )
    return rebuilt(run, tasks=tasks, phases=phases)


def _evenly(start: int, stop: int, steps: int) -> range:
    """Where phases of so many steps begin, if the last also takes what is left over."""
    starts = range(start, max(start + 1, stop - steps + 1), steps)
    if len(starts) > _MOST_CONTEXTS:
        raise InputError(
            f"boundaries.steps makes {len(starts):,} phases, and the limit is {_MOST_CONTEXTS:,}. Raise it."
        )
    return starts


class Detector(nn.Module):
    """Says which context the newest steps are of. Checkpoints hold its `state_dict`."""

    @abstractmethod
    def watch(self, steps: Batch) -> int:
        """Takes in the transitions that have come since the last call, and returns the context that holds now.

        They are in the order of their column `step`, whichever actor took them, and their `inputs` are not
        normalised. The first context is 0. Torch's generator is seeded.
        """

    def measure(self) -> Metrics:
        return {}


class DetectorKind(BoundaryKind):
    steps: Auto | Count = "auto"
    """How long a phase is taken to be by whatever lasts for a share of one, such as a race or the fall of ε. A phase
    goes on until a change is detected. auto: a tenth of the run."""
    contexts: Annotated[Count, Field(ge=2, le=_MOST_CONTEXTS)] = 16
    """The most contexts that are told apart."""

    @abstractmethod
    def detector(self, run: RunSpec) -> Detector: ...

    def agent_run(self, run: RunSpec, changes: Changes) -> RunSpec:
        """The phases after the present one only make room, for a kind that shares something out among phases."""
        *past, (start, context) = (0, 0), *changes
        steps = -(-run.steps // 10) if self.steps == "auto" else self.steps
        # A change is always noticed late, so the steps that are left are rounded to the nearest number of phases.
        coming = _evenly(start, run.steps + steps // 2, steps)
        return _in_contexts(run, self.contexts, [*past, *((at, context) for at in coming)])

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if control.optimiser.schedule != "constant" and control.optimiser.schedule_over == "run":
            raise InputError(
                "it is not known how long a phase lasts, so control.optimiser.schedule_over must be phase."
            )

    def tables(self, run: RunSpec, control: ControlKind) -> list[TableSpec]:
        columns = {"action": run.action.column, "reward": ArraySpec(), STEP: ArraySpec(dtype="int64")}
        return [TableSpec(name=WATCHED, capacity=_MOST_UNWATCHED, columns=run.observation.columns | columns)]

    def feeds(self, run: RunSpec, control: ControlKind, phase: PhaseSpec) -> list[Feed]:
        return [Feed(table=self.tables(run, control)[0])]
