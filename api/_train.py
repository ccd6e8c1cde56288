"""`habitus.train`."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from habitus._run import Run
from habitus.core.errors import InputError, reading
from habitus.core.events import Callback
from habitus.core.paths import Location, Where
from habitus.orchestration.config.checks import check_runtime
from habitus.orchestration.config.files import Source, folder_of, labelled, locate, read_written
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator import training
from habitus.orchestration.coordinator.machine import check_machine
from habitus.orchestration.storage.history import History
from habitus.orchestration.storage.resuming import check_startable, noting, plan_after, plan_anew
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.user_modules import check_beside, search_beside


def train(
    config: Source,
    overrides: Sequence[str] = (),
    *,
    out: Where | None = None,
    address: str | None = None,
    in_process: bool = False,
    quiet: bool = False,
    callbacks: Callback | Sequence[Callback] = (),
) -> Run:
    """Trains until the run is finished or stopped. If `out` holds a run already, that run goes on,
    with its stored value for each setting that is not given.

    Args:
        config: A preset's name, the path of a YAML file, or a mapping of the same keys.
        overrides: Settings that replace the config's, each as `key.path=value`.
        out: The run's directory. By default, `runs/` and the config's name.
        address: The Ray cluster to train on. Without one, a private instance is started, unless this
            program has called `ray.init` itself.
        in_process: Run every role in this thread. On a CPU the result is the same, bit for bit, each time.
        quiet: Show no progress.
        callbacks: Objects that hear of the run's episodes, metrics, evaluations, checkpoints and phases, after any
            that the config names.

    Raises:
        InputError: The config, a task or the directory cannot be used. Nothing was started.
        RunError: The run failed. It can be resumed from its last checkpoint.
    """
    began = time.monotonic()
    given = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for callback in (callback for callback in given if not isinstance(callback, Callback)):
        raise InputError(f"callbacks has {callback!r:.60}, which is not an instance of a subclass of habitus.Callback.")
    plan, directory = prepare(config, overrides, out, address, in_process)
    training.train(plan, directory, address, in_process, quiet, began, given)
    return Run(directory)


def prepare(
    config: Source,
    overrides: Sequence[str],
    out: Where | None,
    address: str | None,
    in_process: bool,
) -> tuple[Plan, Location]:
    """Checks all that can be checked without starting or writing anything."""
    if in_process and address:
        raise InputError("--in-process runs without Ray, so it takes no --address.")
    check_address(address)
    path = find_config(config)
    written = read_written(config, as_list(overrides))
    directory = RunDirectory(Path("runs", path.stem if path else "experiment") if out is None else out)
    with reading(directory.path):
        history = History.of(directory)
        given = written.config(history.config if history else None)
        with labelled(written.label):
            plan = plan_after(history, given) if history else plan_anew(given)
        plan = noting(plan, [*written.notes, *check_beside(plan.modules, written.folder)])
        check_startable(plan, directory)
    check_runtime(plan, in_process)
    if address is None:
        check_machine(plan, in_process)
    return plan, directory.path


def check_address(address: str | None) -> None:
    if address is not None and not re.fullmatch(r"auto|[^/\s]+:\d{1,5}", address):
        raise InputError(
            f"--address is {address}, but should be HOST:PORT of a cluster's head, or auto on one of its nodes."
        )


def find_config(config: Source) -> Path | None:
    """Its file, if it has one. From now on it can name modules that lie beside it, or in the working directory."""
    path = None if isinstance(config, Mapping) else locate(config)
    search_beside(folder_of(path))
    return path


def as_list(overrides: Sequence[str]) -> Sequence[str]:
    return [overrides] if isinstance(overrides, str) else overrides
