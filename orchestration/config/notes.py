"""What the user has to know of a plan that can run: where it will not do all that its config seems to say."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from habitus.core.errors import listed
from habitus.core.specs import PhaseSpec
from habitus.learners.bases.episodic import EpisodicKind
from habitus.learners.engine.capabilities import Capability
from habitus.orchestration.config.plan import Plan
from habitus.tasks.config import TaskConfig
from habitus.tasks.task import Task

_SAMPLER_KEYS = {"exploration": "ucb", "window": "ucb", "temperature": "plr", "staleness": "plr"}


def plan_notes(plan: Plan) -> list[str]:
    """Tasks of which the same is to be said share a sentence."""
    about: defaultdict[str, list[str]] = defaultdict(list)
    for task, config in zip(plan.played, plan.played_configs, strict=True):
        for note in (*task.notes, *_task_notes(plan, task, config)):
            about[note].append(config.name)
    configs = [plan.config, *plan.phase_configs.values()]
    inert = dict.fromkeys(note for config in configs for note in _inert_notes(replace(plan, config=config)))
    return [*(f"{listed(names)}: {note}" for note, names in about.items()), *_run_notes(plan), *inert]


def _task_notes(plan: Plan, task: Task, config: TaskConfig) -> Iterator[str]:
    if task.habits.alone:
        place = "in a process" if task.habits.alone == "process" else "on a machine"
        yield (
            f"only one copy can be live {place}, so an actor steps one at a time. With --in-process there is one "
            "such actor, and an evaluation cuts off its episode."
        )
    if task.spec.levels and not task.spec.time_limit:
        yield "a level is drawn only when an episode ends. If its episodes may never end, give it a time_limit."
    for drift in config.drift:
        if drift.driver == "passive" and drift.behaviour != "effort":
            yield f"its {drift.of} follows the run's steps, so behaviour has no effect. Set driver to active or hybrid."
        if len(drift.at) > 1 and sorted(drift.at)[1] > plan.run.steps:
            yield f"its {drift.of} first changes at {sorted(drift.at)[1]:,}, after the run's {plan.run.steps:,} steps."


def _run_notes(plan: Plan) -> Iterator[str]:
    phases, sampler = plan.run.phases, plan.config.sampler.kind
    if idle := [str(phase.index) for phase in plan.agent_run.phases if not _has_updates(plan, phase)]:
        yield (
            f"Phase {listed(idle)} will make no update, and so learn nothing. Give it more steps, or raise "
            "control.updates_per_step."
        )
    if plan.config.search.space:
        yield "Only habitus search reads the section search. This run has the settings as they are written."
    if sampler in ("uniform", "ucb") and any(len({task.weight for task in p.tasks}) > 1 for p in plan.config.phases):
        yield f"The {sampler} sampler chooses tasks by its own rule, and not by their weights."
    arms = [sum(plan.run.tasks[task].levels or 1 for task in phase.weights) for phase in phases]
    if sampler in ("ucb", "plr") and max(arms) == 1:
        yield f"The {sampler} sampler has nothing to choose, since no phase has several tasks or levels."


def _inert_notes(plan: Plan) -> Iterator[str]:
    """These are not refused, since one config may serve variants of which only some have a use for a setting."""
    config = plan.config
    others = [kind for role, kind in config.kinds.items() if role not in ("control", "boundaries")]
    # Such a control has a table of its own.
    episodic = isinstance(config.control, EpisodicKind) and all(kind.kind == "none" for kind in others)
    inert = {
        "sampler": {key: config.sampler.kind != kind for key, kind in _SAMPLER_KEYS.items()},
        "history": {"size": not config.history.steps},
        "replay": {
            "across_phases": Capability.ON_POLICY in config.control.provides() or episodic,
            "capacity": episodic,
        },
        **{section: kind.inert(plan.agent_run, config.control) for section, kind in config.sections.items()},
    }
    for section, keys in inert.items():
        for key in (key for key, is_inert in keys.items() if is_inert):
            *path, name = key.split(".")
            settings = reduce(getattr, path, config.sections.get(section) or getattr(config, section))
            if getattr(settings, name) != type(settings).model_fields[name].default:
                yield f"{section}.{key} has no effect beside this run's other settings."


def _has_updates(plan: Plan, phase: PhaseSpec) -> bool:
    pacing = plan.pacing(phase)
    return pacing.updates_per_step is None or bool(pacing.updates_in(phase.steps - pacing.warmup_steps))
