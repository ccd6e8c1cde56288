"""Gives the keys that a config leaves out the values that its run has stored, in place of today's defaults."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from habitus.core.settings import Settings
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.schema import Config, PhaseConfig
from habitus.tasks.config import TaskConfig

S = TypeVar("S", bound=Settings)

MAY_CHANGE: dict[str, Any] = {
    "name": True,
    "callbacks": True,
    "loggers": True,
    "search": True,
    "branch_from": True,
    "expanded_from": True,
    "actors": True,
    "learners": True,
    "evaluation": True,
    "checkpoint": True,
    "cluster": True,
    "replay": {"shards", "resources", "max_bytes", "timeout_seconds"},
}
"""What a resume may give another value."""
_REMEMBERED = (
    "name",
    "callbacks",
    "loggers",
    "branch_from",
    "expanded_from",
    "evaluation.",
    "actors.envs",
    "actors.unroll",
)
"""Those of them that bear on results. The others describe a machine, so each command says them anew."""
_REMOVABLE = (
    "weight",
    "kwargs",
    "options",
    "wrappers",
    "time_limit",
    "action_bounds",
    "levels",
    "score_range",
    "drift",
)
"""To leave out one of these is how it is taken from a task that has not been trained."""


def with_stored(given: Config, stored: Config, begun: int) -> Config:
    """`begun` is how many of the stored phases have been trained in."""
    filled = _filled(given, stored, _is_remembered)
    return read_config(filled.model_copy(update={"phases": _phases(given, stored, begun)}).model_dump(mode="json"))


def differences(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any, Any]]:
    """The key and both values, wherever two trees of settings differ."""
    if isinstance(old, list) and isinstance(new, list) and any(isinstance(item, dict) for item in old + new):
        if len(old) != len(new):
            yield f"number of {'.'.join(path)}", len(old), len(new)
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from differences(old.get(key), new.get(key), (*path, str(key)))
    elif old != new:
        yield ".".join(path), old, new


def definition(task: TaskConfig) -> dict[str, Any]:
    """What the task is, in whichever phase."""
    return task.model_dump(
        mode="json", exclude={"weight"} if getattr(task, "played_as", None) else {"weight", "played_as"}
    )


def _is_remembered(key: str) -> bool:
    section, _, rest = key.partition(".")
    changing = MAY_CHANGE.get(section, ())
    return key.startswith(_REMEMBERED) or not (changing is True or rest in changing)


def _filled(given: S, stored: S, remembered: Callable[[str], bool], path: str = "", written: bool = True) -> S:
    update: dict[str, Any] = {}
    for name in type(given).model_fields:
        ours, old, is_written = getattr(given, name), getattr(stored, name), written and name in given.model_fields_set
        if _alike(ours, old):
            update[name] = _filled(ours, old, remembered, f"{path}{name}.", is_written)
        elif not is_written and remembered(path + name):
            update[name] = old
        elif name != "phases" and isinstance(ours, tuple) and isinstance(old, tuple) and len(ours) == len(old):
            update[name] = tuple(
                _filled(a, b, remembered, f"{path}{name}.") if _alike(a, b) else a
                for a, b in zip(ours, old, strict=True)
            )
    return given.model_copy(update=update)


def _alike(ours: Any, old: Any) -> bool:
    return isinstance(ours, Settings) and type(ours) is type(old)


def _phases(given: Config, stored: Config, begun: int) -> tuple[PhaseConfig, ...]:
    phases = [_filled(a, b, lambda _: True) for a, b in zip(given.phases, stored.phases[:begun], strict=False)]
    trained = {
        task.name: (definition(task), filled)
        for written_phase, phase in zip(given.phases, phases, strict=False)
        for task, filled in zip(written_phase.tasks, phase.tasks, strict=True)
    }
    planned = {task.name: task for phase in stored.phases[begun:] for task in phase.tasks}

    def later(task: TaskConfig) -> TaskConfig:
        if task.name in trained:
            written, filled = trained[task.name]
            return filled.model_copy(update={"weight": task.weight}) if written == definition(task) else task
        return _filled(task, planned.get(task.name, task), lambda key: key.partition(".")[0] not in _REMOVABLE)

    return (*phases, *(p.model_copy(update={"tasks": tuple(map(later, p.tasks))}) for p in given.phases[begun:]))
