"""A config worked out in full: its tasks, phases and tables, checked before any process starts."""

from dataclasses import dataclass
from functools import cached_property

from habitus.core.errors import InputError
from habitus.core.spaces import ArraySpec
from habitus.core.specs import EXPERIENCE, Feed, PhaseSpec, RunSpec, TableSpec, TaskSpec
from habitus.orchestration.config import Config
from habitus.tasks.config import TaskConfig
from habitus.tasks.task import Backend, Task, find_task, user_modules

_EPISODES_AN_ENV = 4
_HEADER_BYTES = 40


@dataclass(frozen=True)
class Plan:
    config: Config
    """With `action_repeat` and `task_input` decided."""
    run: RunSpec
    tasks: tuple[Task, ...]
    task_configs: tuple[TaskConfig, ...]

    @property
    def capacity(self) -> int:
        capacity = self.config.replay.capacity
        return self.config.control.usual_capacity if capacity == "auto" else capacity

    @cached_property
    def tables(self) -> list[TableSpec]:
        config, run = self.config, self.run
        spans = [run.steps] if config.replay.across_phases else [phase.steps for phase in run.phases]
        experience = TableSpec(
            name=EXPERIENCE,
            # No shard needs room for more than all the steps there will be.
            capacity=min(self.capacity, max(spans) * config.replay.shards),
            columns={
                **run.observation.columns,
                "action": run.action.column,
                "reward": ArraySpec(),
                **config.control.extras(run),
            },
            persistent=config.replay.across_phases,
        )
        return [experience, *(table for kind in config.kinds.values() for table in kind.tables(run, config.control))]

    def feeds(self, phase: PhaseSpec) -> list[Feed]:
        others = [kind.feeds(self.run, self.config.control, phase) for kind in self.config.kinds.values()]
        return [Feed(table=self.tables[0]), *(feed for feeds in others for feed in feeds)]

    def useful_envs(self, phase: PhaseSpec) -> int:
        """How many environments can each finish several episodes. More would see only how episodes begin."""
        limits = [self.run.tasks[task].time_limit or 1 for task in phase.weights]
        return max(1, phase.steps // (_EPISODES_AN_ENV * max(limits)))

    @property
    def replay_bytes(self) -> int:
        """An estimate of the most that the shards will hold together."""
        total = 0.0
        for table in self.tables:
            piece = table.piece if table.removal == "reservoir" else self.config.actors.unroll
            final = sum(column.nbytes for column in table.final_columns.values())
            rows = min(table.capacity, self.run.steps)
            total += rows * (table.row_bytes + 4 + (final + _HEADER_BYTES) / piece)
        return int(total)

    @property
    def modules(self) -> list[str]:
        """The modules that the config imports by name."""
        kinds = [type(kind).__module__ for kind in self.config.kinds.values()]
        return sorted({*kinds, *(module for task in self.task_configs for module in user_modules(task))})


def make_plan(config: Config) -> Plan:
    named: dict[str, TaskConfig] = {}
    tasks: list[Task] = []
    phases: list[PhaseSpec] = []
    for index, phase in enumerate(config.phases):
        weights: dict[int, float] = {}
        for entry in phase.tasks:
            try:
                task = _index(entry, named, tasks, config.actors.backend)
            except InputError as error:
                raise InputError(f"phases.{index}.tasks: {error}") from error
            weights[task] = weights.get(task, 0) + entry.weight / sum(other.weight for other in phase.tasks)
        start = phases[-1].stop if phases else 0
        phases.append(PhaseSpec(index=index, start=start, stop=start + phase.steps, weights=weights))

    repeat, task_input = config.action_repeat, config.task_input
    run = RunSpec(
        seed=config.seed,
        tasks=tuple(task.spec for task in tasks),
        phases=tuple(phases),
        action_repeat=1 + all(t.id.lower().startswith("dmc/") for t in named.values()) if repeat == "auto" else repeat,
        task_input=any(len(phase.weights) > 1 for phase in phases) if task_input == "auto" else task_input,
    )
    config = config.model_copy(update={"action_repeat": run.action_repeat, "task_input": run.task_input})
    _check(config, run)
    return Plan(config, run, tuple(tasks), tuple(named.values()))


def check_same_spaces(task: TaskSpec, first: TaskSpec) -> None:
    if _layout(task) != _layout(first):
        raise InputError(
            f"{task.name} has {_layout(task)}, but {first.name} has {_layout(first)}. "
            "The tasks of a run must have spaces of the same shape."
        )


def _index(entry: TaskConfig, named: dict[str, TaskConfig], tasks: list[Task], backend: Backend) -> int:
    """The task's index in the run. A new task is appended."""
    entry = entry.model_copy(update={"weight": 1.0})
    if entry.name not in named:
        named[entry.name] = entry
        tasks.append(find_task(entry, backend))
        check_same_spaces(tasks[-1].spec, tasks[0].spec)
    elif named[entry.name] != entry:
        raise InputError(f"two different tasks are called {entry.name}. Give each a name of its own.")
    return list(named).index(entry.name)


def _layout(task: TaskSpec) -> str:
    observation, action = task.observation, task.action
    parts = [
        *([f"{observation.vector_width} numbers"] if observation.vectors else []),
        *([f"symbols of {observation.symbol_sizes} values"] if observation.symbols else []),
        *(f"an image of {leaf.shape}" for leaf in observation.images.values()),
    ]
    return f"{', '.join(parts)} and {action.width} {'discrete' if action.choices else 'continuous'} actions"


def _check(config: Config, run: RunSpec) -> None:
    for role, kind in config.kinds.items():
        try:
            kind.check(run, config.control)
        except InputError as error:
            raise InputError(f"{role}: {error}") from error
    if config.control.batch_size % config.learners.count:
        raise InputError(
            f"control.batch_size is {config.control.batch_size}, which {config.learners.count} learners cannot "
            "share equally. Make it a multiple of learners.count."
        )
    if config.replay.capacity != "auto" and config.replay.capacity < config.replay.shards:
        raise InputError("replay.capacity is below replay.shards. It counts transitions over all shards.")
