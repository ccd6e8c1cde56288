"""One `train` command: claims the directory, finds a runtime, and starts a new epoch after each rollback."""

import contextlib
import importlib
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from habitus.core.errors import InputError, RunError
from habitus.orchestration.checkpoints import CheckpointStore
from habitus.orchestration.config_files import write_yaml
from habitus.orchestration.coordinator import Coordinator, StoppedError
from habitus.orchestration.events import Events
from habitus.orchestration.fleet import LossLimit
from habitus.orchestration.learner_pool import LearnerLostError
from habitus.orchestration.machine import on_device
from habitus.orchestration.plan import Plan
from habitus.orchestration.progress import Display
from habitus.orchestration.resuming import check_resumable
from habitus.orchestration.run_directory import RunDirectory, write_atomically
from habitus.orchestration.runtime import LocalRuntime, Runtime
from habitus.orchestration.signals import StopSignals


def train(plan: Plan, out: Path, address: str | None, in_process: bool, quiet: bool, began: float) -> None:
    directory = RunDirectory(out)
    with _explaining_disk_errors(), directory.writing(), Display(quiet) as display, StopSignals() as signals:
        if not _prepare(plan, directory, "in-process" if in_process else "ray"):
            display.say(f"The run in {directory.path} is finished. Add a phase to go on, or choose another --out.")
            return
        events = Events(directory, began, display.say)
        display.say(f"Training in {directory.path}, with at most {math.ceil(plan.replay_bytes / 1e6):,} MB of replay.")
        for note in plan.notes:
            events.record("note", f"Note: {note}")
        if not in_process:
            display.say("Timing decides the order of steps on Ray; only --in-process gives the same result twice.")

        def stopping() -> bool:
            return bool(signals.received) or directory.stop_request.exists()

        state = "failed"
        try:
            with _runtime(plan, address, in_process) as runtime:
                signals.install()
                plan = on_device(plan, runtime, events)
                _supervise(events, lambda: Coordinator(plan, directory, runtime, events, display, stopping))
            state = "finished"
            events.record("finished")
        except StoppedError:
            state = "stopped"
            events.record("stopped", f"Stopped at step {events.step:,}. The same command resumes the run.")
            signals.reraise()
        except KeyboardInterrupt:
            state = "interrupted"
            events.record("interrupted", "Interrupted. The same command resumes from the last checkpoint.")
            raise
        except Exception as error:
            events.record("failed", reason=str(error))
            raise
        finally:
            with contextlib.suppress(OSError):
                _write_state(directory, state, events)


@contextlib.contextmanager
def _explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"{error}. Put that right, and the same command resumes from the last checkpoint.") from error


def _supervise(events: Events, new_coordinator: Callable[[], Coordinator]) -> None:
    limit, safe_at = LossLimit("a learner"), None
    while True:
        coordinator = new_coordinator()
        try:
            coordinator.run()
        except LearnerLostError as error:
            saved, ledger = coordinator.store.latest, coordinator.epoch.ledger
            steps, updates = (saved.ledger["steps"], saved.ledger["updates"]) if saved else (0, 0)
            events.record(
                "learner_lost",
                f"Lost {error}. Going back to step {steps:,}, which costs {ledger.steps - steps:,} steps and "
                f"{ledger.updates - updates:,} updates.",
                reason=str(error),
                steps_lost=ledger.steps - steps,
                updates_lost=ledger.updates - updates,
            )
            if safe_at != (steps, updates):
                safe_at = (steps, updates)
                limit.worked()
            limit.lost(str(error))
        else:
            coordinator.watch.summarise(finished=True)
            return
        finally:
            with contextlib.suppress(OSError):
                coordinator.watch.write_status("starting")


def _prepare(plan: Plan, directory: RunDirectory, runtime: str) -> bool:
    """Makes the directory ready for `plan`. False if there is nothing left to do."""
    facts = {
        "runtime": runtime,
        "tasks": [
            {
                "name": exam.name,
                "id": config.id,
                "backend": "envpool" if task.pool_id else "native",
                "simulator": task.pool_id or config.id.partition("/")[2],
                "best_return": task.spec.best_return,
            }
            for exam in plan.exams
            for config, task in [(plan.task_configs[exam.task], plan.tasks[exam.task])]
        ],
        "module_paths": _module_paths(plan),
    }
    if not directory.manifest.exists():
        directory.create(facts)
    check_resumable(plan, RunDirectory.open(directory.path))
    summary = directory.read(directory.summary)
    if summary.get("finished") and summary["steps"] == plan.run.steps:
        return False
    if summary.get("steps") and not CheckpointStore(directory.checkpoints).exists():
        raise InputError(
            f"{directory.path} has trained for {summary['steps']:,} steps, but its checkpoints are gone, so it "
            "cannot go on. Restore them, or choose another --out."
        )
    if summary:
        directory.write(directory.summary, summary | {"finished": False})
    directory.write(directory.manifest, directory.read(directory.manifest) | facts)
    write_atomically(directory.config, write_yaml(plan.config.model_dump(mode="json")).encode())
    directory.stop_request.unlink(missing_ok=True)
    directory.scale_request.unlink(missing_ok=True)
    return True


def _module_paths(plan: Plan) -> list[str]:
    """The folders from which the config's modules were imported, so that `eval` finds them from anywhere."""
    paths = set()
    for name in {module.partition(".")[0] for module in plan.modules} - {"habitus", "__main__"}:
        module = importlib.import_module(name)
        paths |= {str(Path(path).parent) for path in getattr(module, "__path__", None) or [module.__file__] if path}
    return sorted(paths)


def _runtime(plan: Plan, address: str | None, in_process: bool) -> AbstractContextManager[Runtime]:
    if in_process:
        return contextlib.nullcontext(LocalRuntime())
    from habitus.orchestration.ray_connection import connect

    config = plan.config
    return connect(
        address,
        plan.modules,
        [*config.actors.resources, *config.replay.resources, *config.learners.resources],
    )


def _write_state(directory: RunDirectory, state: str, events: Events) -> None:
    status = directory.read(directory.status) | {"state": state, "seconds": events.seconds}
    directory.write(directory.status, status)
    directory.stop_request.unlink(missing_ok=True)
