"""A config worked out in full: its tasks, phases and tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from habitus.actors.evaluator import EvaluationJob
from habitus.core.errors import InputError, suggest
from habitus.core.settings import modules_of
from habitus.core.specs import EXPERIENCE, Feed, Pacing, PhaseSpec, RunSpec, TableSpec
from habitus.core.task_spec import TaskSpec
from habitus.learners.engine.boundaries import Changes, DetectorKind
from habitus.orchestration.config.schema import Config
from habitus.tasks.config import TaskConfig
from habitus.tasks.drift import Values
from habitus.tasks.task import Task, user_modules

_EPISODES_AN_ENV = 4
_HEADER_BYTES = 40
_USUAL_TURNS = 32, 10_000
"""The least and the most steps of a turn, unless the phase is too short even for the least."""


@dataclass(frozen=True)
class EvaluationSpec:
    """One way in which a task is evaluated."""

    name: str
    task: int
    held_out: bool = False
    pins: Values = field(default_factory=dict)


def evaluations_of(task: TaskConfig, index: int) -> list[EvaluationSpec]:
    pins = [(drift.of, value) for drift in task.drift for value in dict.fromkeys(drift.pins)]
    return [
        EvaluationSpec(task.name, index),
        *[EvaluationSpec(f"{task.name}/held-out", index, held_out=True)] * bool(task.levels),
        *(EvaluationSpec(f"{task.name}/{of}={value:.12g}", index, pins={of: value}) for of, value in pins),
    ]


@dataclass(frozen=True)
class Plan:
    config: Config
    """With `action_repeat`, `task_input` and `images` decided."""
    run: RunSpec
    """With the true tasks and phases, which are for actors and metrics."""
    tasks: tuple[Task, ...]
    task_configs: tuple[TaskConfig, ...]
    notes: tuple[str, ...] = ()
    """What the user has to know of this config, in whole sentences. They are shown whenever it starts."""
    evaluated: tuple[Task, ...] = ()
    """Those of `evaluation.tasks`."""
    phase_configs: Mapping[int, Config] = field(default_factory=dict)
    """For each phase that has settings of its own, a config whose kinds have them."""
    stop_after: int | None = None
    """If given, training stops when so many phases have ended."""
    changes: Changes = ()

    @property
    def hides_phases(self) -> bool:
        return self.config.boundaries.hides_phases

    @property
    def detector(self) -> DetectorKind | None:
        return self.config.boundaries if isinstance(self.config.boundaries, DetectorKind) else None

    @cached_property
    def agent_run(self) -> RunSpec:
        """With the tasks and phases that the agent has. Kinds, learners and shards get no other."""
        return self.config.boundaries.agent_run(self.run, self.changes)

    def in_phase(self, index: int) -> Config:
        """Whose kinds hold in that phase."""
        return self.phase_configs.get(index, self.config)

    def pacing(self, phase: PhaseSpec) -> Pacing:
        return self.in_phase(phase.index).control.pacing(self.agent_run, phase)

    @property
    def played(self) -> tuple[Task, ...]:
        """The tasks that are trained, and then those that are only evaluated."""
        return self.tasks + self.evaluated

    @property
    def played_configs(self) -> tuple[TaskConfig, ...]:
        return self.task_configs + self.config.evaluation.tasks

    def stand_in(self, task: TaskSpec, played_as: str | None, phase: int) -> int:
        """The trained task that a policy of that phase takes an untrained one for."""
        run = self.run
        trained = [at for its in (*run.phases[phase::-1], *run.phases[phase + 1 :]) for at in its.weights]
        alike = {run.tasks[at].name: at for at in trained if run.tasks[at].space == task.space}
        if not alike or (played_as and played_as not in alike and any(played_as == its.name for its in run.tasks)):
            wanted = [its.space for its in run.tasks if its.name == played_as] or [its.space for its in run.spaces]
            raise InputError(f"{task.name} has {task.space}, but the policy needs {' or '.join(wanted)}.")
        if played_as is None and run.task_input and len(alike) > 1:
            raise InputError(
                f"the policy must be told which task {task.name} is. Give it played_as. {suggest('', alike)}"
            )
        if played_as is not None and played_as not in alike:
            raise InputError(
                f"{task.name} is played as {played_as}, which is no trained task. {suggest(played_as, alike)}"
            )
        return alike[played_as or next(iter(alike))]

    @property
    def capacity(self) -> int:
        capacity = self.config.replay.capacity
        return self.config.control.usual_capacity if capacity == "auto" else capacity

    @cached_property
    def tables(self) -> list[TableSpec]:
        config, run = self.config, self.agent_run
        spans = [run.steps] if config.replay.across_phases or self.detector else [phase.steps for phase in run.phases]
        experience = TableSpec(
            name=EXPERIENCE,
            # No shard needs room for more than all the steps there will be.
            capacity=min(self.capacity, max(spans) * config.replay.shards),
            columns=config.control.columns(run),
            persistent=config.replay.across_phases,
            prioritised=config.control.prioritised,
        )
        tables = [experience]
        for table in (table for kind in config.kinds.values() for table in kind.tables(run, config.control)):
            # Boundaries add rows too, so only a table that is far too large is cut down.
            most = (
                table.capacity
                if table.removal == "budget"
                else max(10**6, run.steps * config.replay.shards * table.piece)
            )
            tables.append(table.model_copy(update={"capacity": min(table.capacity, most)}))
        return tables

    @cached_property
    def evaluations(self) -> list[EvaluationSpec]:
        """By task of `played`."""
        return [its for index, task in enumerate(self.played_configs) for its in evaluations_of(task, index)]

    def evaluation_job(
        self, evaluation: EvaluationSpec, policy: bytes, drift: Values, played_as: int | None
    ) -> EvaluationJob:
        config, values = self.config.evaluation, {**drift, **evaluation.pins}
        return EvaluationJob(
            policy,
            evaluation.task,
            config.episodes,
            config.max_length,
            {},
            values,
            evaluation.held_out,
            config.explore,
            played_as,
        )

    def feeds(self, phase: PhaseSpec) -> list[Feed]:
        config = self.in_phase(phase.index)
        others = [kind.feeds(self.agent_run, config.control, phase) for kind in config.kinds.values()]
        return [Feed(table=self.tables[0]), *(feed for feeds in others for feed in feeds)]

    def useful_envs(self, phase: PhaseSpec) -> int:
        """How many environments can each finish several episodes. More would see only how episodes begin."""
        limits = [self.run.tasks[task].time_limit or 1 for task in phase.weights]
        return max(1, phase.steps // (_EPISODES_AN_ENV * max(limits)))

    def turns(self, phase: PhaseSpec, envs: int) -> dict[int, int]:
        """For each task that could use up another's share of the phase in one episode, the steps of its turn."""
        share, (least, most) = phase.steps // len(phase.weights), _USUAL_TURNS
        turn = max(1, min(share // 2, most, max(least, share // (_EPISODES_AN_ENV * envs))))
        limits = {task: self.run.tasks[task].time_limit for task in phase.weights if len(phase.weights) > 1}
        return {task: turn for task, limit in limits.items() if limit is None or limit > share}

    @property
    def replay_bytes(self) -> int:
        """An estimate of the most that the shards will hold together."""
        return int(sum(map(self._bytes_of, self.tables)))

    @property
    def replay_remedy(self) -> str:
        """A sentence that names the setting behind the largest table."""
        return f"Lower {self.key_of(max(self.tables, key=self._bytes_of))}."

    def key_of(self, table: TableSpec) -> str:
        """The setting that gives a table its size."""
        for section, kind in self.config.sections.items():
            for asked in (
                asked for asked in kind.tables(self.agent_run, self.config.control) if asked.name == table.name
            ):
                keys = [key for key, value in kind if value == asked.capacity] or ["bytes"] * hasattr(kind, "bytes")
                keys.sort(key=lambda key: (key == "bytes") != (table.removal == "budget"))
                return f"{section}.{keys[0]}" if keys else f"the size of {section}'s table {table.name}"
        return "replay.capacity"

    def _bytes_of(self, table: TableSpec) -> float:
        piece = table.piece if table.removal == "reservoir" else self.config.actors.unroll
        row = table.row_bytes + 4 + (table.final_bytes + _HEADER_BYTES) / piece
        return table.capacity if table.removal == "budget" else min(table.capacity, self.run.steps) * row

    @property
    def modules(self) -> list[str]:
        """The modules that the config imports by name."""
        kinds = [module for kind in self.config.kinds.values() for module in modules_of(kind)]
        callbacks = [str(callback["kind"]).partition(":")[0] for callback in self.config.callbacks]
        return sorted({*kinds, *callbacks, *(module for task in self.played_configs for module in user_modules(task))})
