"""Whether a run fits this machine, and the device that its learners take."""

import sys
from dataclasses import replace

import psutil
import torch

from habitus.core.errors import InputError
from habitus.orchestration.events import Events
from habitus.orchestration.plan import Plan
from habitus.orchestration.runtime import Runtime


def check_machine(plan: Plan, in_process: bool) -> None:
    """Refuses a run that this machine alone cannot hold."""
    if not in_process and "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return  # The caller's own connection may be to a cluster.
    learners, memory = plan.config.learners, psutil.virtual_memory().total
    needed, gpus = 1 if in_process else learners.count, torch.cuda.device_count()
    if learners.device == "cuda" and gpus < needed:
        raise InputError(
            f"learners.device is cuda, which needs {needed} GPU, and this machine has {gpus}. Set it to auto."
        )
    if plan.replay_bytes > memory and plan.config.replay.max_bytes == "auto":
        raise InputError(
            f"replay would take {plan.replay_bytes / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f} GB. "
            "Lower replay.capacity."
        )


def on_device(plan: Plan, runtime: Runtime, events: Events) -> Plan:
    """Decided once, so that a learner whose GPU is lost waits for another and does not go on with a CPU."""
    learners = plan.config.learners
    if learners.device == "auto":
        enough = runtime.gpus() >= (1 if runtime.serial else learners.count)
        learners = learners.model_copy(update={"device": "cuda" if enough else "cpu"})
    return replace(plan, config=plan.config.model_copy(update={"learners": learners}))
