"""What a config means in a directory that holds a run, and whether it may start or go on there."""

import contextlib
import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from habitus.core.actions import ActionSpec
from habitus.core.errors import InputError
from habitus.core.task_spec import TaskSpec
from habitus.orchestration.config.callbacks import callback_makers
from habitus.orchestration.config.dry_build import check_room_for_tasks
from habitus.orchestration.config.files import check_storable, read_stored_tree
from habitus.orchestration.config.phases import expanded, with_stored_cycles
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.config.planning import make_plan, usual_statistics
from habitus.orchestration.config.schema import Config, check_role
from habitus.orchestration.storage.branching import Branching
from habitus.orchestration.storage.history import History
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.sheets import COLUMNS, kept_rows
from habitus.orchestration.storage.start_from import inheritance
from habitus.orchestration.storage.stored_settings import MAY_CHANGE, definition, differences, with_stored
from habitus.orchestration.storage.user_modules import check_unchanged
from habitus.orchestration.storage.widening import widened_learner

_DECIDED = ("task_input", "action_repeat", "images.frames", "images.convolutions")
"""Where these are `auto`, the phases decide them, and the run stores what was decided."""


def plan_anew(config: Config) -> Plan:
    """For a run that has not started. What only this refuses, a run that an earlier release stored may have."""
    for section, kind in config.sections.items():
        check_role(section, kind)
    config = expanded(config, config.seed)
    if config.branch_from and config.task_input == "auto" and _is_told_task(config.branch_from):
        config = config.model_copy(update={"task_input": True})
    plan = make_plan(config)
    for name, count in Counter(table.name for table in plan.tables).items():
        if count > 1:
            kinds = [
                k.kind
                for k in config.kinds.values()
                for t in k.tables(plan.agent_run, config.control)
                if t.name == name
            ]
            raise InputError(
                f"{' and '.join([config.control.kind, *kinds][-count:])} each keep a table called {name}, and would "
                "mix their rows. Take only one of them, or give a table another name."
            )
    return plan


def plan_after(history: History, given: Config, other_order: bool = False) -> Plan:
    """The keys that `given` leaves out take the run's values. In an `other_order`, its phases are not the run's."""
    given = with_stored_cycles(given, history.config)
    given = expanded(given, given.seed if "seed" in given.model_fields_set else history.config.seed)
    config = with_stored(given, history.config, 0 if other_order else history.begun)
    plan = make_plan(config, begun=len(config.phases) if other_order else history.begun)
    kept = history.phases_kept(config)
    written, taken = given.model_dump(mode="json"), config.model_dump(mode="json")
    changed = [
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, usual, value in differences(written, taken)
        if not (
            usual == "auto" and (key in _DECIDED or (key, value) == ("normalise.observations", usual_statistics(given)))
        )
    ]
    notes = [f"Settings that are not given stay as {history.directory.path} has them: {', '.join(changed)}."]
    notes = notes if changed else []
    if not other_order:
        _check_learned(history, plan.config)
        if kept < len(config.phases):
            _check_decided(history, given, config, kept)
        notes += _revisions(history.config, config, kept)
    return noting(plan, [*notes, *check_unchanged(plan.modules, history.directory)])


def noting(plan: Plan, notes: Iterable[str]) -> Plan:
    return replace(plan, notes=(*plan.notes, *notes))


def check_startable(plan: Plan, directory: RunDirectory) -> History | None:
    """Makes every check that needs no process, and writes nothing. Returns the run that would go on."""
    check_storable(plan.config)
    callback_makers(plan.config)
    history = History.of(directory)
    if history is None:
        (Branching if plan.config.branch_from else inheritance)(plan)
        return None
    _check_learned(history, plan.config)
    if history.is_all_of(plan.config):
        return history
    _check_spaces(history, plan)
    for path in (directory.evaluations, directory.episodes):
        if path.exists():
            deque(kept_rows(path, history.checkpoint), maxlen=0)
    _check_names(history, plan)
    if history.checkpoint_before(history.phases_kept(plan.config)) is None:
        inheritance(plan)
    return history


def check_same_spaces(task: TaskSpec, stored: TaskSpec) -> None:
    def layout(spec: TaskSpec) -> dict[str, Any]:
        leaves = [
            leaf.model_dump(include={"path", "kind", "shape", "sizes", "starts"}) for leaf in spec.observation.leaves
        ]
        action = spec.action.among([spec.action, ActionSpec(choices=1), ActionSpec(low=(0,), high=(0,))])
        parts = action.model_dump(include={"low", "high", "leaves"})
        return {"observation": leaves, "action": parts, "action_mask": spec.mask_source}

    found = [("", stored.space, task.space)] * (stored.space != task.space)
    for key, was, now in found or differences(layout(stored), layout(task)):
        raise InputError(
            f"{task.name} had {f'{key} = ' * bool(key)}{was!s:.200} when the run was trained, and has "
            f"{now!s:.200} now. Its environment has changed, or is another of the same name. Put the run's own back."
        )


