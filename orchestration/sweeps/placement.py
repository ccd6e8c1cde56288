"""How many runs of a queue fit side by side, on this machine or on a cluster, and which of them get a GPU."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from habitus.learners.engine import gpu
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.machine import check_gpus
from habitus.orchestration.runtime.capacity import free_memory, usable_cpus

_PROCESS_BYTES = 600 * 10**6
# Estimates of a CUDA context, a run's networks and its blocks of batches. Neither has been measured on a GPU.
_GPU_BYTES = 1500 * 10**6
_GPU_BYTES_WITH_CONVOLUTIONS = 4000 * 10**6


@dataclass(frozen=True)
class Share:
    """What one run is dealt."""

    gpus: int = 0
    visible: str | None = None
    """Its CUDA_VISIBLE_DEVICES, if it has a GPU of this machine."""


class Room(Protocol):
    def jobs(self) -> int:
        """How many runs fit now."""

    def gpu_jobs(self) -> int:
        """How many runs the GPUs have room for."""

    def deal(self, plan: Plan, dealt: Collection[Share]) -> Share:
        """`dealt` is what the runs in progress have. A run with `device: auto` never waits for a GPU."""


class MachineRoom:
    """Runs share a GPU, as far as its free memory goes."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        devices = {plan.config.learners.device for plan in plans}
        if "cuda" in devices:
            check_gpus(1)
        found = gpu.survey() if devices - {"cpu"} else []
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = [name.strip() for name in visible.split(",")] if visible else [*map(str, range(len(found)))]
        each = _GPU_BYTES_WITH_CONVOLUTIONS if any(plan.run.convolutions for plan in plans) else _GPU_BYTES
        self._places = {name: free // each for name, free in zip(names, found, strict=False) if isinstance(free, int)}
        self.faults = {name: fault for name, fault in zip(names, found, strict=False) if isinstance(fault, str)}
        """Why a GPU is not dealt, by its name."""
        if "cuda" not in devices:
            full = f"it has less than the {each / 1e9:g} GB free that a run may take. Set learners.device=cuda to try."
            self.faults |= {name: full for name, places in self._places.items() if not places}
        fits = [usable_cpus(), free_memory() // (_PROCESS_BYTES + max(plan.replay_bytes for plan in plans))]
        self._jobs = max(1, min(fits + [self.gpu_jobs()] * ("cuda" in devices)))

    def jobs(self) -> int:
        return self._jobs

    def gpu_jobs(self) -> int:
        return sum(self._places.values())

    def deal(self, plan: Plan, dealt: Collection[Share]) -> Share:
        device, taken = plan.config.learners.device, Counter(share.visible for share in dealt)
        choices = [name for name, places in self._places.items() if taken[name] < places]
        if device == "cuda":  # `jobs` may ask for more runs than the estimate has room for.
            choices = choices or [*self._places]
        if device == "cpu" or not choices:
            return Share()
        return Share(1, min(choices, key=lambda name: taken[name]))


class ClusterRoom:
    """Each learner takes a whole GPU. The room grows and shrinks with the cluster."""

    def __init__(self, plans: Sequence[Plan], size: Callable[[], tuple[float, float]]) -> None:
        """`size` gives the cluster's CPUs and GPUs."""
        self._size, self._coordinators = size, free_memory() // _PROCESS_BYTES
        self._cpus = max(map(_cpus, plans))
        learners = [plan.config.learners for plan in plans]
        self._gpus_needed = max((settings.count for settings in learners if settings.device == "cuda"), default=0)
        self._gpus_wanted = max((settings.count for settings in learners if settings.device != "cpu"), default=0)

    def jobs(self) -> int:
        fits = [self._coordinators, int(self._size()[0] / self._cpus)]
        return max(1, min(fits + [self.gpu_jobs()] * bool(self._gpus_needed)))

    def gpu_jobs(self) -> int:
        return int(self._size()[1] / self._gpus_wanted) if self._gpus_wanted else 0

    def deal(self, plan: Plan, dealt: Collection[Share]) -> Share:
        learners, free = plan.config.learners, self._size()[1] - sum(share.gpus for share in dealt)
        takes = learners.device == "cuda" or (learners.device == "auto" and free >= learners.count)
        return Share(learners.count if takes else 0)


def _cpus(plan: Plan) -> float:
    actors, learners = plan.config.actors, plan.config.learners
    acting = (actors.min if actors.count == "auto" else actors.count) * (1 if actors.cpus == "auto" else actors.cpus)
    return acting + learners.count * (1 if learners.threads == "auto" else learners.threads)
