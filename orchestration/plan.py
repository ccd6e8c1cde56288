"""A config worked out in full: its tasks, phases and tables, checked before any process starts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from habitus.actors.evaluator import Trial
from habitus.core.errors import InputError
from habitus.core.spaces import ObservationSpec, widest
from habitus.core.specs import EXPERIENCE, Feed, PhaseSpec, RunSpec, TableSpec, TaskSpec
from habitus.learners.control.on_policy import OnPolicyKind
from habitus.networks.encoder import InputSpec
from habitus.orchestration.config import Config, ImagesConfig
from habitus.tasks.config import TaskConfig
from habitus.tasks.drift import Values
from habitus.tasks.task import Backend, Task, find_task, user_modules

_EPISODES_AN_ENV = 4
_HEADER_BYTES = 40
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
        return [experience, *(table for kind in config.kinds.values() for table in kind.tables(run, config.control))]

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

    @property
    def replay_bytes(self) -> int:
        """An estimate of the most that the shards will hold together."""
        total = 0.0
        for table in self.tables:
            piece = table.piece if table.removal == "reservoir" else self.config.actors.unroll
            row = table.row_bytes + 4 + (table.final_bytes + _HEADER_BYTES) / piece
            total += table.capacity if table.removal == "budget" else min(table.capacity, self.run.steps) * row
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

    run = _decide(config, [task.id for task in named.values()], [task.spec for task in tasks], phases)
    images = ImagesConfig(frames=run.observation.frames, convolutions=run.convolutions)
    config = config.model_copy(
        update={"action_repeat": run.action_repeat, "task_input": run.task_input, "images": images}
    )
    fitted = [replace(task, spec=spec) for task, spec in zip(tasks, run.tasks, strict=True)]
    plan = Plan(config, run, tuple(fitted), tuple(named.values()))
    _check(plan)
    return plan


def _decide(config: Config, ids: list[str], tasks: list[TaskSpec], phases: list[PhaseSpec]) -> RunSpec:
    suites = {own.partition("/")[0].lower() for own in ids}
    repeat, task_input, images = config.action_repeat, config.task_input, config.images
    if repeat == "auto":
        repeat = 1 + (suites == {"dmc"} and not isinstance(config.control, OnPolicyKind))
    if task_input == "auto":
        retains = len(tasks) > 1 and any(kind.wants_task_input for kind in config.kinds.values())
        task_input = retains or any(len(phase.weights) > 1 for phase in phases)
    frames = min(_USUAL_FRAMES.get(suite, 1) for suite in suites) if images.frames == "auto" else images.frames
    sides = [min(maps[0][1:]) for maps in InputSpec(observation=tasks[0].observation).feature_maps]
    convolutions = images.convolutions
    if convolutions == "auto":
        convolutions = _USUAL_CONVOLUTIONS if min(sides, default=0) >= 36 else ()
    return RunSpec(
        seed=config.seed,
        tasks=tuple(fit(task, tasks, frames if sides else 1) for task in tasks),
        phases=tuple(phases),
        action_repeat=repeat,
        task_input=task_input,
        convolutions=convolutions if sides else (),
        scores_levels=config.sampler.kind == "plr",
    )


def fit(task: TaskSpec, tasks: Sequence[TaskSpec], frames: int) -> TaskSpec:
    """With its observations packed into rows that any of `tasks` could have."""
    own, stored = task.observation, widest([other.observation for other in tasks])
    padding = stored.vector_width - own.vector_width, len(stored.symbol_sizes) - len(own.symbol_sizes)
    return task.model_copy(update={"observation": ObservationSpec(leaves=own.leaves, frames=frames, padding=padding)})


def _check_compatible(task: TaskSpec, first: TaskSpec) -> None:
    def shared(spec: TaskSpec) -> object:
        return bool(spec.action.choices), [leaf.shape for leaf in spec.observation.images.values()]

    if shared(task) != shared(first):
        raise InputError(
            f"{task.name} has {task.space}, but {first.name} has {first.space}. "
            "The tasks of a run must have images of the same shapes, and actions of one type."
        )


def _index(entry: TaskConfig, named: dict[str, TaskConfig], tasks: list[Task], backend: Backend) -> int:
    """The task's index in the run. A new task is appended."""
    entry = entry.model_copy(update={"weight": 1.0})
    if entry.name not in named:
        named[entry.name] = entry
        tasks.append(find_task(entry, backend))
        _check_compatible(tasks[-1].spec, tasks[0].spec)
    elif named[entry.name] != entry:
        raise InputError(f"two different tasks are called {entry.name}. Give each a name of its own.")
    return list(named).index(entry.name)


def _check(plan: Plan) -> None:
    config, run = plan.config, plan.run
    if any(min(shape) < 1 for maps in InputSpec.of(run).feature_maps for shape in maps):
        raise InputError("images.convolutions leave nothing of these images. Give fewer layers, or smaller ones.")
    if run.scores_levels and not config.control.scores_levels:
        raise InputError(
            f"sampler: plr ranks levels by advantages, and {config.control.kind} has none. Use ppo or impala."
        )
    for name, count in Counter(exam.name for exam in plan.exams).items():
        if count > 1:
            raise InputError(f"{name} names both a task and another's evaluation. Give the task another name.")
    policy = config.control.policy_spec(run)
    for role, kind in config.kinds.items():
        try:
            kind.check(run, config.control)
            policy = policy and kind.reshape(run, policy)
        except InputError as error:
            raise InputError(f"{role}: {error}") from error
    if (most := config.replay.max_gigabytes) != "auto" and plan.replay_bytes > most * 1e9:
        raise InputError(
            f"replay would take {plan.replay_bytes / 1e9:,.1f} GB, and replay.max_gigabytes is {most:g}. "
            "Lower replay.capacity."
        )
    if config.control.batch_size % config.learners.count:
        raise InputError(
            f"control.batch_size is {config.control.batch_size}, which {config.learners.count} learners cannot "
            "share equally. Make it a multiple of learners.count."
        )
    if config.replay.capacity != "auto" and config.replay.capacity < config.replay.shards:
        raise InputError("replay.capacity is below replay.shards. It counts transitions over all shards.")
