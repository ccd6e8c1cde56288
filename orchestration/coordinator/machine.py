"""Whether a run fits this machine, and the device that its learners take."""

import contextlib
import functools
import os
import sys
import time
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from habitus.core.errors import InputError, RunError
from habitus.learners.engine import gpu
from habitus.orchestration.config.checks import check_learner_memory
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.runtime.capacity import usable_memory
from habitus.orchestration.runtime.fleet import Fleet, Worker
from habitus.orchestration.runtime.hosts import Resources, Runtime
from habitus.orchestration.telemetry.events import Events

GPUS_WITHHELD = ContextVar("GPUS_WITHHELD", default=False)
"""Whether a queue has dealt its GPUs to other runs. It is no setting, since a variant's runs must share a config."""
_TRIAL_SECONDS = 30.0
"""How long `auto` waits for GPUs that other jobs hold."""


def check_machine(plan: Plan, in_process: bool) -> None:
    """Refuses a run that this machine alone cannot hold."""
    if not in_process and "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return  # The caller's own connection may be to a cluster.
    learners, memory = plan.config.learners, usable_memory()
    if learners.device == "cuda":
        check_gpus(1 if in_process else learners.count)
    if plan.replay_bytes > memory and plan.config.replay.max_bytes == "auto":
        raise InputError(
            f"replay would take {plan.replay_bytes / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f} GB. "
            f"{plan.replay_remedy}"
        )
    check_learner_memory(plan, memory)


def check_gpus(needed: int) -> None:
    """Refuses `learners.device: cuda` unless this machine has that many GPUs that work."""
    if (gpus := torch.cuda.device_count()) < needed:
        cause = "" if torch.backends.cuda.is_built() else " that torch can use, as it was built without CUDA"
        raise InputError(
            f"learners.device is cuda, which needs {needed} GPU, and this machine has {gpus}{cause}. Set it to auto."
        )
    _check_working(needed, gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))


@functools.cache  # A comparison asks for each of its runs.
def _check_working(needed: int, gpus: int, visible: str | None) -> None:
    faults = [found for found in gpu.survey() if isinstance(found, str)]
    if gpus - len(faults) < needed:
        raise InputError(f"learners.device is cuda, but {faults[0]} {gpu.REMEDY}")


def on_device(plan: Plan, runtime: Runtime, events: Events) -> Plan:
    """Decided once, so that a learner whose GPU is lost waits for another and does not go on with a CPU."""
    learners = plan.config.learners
    if learners.device == "auto":
        device = "cpu"
        try:
            device = _choose(plan, runtime)
        except RunError as error:
            events.record("note", f"Note: the learners run on the CPU, because {error}")
        learners = learners.model_copy(update={"device": device})
    return replace(plan, config=plan.config.model_copy(update={"learners": learners}))


def _choose(plan: Plan, runtime: Runtime) -> str:
    """Raises the reason for taking the CPU, if the user could have expected a GPU."""
    learners, gpus = plan.config.learners, runtime.gpus()
    count, resources = 1 if runtime.serial else learners.count, Resources(gpus=1, custom=learners.resources)
    if not runtime.could_fit(Resources(cpus=1), ()):
        raise RunError("the cluster has no workers yet. Set learners.device=cuda to ask for a node with a GPU.")
    if not gpus:
        return "cpu"
    if GPUS_WITHHELD.get():
        raise RunError("the comparison had no GPU to deal to this run.")
    if gpus < count or not runtime.could_fit(resources, [resources] * (count - 1)):
        raise RunError(f"there is not a GPU for each of the {count}, where they may run.")
    _try_gpus(runtime, resources, count)
    return "cuda"


def _try_gpus(runtime: Runtime, resources: Resources, count: int) -> None:
    """Runs a kernel in each learner's place, since that node's torch and driver are the ones that count."""

    def lost(worker: Worker[Any], reason: str) -> None:
        raise RunError(f"{worker.name} ended its process ({reason}).")

    with contextlib.closing(Fleet(runtime)) as fleet:
        trials = [
            fleet.start("a trial kernel", resources, _TRIAL_SECONDS, partial(gpu.try_gpu), lost) for _ in range(count)
        ]
        deadline = time.monotonic() + _TRIAL_SECONDS
        while not all(trial.ready for trial in trials):
            try:
                fleet.poll()
            except RunError as error:
                raise RunError(str(error).removeprefix("a trial kernel: ")) from None
            if time.monotonic() > deadline and not runtime.private and not all(trial.identity for trial in trials):
                raise RunError("other jobs have the GPUs. Set learners.device=cuda to wait for them.")
