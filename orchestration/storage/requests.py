"""Looks at a run, and asks things of it, from another process. All of it goes through the run's directory."""

import time
from typing import Any

from habitus.core.errors import InputError
from habitus.core.paths import Where
from habitus.orchestration.storage.run_directory import RunDirectory

_ROLES = ("actors", "shards", "learners", "evaluators", "watchers")
_MOST_ACTORS = 10_000


def status(run: Where) -> dict[str, Any]:
    """The state of the run in a directory, its counts and its processes."""
    directory = RunDirectory.open(run)
    running = directory.is_running()
    found = {
        "state": "starting",
        "phase": 0,
        "steps": 0,
        "updates": 0,
        **{role: [] for role in _ROLES},
        **directory.read(directory.status),
    }
    was_running = found["state"] in ("starting", "running")
    if running and was_running:
        return found
    state = "starting" if running else "interrupted" if was_running else found["state"]
    return {**found, "state": state, "waiting_for": None, **{role: [] for role in _ROLES}}


def scale(run: Where, actors: int | str) -> None:
    """Asks a run for that many actors, or for `auto`. It holds until the `train` command ends."""
    if actors != "auto" and not (type(actors) is int and 1 <= actors <= _MOST_ACTORS):
        raise InputError(f"actors is {actors}, but should be auto or a whole number from 1 to {_MOST_ACTORS:,}.")
    directory = _running(run)
    if directory.read(directory.manifest).get("runtime") == "in-process":
        raise InputError(f"{run} is training with --in-process, which does not scale.")
    directory.write(directory.scale_request, {"actors": actors}, durable=False)


def stop(run: Where, timeout: float = 300.0) -> bool:
    """Asks a run to checkpoint and end, and waits for that. False if it still runs after `timeout` seconds."""
    directory = _running(run)
    deadline = time.monotonic() + timeout
    while directory.is_running():
        if time.monotonic() > deadline:
            return False
        directory.stop_request.touch()  # Again each time, as a run that is starting clears old requests.
        time.sleep(0.1)
    directory.stop_request.unlink(missing_ok=True)
    return True


def _running(run: Where) -> RunDirectory:
    directory = RunDirectory.open(run)
    if not directory.is_running():
        raise InputError(f"nothing is training in {run}: its state is {status(run)['state']}.")
    return directory
