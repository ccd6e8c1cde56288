"""One `train` command: claims the directory, finds a runtime, and starts a new epoch after each rollback."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from habitus.core.errors import InputError, RunError, StoppedError
from habitus.core.events import Callback
from habitus.core.paths import Location
from habitus.orchestration.config.callbacks import callback_makers
from habitus.orchestration.config.files import stored_text
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.coordinator import Coordinator
from habitus.orchestration.coordinator.learner_pool import LearnerLostError
from habitus.orchestration.coordinator.machine import on_device
from habitus.orchestration.runtime.fleet import LossLimit
from habitus.orchestration.runtime.hosts import LocalRuntime, Runtime
from habitus.orchestration.runtime.signals import StopSignals, sparing_children
from habitus.orchestration.storage.branching import Branching
from habitus.orchestration.storage.history import History
from habitus.orchestration.storage.resuming import check_startable
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.user_modules import describe_modules
from habitus.orchestration.storage.writing import remove, write_atomically
from habitus.orchestration.telemetry.callbacks import Callbacks
from habitus.orchestration.telemetry.events import Events
from habitus.orchestration.telemetry.loggers import Loggers
from habitus.orchestration.telemetry.progress import Display
from habitus.orchestration.telemetry.terminal import lasting_output


def train(
    plan: Plan,
    out: Location,
    address: str | None,
    in_process: bool,
    quiet: bool,
    began: float,
    given: Sequence[Callback] = (),
) -> None:
    """`given` are callbacks beside the config's."""
    directory = RunDirectory(out)
    with (
        lasting_output(),
        _explaining_disk_errors(),
        directory.writing(plan.config.cluster.lease_seconds),
        Display(quiet) as display,
        StopSignals() as signals,
    ):
        history, facts = check_startable(plan, directory), _facts(plan, "in-process" if in_process else "ray")
        if history and history.is_all_of(plan.config):
            for note in plan.notes:
                display.say(f"Note: {note}")
            if plan.config.evaluation.tasks != history.config.evaluation.tasks:
                display.say(
                    "Note: no evaluation is left for the new evaluation.tasks. Give each to habitus eval --task."
                )
            display.say(f"The run in {directory.path} is finished. Add a phase to go on, or choose another --out.")
            return
        listening = [*_named_callbacks(plan), *given]
        if not directory.manifest.exists():
            directory.create(facts)
        remove([directory.stop_request, directory.scale_request])
        if history is None:
            _adopt(plan, directory, None, facts)
            if plan.config.branch_from:
                Branching(plan).write(directory)
        events = Events(directory, began, display.say)
        display.say(f"Training in {directory.path}, with at most {math.ceil(plan.replay_bytes / 1e6):,} MB of replay.")
        for note in plan.notes:
            events.record("note", f"Note: {note}")
        if not in_process:
            display.say(
                "Timing decides the order of steps on Ray; only --in-process on a CPU gives the same result twice."
            )

        callbacks = Callbacks(listening, directory.path, partial(events.record, "stall"))
        loggers = Loggers(plan.config, directory, partial(events.record, "logger_failed"))
        events.listeners += callbacks, loggers

        def stopping() -> bool:
            return bool(signals.received) or callbacks.stopping or directory.request(directory.stop_request) is not None

        state, adopted = "failed", history is None
        try:
            with contextlib.ExitStack() as stack:
                with sparing_children():
                    runtime = stack.enter_context(_runtime(plan, address, in_process))
                    signals.install()
                placed = on_device(plan, runtime, events)
                if not adopted:  # Only now, so that a cluster that cannot be joined leaves a run as it was.
                    adopted = True
                    _adopt(plan, directory, history, facts)
                with loggers, callbacks:
                    _supervise(
                        events, lambda: Coordinator(placed, directory, runtime, events, display, callbacks, stopping)
                    )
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
                if adopted:
                    _write_state(directory, state, events)


def _named_callbacks(plan: Plan) -> Iterator[Callback]:
    for at, make in enumerate(callback_makers(plan.config)):
        try:
            yield make()
        except Exception as error:
            raise InputError(f"callbacks.{at}: its constructor raised {type(error).__name__}: {error}") from error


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
            coordinator.monitor.summarise(finished=True)
            return
        finally:
            with contextlib.suppress(OSError):
                coordinator.monitor.write_status("starting")


def _facts(plan: Plan, runtime: str) -> dict[str, Any]:
    """What the manifest says of the latest start."""
    return {
        "runtime": runtime,
        "tasks": [
            {
                "name": evaluation.name,
                "id": config.id,
                "backend": "envpool" if task.pool_id else "vector" if task.vector else "native",
                "simulator": task.pool_id or config.id.partition("/")[2],
                "best_return": task.spec.best_return,
                **task.spec.model_dump(
                    mode="json", include={"observation", "action", "mask_source"}, exclude_defaults=True
                ),
            }
            for evaluation in plan.evaluations
            for config, task in [(plan.played_configs[evaluation.task], plan.played[evaluation.task])]
        ],
        **describe_modules(plan.modules),
    }


def _adopt(plan: Plan, directory: RunDirectory, history: History | None, facts: dict[str, Any]) -> None:
    """Makes `plan` the run's own. All checks have passed."""
    if history:
        history.withdraw_for(plan)
        names = {task.name for task in plan.played_configs}
        facts = facts | {
            "former_tasks": {name: task for name, task in history.former_tasks.items() if name not in names}
        }
    else:  # A start that ended in its first checkpoint may have left this.
        remove([directory.policy_file(None)])
    if summary := directory.read(directory.summary):
        unfinished = {"finished": False, "final_return": dict.fromkeys(summary.get("final_return", ()))}
        directory.write(directory.summary, summary | unfinished)
    directory.write(directory.manifest, directory.read(directory.manifest) | facts)
    write_atomically(directory.config, stored_text(plan.config).encode())


def _runtime(plan: Plan, address: str | None, in_process: bool) -> AbstractContextManager[Runtime]:
    if in_process:
        return contextlib.nullcontext(LocalRuntime())
    from habitus.orchestration.runtime.ray_connection import connect

    config = plan.config
    return connect(
        address,
        plan.modules,
        [*config.actors.resources, *config.replay.resources, *config.learners.resources],
    )


def _write_state(directory: RunDirectory, state: str, events: Events) -> None:
    status = directory.read(directory.status) | {"state": state, "seconds": events.seconds}
    directory.write(directory.status, status)
    remove([directory.stop_request])
