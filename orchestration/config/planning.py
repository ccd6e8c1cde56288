"""Makes the plan of a config, and checks it before any process starts."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from habitus.core.errors import InputError
from habitus.core.settings import rebuilt
from habitus.core.spaces import ObservationSpec, canvases_for, widest
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.core.task_spec import TaskSpec
from habitus.learners.engine.boundaries import DetectorKind
from habitus.learners.engine.capabilities import Capability
from habitus.orchestration.config.checks import check_plan, objections
from habitus.orchestration.config.dry_build import check_same_agent
from habitus.orchestration.config.files import labelled
from habitus.orchestration.config.notes import plan_notes
from habitus.orchestration.config.phases import phase_config
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.config.schema import Config
from habitus.tasks.config import EvaluatedTaskConfig, TaskConfig
from habitus.tasks.task import Backend, Task, find_task

_USUAL_FRAMES = {"atari": 4, "dmc": 3}
_USUAL_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
"""Those of Mnih et al. (2015)."""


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
    alone = {task_id: task.habits.alone for task_id, task in zip(ids, tasks, strict=True) if task.habits.alone}
    fitted = [
        replace(task, spec=spec, habits=replace(task.habits, alone=task.habits.alone or alone.get(task_id)))
        for task_id, task, spec in zip(ids, tasks, run.tasks, strict=True)
    ]
    if (run.action_repeat > 1 or run.history_size) and any(task.vector for task in fitted):
        if config.actors.backend == "vector":
            lack = (
                "keep a history. Set history.steps to 0"
                if run.history_size
                else "repeat actions. Set action_repeat to 1"
            )
            raise InputError(f"a vector environment cannot {lack}, or actors.backend to auto.")
        fitted = [replace(task, vector=None) for task in fitted]
    plan = Plan(decided, run, tuple(fitted), tuple(named.values()))
    plan = replace(plan, evaluated=tuple(_evaluated(plan, at) for at in range(len(config.evaluation.tasks))))
    stored, notes = {task for phase in phases[:begun] for task in phase.weights}, []
    for about, reason in objections(plan, config):
        if not begun or (about is not None and about not in stored):
            raise InputError(reason)
        notes.append(reason)
    check_plan(plan)
    plan = replace(plan, phase_configs=_phase_configs(plan))
    return replace(plan, notes=(*notes, *plan_notes(plan)))


def fitted_like(task: Task, known: TaskSpec) -> Task:
    """Packed as a trained task of the same spaces is."""
    if task.spec.mask_source and not known.observation.mask_width:
        raise InputError(f"{task.spec.name} has action masks, and no trained task has. Give it action_mask: none.")
    observation = rebuilt(known.observation, leaves=task.spec.observation.leaves)
    return replace(
        task,
        spec=task.spec.model_copy(
            update={"observation": observation, "action": task.spec.action.among([task.spec.action, known.action])}
        ),
    )


def evaluated_task(config: EvaluatedTaskConfig) -> Task:
    if config.weight != 1 or any(drift.driver != "passive" for drift in config.drift):
        raise InputError("a task that is only evaluated has no weight, and no drift that its behaviour drives.")
    return find_task(config)


def _evaluated(plan: Plan, at: int) -> Task:
    with labelled(f"evaluation.tasks.{at}"):
        task = evaluated_task(config := plan.config.evaluation.tasks[at])
        return fitted_like(task, plan.run.tasks[plan.stand_in(task.spec, config.played_as, 0)])


def _phase_configs(plan: Plan) -> dict[int, Config]:
    """Cycles repeat a phase's settings, which are checked once."""
    configs, checked = dict[int, Config](), dict[str, Config]()
    for index, phase in ((index, phase) for index, phase in enumerate(plan.config.phases) if phase.settings):
        if (key := repr((phase.settings, not index))) not in checked:
            changed = replace(plan, config=phase_config(plan.config, index))
            with labelled(f"phases.{index}.settings"):
                check_plan(changed)
                check_same_agent(plan, changed, renewed=not index or changed.config.control.reset is True)
            checked[key] = changed.config
        configs[index] = checked[key]
    return configs


def _decide(config: Config, ids: list[str], tasks: list[TaskSpec], phases: list[PhaseSpec]) -> RunSpec:
    suites = {task_id.partition("/")[0].lower() for task_id in ids}
    repeat, task_input, images = config.action_repeat, config.task_input, config.images
    if repeat == "auto":
        rendered = suites == {"dmc"} and all(task.observation.images for task in tasks)
        repeat = 1 + (rendered and Capability.ON_POLICY not in config.control.provides())
    if task_input == "auto":
        retains = any(kind.wants_task_input for kind in config.kinds.values())
        task_input = retains or any(len(phase.weights) > 1 for phase in phases)
        if config.boundaries.hides_phases:
            task_input = retains and isinstance(config.boundaries, DetectorKind)
        task_input &= all(kind.takes_task_input for kind in config.kinds.values())
    frames = min(_USUAL_FRAMES.get(suite, 1) for suite in suites) if images.frames == "auto" else images.frames
    sides = [min(leaf.sides[:2]) for leaf in widest([task.observation for task in tasks]).images.values()]
    convolutions = images.convolutions
    if convolutions == "auto":
        convolutions = _USUAL_CONVOLUTIONS if min(sides, default=0) >= 36 else ()
    normalise = config.normalise
    if normalise.observations == "auto":
        normalise = normalise.model_copy(update={"observations": usual_statistics(config)})
    if config.history.steps and len({task.space for task in tasks}) > 1:
        raise InputError("history.steps needs tasks whose observations and actions all have the same spaces.")
    return RunSpec(
        history_size=config.history.size if config.history.steps else 0,
        seed=config.seed,
        tasks=tuple(fit(task, tasks, frames if sides else 1, config.history.steps) for task in tasks),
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


def fit(task: TaskSpec, tasks: Sequence[TaskSpec], frames: int, history: int = 0) -> TaskSpec:
    """With its observations and actions in rows that any of `tasks` could have."""
    observation, stored = task.observation, widest([other.observation for other in tasks])
    padding = stored.vector_width - observation.vector_width, len(stored.symbol_sizes) - len(observation.symbol_sizes)
    actions = [other.action for other in tasks]
    masked = any(other.mask_source for other in tasks)
    fitted = ObservationSpec(
        leaves=observation.leaves,
        frames=frames,
        padding=padding,
        canvases=canvases_for([other.observation for other in tasks]),
        mask_width=max(action.among(actions).width for action in {*actions}) if masked else 0,
        history=history,
        history_actions=task.action.width if history else 0,
    )
    return task.model_copy(update={"observation": fitted, "action": task.action.among(actions)})


def _index(entry: TaskConfig, named: dict[str, TaskConfig], tasks: list[Task], backend: Backend, stored: bool) -> int:
    """The task's index in the run. A new task is appended."""
    entry = entry.model_copy(update={"weight": 1.0})
    if entry.name not in named:
        siblings = [task for task, other in zip(tasks, named.values(), strict=True) if other.id == entry.id]
        named[entry.name] = entry
        tasks.append(find_task(entry, backend, siblings, stored))
    elif named[entry.name] != entry:
        raise InputError(f"two different tasks are called {entry.name}. Give each a name of its own.")
    return list(named).index(entry.name)
