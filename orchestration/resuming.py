"""Whether a config may start in a directory, or go on with the run there."""

from collections.abc import Iterator
from typing import Any

from habitus.core.errors import InputError
from habitus.orchestration.checkpoints import CheckpointStore
from habitus.orchestration.config_files import read_stored_config
from habitus.orchestration.inheriting import inheritance
from habitus.orchestration.plan import Plan
from habitus.orchestration.run_directory import RunDirectory

_MAY_CHANGE = {
    "name": True,
    "actors": True,
    "learners": True,
    "evaluation": True,
    "checkpoint": True,
    "cluster": True,
    "replay": {"shards", "resources", "max_bytes", "timeout_seconds"},
}


def check_startable(plan: Plan, directory: RunDirectory) -> None:
    if directory.manifest.exists():
        check_resumable(plan, RunDirectory.open(directory.path))
    if not CheckpointStore(directory.checkpoints).exists():
        inheritance(plan)


def check_resumable(plan: Plan, directory: RunDirectory) -> None:
    """Where and how fast it runs may change, and phases may be appended. What is learned may not."""
    if not directory.config.exists():
        return
    exclude: Any = _MAY_CHANGE
    stored, given = (
        c.model_dump(mode="json", exclude=exclude) for c in (read_stored_config(directory.config), plan.config)
    )
    given["phases"] = given["phases"][: len(stored["phases"])]
    for key, was, now in _differences(stored, given, ()):
        raise InputError(
            f"{directory.path} holds a run whose {key} is {was}, not {now}. "
            "Give the same value to resume it, or choose another --out."
        )
    run = plan.run
    known = {run.tasks[task].space for phase in run.phases[: len(stored["phases"])] for task in phase.weights}
    for task in (task for task in run.spaces if task.space not in known):
        raise InputError(
            f"{task.name} has {task.space}, for which the networks in {directory.path} have no room. "
            "A run's spaces must all be in its first config."
        )


def _differences(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"number of {'.'.join(path)}", len(old), len(new)
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), (*path, str(key)))
    elif old != new:
        yield ".".join(path), old, new
