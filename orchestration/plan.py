"""A config worked out in full: its tasks, phases and tables, checked before any process starts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

from habitus.actors.evaluator import Trial
from habitus.core.errors import InputError
from habitus.core.spaces import ObservationSpec, widest
from habitus.core.specs import EXPERIENCE, Feed, PhaseSpec, RunSpec, TableSpec, TaskSpec
from habitus.learners.control.on_policy import OnPolicyKind
from habitus.networks.encoder import InputSpec
from habitus.orchestration.checks import check_compatible, check_plan, objections
from habitus.orchestration.config import Config
from habitus.orchestration.notes import plan_notes
from habitus.tasks.config import TaskConfig
from habitus.tasks.drift import Values
from habitus.tasks.task import Backend, Task, find_task, user_modules

_EPISODES_AN_ENV = 4
_HEADER_BYTES = 40
_USUAL_TURNS = 32, 10_000
"""The least and the most steps of a turn, unless the phase is too short even for the least."""
_USUAL_FRAMES = {"atari": 4, "dmc": 3}
_USUAL_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
"""Those of Mnih et al. (2015)."""


@dataclass(frozen=True)
class Exam:
    """One way in which a task is evaluated."""

    name: str
    task: int
    held_out: bool = False
    pins: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    config: Config
    """With `action_repeat`, `task_input` and `images` decided."""
    run: RunSpec
    tasks: tuple[Task, ...]
    task_configs: tuple[TaskConfig, ...]
    notes: tuple[str, ...] = ()
    """What the user has to know of this config, in whole sentences. They are shown whenever it starts."""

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
            columns=config.control.columns(run),
            persistent=config.replay.across_phases,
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
    def exams(self) -> list[Exam]:
        """By task, so that those of a task that is added come last."""
        exams = []
        for index, task in enumerate(self.task_configs):
            exams += [
                Exam(task.name, index),
                *[Exam(f"{task.name}/held-out", index, held_out=True)] * bool(task.levels),
            ]
            pins = [(drift.of, value) for drift in task.drift for value in dict.fromkeys(drift.pins)]
            exams += [Exam(f"{task.name}/{of}={value:.12g}", index, pins={of: value}) for of, value in pins]
        return exams

    def trial(self, exam: Exam, policy: bytes, drift: Sequence[Values]) -> Trial:
        """`drift` is by task."""
        config, values = self.config.evaluation, {**drift[exam.task], **exam.pins}
        return Trial(policy, exam.task, config.episodes, config.max_length, {}, values, exam.held_out, config.explore)

    def feeds(self, phase: PhaseSpec) -> list[Feed]:
        others = [kind.feeds(self.run, self.config.control, phase) for kind in self.config.kinds.values()]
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
        largest = max(self.tables, key=self._bytes_of)
        for role, kind in self.config.kinds.items():
            for table in (own for own in kind.tables(self.run, self.config.control) if own.name == largest.name):
                keys = [key for key, value in kind if value == table.capacity] or ["bytes"] * hasattr(kind, "bytes")
                return f"Lower {role}.{keys[0]}." if keys else f"Lower the size of {role}'s table {table.name}."
        return "Lower replay.capacity."

    def _bytes_of(self, table: TableSpec) -> float:
        piece = table.piece if table.removal == "reservoir" else self.config.actors.unroll
        row = table.row_bytes + 4 + (table.final_bytes + _HEADER_BYTES) / piece
        return table.capacity if table.removal == "budget" else min(table.capacity, self.run.steps) * row

    @property
    def modules(self) -> list[str]:
        """The modules that the config imports by name."""
        kinds = [type(kind).__module__ for kind in self.config.kinds.values()]
        return sorted({*kinds, *(module for task in self.task_configs for module in user_modules(task))})


def make_plan(config: Config, begun: int = 0) -> Plan:
    """A stored run has `begun` some phases. It has to open as it is, so objections to those are only notes."""
    named: dict[str, TaskConfig] = {}
    tasks: list[Task] = []
    phases: list[PhaseSpec] = []
    for index, phase in enumerate(config.phases):
        weights: dict[int, float] = {}
        total = sum(Fraction(entry.weight) for entry in phase.tasks)  # As a float, it could overflow.
        for entry in phase.tasks:
            try:
                task = _index(entry, named, tasks, config.actors.backend, stored=index < begun)
            except InputError as error:
                raise InputError(f"phases.{index}.tasks: {error}") from error
            weights[task] = weights.get(task, 0) + float(Fraction(entry.weight) / total)
            if not weights[task]:
                raise InputError(
                    f"phases.{index}.tasks: beside the other weights, that of {entry.name} is 0. Raise it."
                )
        start = phases[-1].stop if phases else 0
        phases.append(PhaseSpec(index=index, start=start, stop=start + phase.steps, weights=weights))

    run = _decide(config, [task.id for task in named.values()], [task.spec for task in tasks], phases)
    images = config.images.model_copy(update={"frames": run.observation.frames, "convolutions": run.convolutions})
    decided = config.model_copy(
        update={
            "action_repeat": run.action_repeat,
            "task_input": run.task_input,
            "images": images,
            "normalise": run.normalise,
        }
    )
    # Where two tasks of one id disturb each other, only the later one's check has seen it.
    ids = [entry.id for entry in named.values()]
    alone = {own: task.habits.alone for own, task in zip(ids, tasks, strict=True) if task.habits.alone}
    fitted = [
        replace(task, spec=spec, habits=replace(task.habits, alone=task.habits.alone or alone.get(own)))
        for own, task, spec in zip(ids, tasks, run.tasks, strict=True)
    ]
    plan = Plan(decided, run, tuple(fitted), tuple(named.values()))
    stored, notes = {task for phase in phases[:begun] for task in phase.weights}, []
    for about, reason in objections(plan, config):
        if not begun or (about is not None and about not in stored):
            raise InputError(reason)
        notes.append(reason)
    check_plan(plan)
    return replace(plan, notes=(*notes, *plan_notes(plan)))


def _decide(config: Config, ids: list[str], tasks: list[TaskSpec], phases: list[PhaseSpec]) -> RunSpec:
    suites = {own.partition("/")[0].lower() for own in ids}
    repeat, task_input, images = config.action_repeat, config.task_input, config.images
    if repeat == "auto":
        repeat = 1 + (suites == {"dmc"} and not isinstance(config.control, OnPolicyKind))
    if task_input == "auto":
        retains = any(kind.wants_task_input for kind in config.kinds.values())
        task_input = retains or any(len(phase.weights) > 1 for phase in phases)
    frames = min(_USUAL_FRAMES.get(suite, 1) for suite in suites) if images.frames == "auto" else images.frames
    sides = [min(maps[0][1:]) for maps in InputSpec(observation=tasks[0].observation).feature_maps]
    convolutions = images.convolutions
    if convolutions == "auto":
        convolutions = _USUAL_CONVOLUTIONS if min(sides, default=0) >= 36 else ()
    normalise = config.normalise
    if normalise.observations == "auto":
        normalise = normalise.model_copy(update={"observations": usual_statistics(config)})
    return RunSpec(
        seed=config.seed,
        tasks=tuple(fit(task, tasks, frames if sides else 1) for task in tasks),
        phases=tuple(phases),
        action_repeat=repeat,
        task_input=task_input,
        convolutions=convolutions if sides else (),
        normalise=normalise,
        image_scale=None if images.scale == "auto" else images.scale,
        scores_levels=config.sampler.kind == "plr",
    )


def usual_statistics(config: Config) -> str:
    """What `normalise.observations: auto` means."""
    return "per_space" if any(kind.needs_shared_statistics for kind in config.kinds.values()) else "per_task"


def fit(task: TaskSpec, tasks: Sequence[TaskSpec], frames: int) -> TaskSpec:
    """With its observations packed into rows that any of `tasks` could have."""
    own, stored = task.observation, widest([other.observation for other in tasks])
    padding = stored.vector_width - own.vector_width, len(stored.symbol_sizes) - len(own.symbol_sizes)
    return task.model_copy(update={"observation": ObservationSpec(leaves=own.leaves, frames=frames, padding=padding)})


def _index(entry: TaskConfig, named: dict[str, TaskConfig], tasks: list[Task], backend: Backend, stored: bool) -> int:
    """The task's index in the run. A new task is appended."""
    entry = entry.model_copy(update={"weight": 1.0})
    if entry.name not in named:
        siblings = [task for task, other in zip(tasks, named.values(), strict=True) if other.id == entry.id]
        named[entry.name] = entry
        tasks.append(find_task(entry, backend, siblings, stored))
        check_compatible(tasks[-1].spec, tasks[0].spec)
    elif named[entry.name] != entry:
        raise InputError(f"two different tasks are called {entry.name}. Give each a name of its own.")
    return list(named).index(entry.name)
