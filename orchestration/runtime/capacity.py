"""The CPUs and memory that this process may use."""

import os

import psutil

from habitus.orchestration.runtime import cgroups


def usable_cpus() -> int:
    """The CPUs that this process may use, which in a container, or under Slurm or taskset, are not all there are."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cpus, cgroups.cpu_limit())))


def usable_memory() -> int:
    """The bytes that this process and its children may have in all."""
    return int(min(psutil.virtual_memory().total, cgroups.memory_limit()))


def free_memory() -> int:
    """The bytes that they may still take."""
    return int(min(psutil.virtual_memory().available, cgroups.memory_left()))
