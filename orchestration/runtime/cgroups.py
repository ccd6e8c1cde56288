"""The limits that a container or a scheduler puts on this process, from Linux's control groups, v1 and v2.

Ray reads only the root group's files, which are a container's own but not a Slurm job's or a systemd unit's.
"""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")
_MEMORY_FILES = {"memory.max": "memory.current", "memory.limit_in_bytes": "memory.usage_in_bytes"}
"""The file of a limit, and that of the use which counts against it."""


def cpu_limit() -> float:
    """In CPUs, and infinite if there is none."""
    limits = [math.inf]
    for group in _groups("cpu"):
        match _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                limits.append(quota / period)
    return min(limits)


def memory_limit() -> float:
    """In bytes, and infinite if there is none."""
    return min((limit for limit, _ in _memory()), default=math.inf)


def memory_left() -> float:
    return min((limit - used for limit, used in _memory()), default=math.inf)


def _memory() -> Iterator[tuple[int, int]]:
    """Each limit, with its use. Cached files are not counted, as the kernel gives them up before it kills."""
    for group in _groups("memory"):
        for limit_file, use_file in _MEMORY_FILES.items():
            for limit in _numbers(group / limit_file):
                stat = dict(line.split() for line in _read(group / "memory.stat").splitlines())
                cached = sum(
                    int(stat.get(f"total_{key}", stat.get(key, 0))) for key in ("active_file", "inactive_file")
                )
                yield limit, max(0, sum(_numbers(group / use_file)) - cached)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of all above it, whose limits hold for it too."""
    mounts = [line.split() for line in _read(_PROCESS / "mountinfo").splitlines()]
    for _, controllers, name in (line.split(":", 2) for line in _read(_PROCESS / "cgroup").splitlines()):
        for _, _, _, root, folder, *_, kind, _, options in mounts:
            v1 = kind == "cgroup" and controller in set(controllers.split(",")) & set(options.split(","))
            if (v1 or (kind == "cgroup2" and not controllers)) and Path(name).is_relative_to(root):
                group = Path(name).relative_to(root)
                yield from (Path(folder, above) for above in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """None at all for `max`, which means no limit."""
    words = [word for file in files for word in _read(file).split()]
    return [] if "max" in words else [*map(int, words)]


def _read(file: Path) -> str:
    """A group has the files of only those controllers that are turned on in it."""
    with contextlib.suppress(OSError):
        return file.read_text(errors="surrogateescape")
    return ""