def _check_learned(history: History, config: Config) -> None:
    """Where and how fast it runs may change, and so may the phases that it has not begun. What is learned may not."""
    stored, given = (side.model_dump(mode="json", exclude=MAY_CHANGE) for side in (history.config, config))
    begun, path = history.begun, history.directory.path
    if history.config.boundaries.hides_phases and len(config.phases) != begun:
        raise InputError(
            f"{path} holds a run of {begun} hidden phases, and not {len(config.phases)}. Its agent has been told how "
            "long it is, so they cannot change. Give those to resume it, or choose another --out."
        )
    if len(config.phases) < begun:
        raise InputError(
            f"{path} holds a run whose number of phases is {len(history.config.phases)}, not {len(config.phases)}, and "
            f"it has trained in {begun} of them. Give those to resume it, or choose another --out."
        )
    del stored["phases"][begun:], given["phases"][begun:]
    for key, was, now in differences(stored, given):
        raise InputError(
            f"{path} holds a run whose {key} is {was}, not {now}. "
            "Give the same value to resume it, or choose another --out."
        )


def _check_decided(history: History, given: Config, config: Config, kept: int) -> None:
    """Refuses new phases with which a run would have been decided otherwise, unless the config takes what it has."""

    def value(settings: Config, key: str) -> Any:
        return reduce(getattr, key.split("."), settings)

    images = config.images.model_copy(update=given.images.model_dump(include={"frames", "convolutions"}))
    undecided = config.model_copy(
        update={"task_input": given.task_input, "action_repeat": given.action_repeat, "images": images}
    )

    def departures(phases: int) -> dict[str, Any]:
        with contextlib.suppress(InputError):  # Then only the stored values make sense.
            decided = make_plan(undecided.model_copy(update={"phases": config.phases[:phases]}), phases).config
            return {key: value(decided, key) for key in _DECIDED if value(decided, key) != value(config, key)}
        return {}

    # It takes nothing from a phase that the networks are told its task.
    wanted = {key: wanted for key, wanted in departures(len(config.phases)).items() if wanted is not False}
    overridden = departures(kept) if wanted and kept else {}
    for key in [key for key in wanted if key not in overridden]:
        stored = json.dumps(value(config, key))
        raise InputError(
            f"{history.directory.path} holds a run whose {key} is {value(config, key)}, not {wanted[key]}, which the "
            f"phases from {kept} on call for. Give '{key}={stored}' to train them all the same, or choose "
            "another --out."
        )


def _revisions(stored: Config, config: Config, kept: int) -> Iterator[str]:
    for index in range(kept, len(stored.phases)):
        if index >= len(config.phases):
            yield f"Phase {index} is withdrawn, since the run has no step of it and the config lacks it."
            continue
        old, new = (side.phases[index].model_dump(mode="json") for side in (stored, config))
        for key, was, now in list(differences(old, new))[:1]:
            yield f"Phase {index} is replaced, since the run has no step of it. Its {key} was {was}, and is {now}."


def _check_spaces(history: History, plan: Plan) -> None:
    run, path, kept = plan.run, history.directory.path, history.phases_kept(plan.config)
    if not kept:
        return
    if len(run.tasks) != len(history.tasks):
        check_room_for_tasks(plan)
    stored = {spec.name: spec for spec in history.specs}
    for task in (run.tasks[task] for phase in run.phases[: history.begun] for task in phase.weights):
        check_same_spaces(task, stored.get(task.name, task))
    known = history.specs or [run.tasks[task] for phase in run.phases[:kept] for task in phase.weights]
    had, has = list(dict.fromkeys(task.space for task in known)), [task.space for task in run.spaces]
    if had != has[: len(had)]:
        raise InputError(
            f"the networks in {path} are shaped for tasks with {'; then '.join(had)}. "
            "Keep a task of each of these spaces, in that order, or choose another --out."
        )
    if history.needs_widening(plan) and (saved := history.checkpoint_before(kept)):
        try:
            if saved.evaluations["jobs"]:
                raise InputError("an evaluation was under way when it stopped. Resume it as it is first")
            widened_learner(saved.learner, history.run_like(run), plan, saved.phase)
        except InputError as error:
            new = [task for task in run.spaces if task.space not in had] or run.tasks[-1:]
            raise InputError(
                f"{new[0].name} has {new[0].space}, for which the networks in {path} have no room: {error}."
            ) from error


def _is_told_task(run: str) -> bool:
    with contextlib.suppress(InputError):  # A later check says what is wrong with it.
        return read_stored_tree(RunDirectory.open(run).config)["task_input"] is True
    return False


def _check_names(history: History, plan: Plan) -> None:
    """A task is evaluated before its phase too, and those rows must not pass for another task's."""
    former, path = history.former_tasks, history.directory.evaluations
    redefined = {
        task.name: task for task in plan.played_configs if former.get(task.name, definition(task)) != definition(task)
    }
    if not (redefined and path.exists() and history.phases_kept(plan.config)):
        return
    exam, total = map(COLUMNS[path.stem].index, ("task", "return"))
    logged = {row[exam] for row in kept_rows(path, history.checkpoint) if row[total]}
    for name in (name for name in redefined if name in logged):
        key, was, now = next(differences(former[name], definition(redefined[name])))
        raise InputError(
            f"{path} has returns of a task called {name} whose {key} is {was}, not {now}. "
            "Give the changed task another name, or give the same value."
        )
