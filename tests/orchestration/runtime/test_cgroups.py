"""Limits of containers and schedulers, read from made-up trees of control groups."""

import math
from types import SimpleNamespace

import pytest
from runs import small, toy, train

from habitus import InputError
from habitus.orchestration.runtime import cgroups
from habitus.orchestration.runtime.capacity import free_memory, usable_cpus, usable_memory

GB = 10**9
NO_V1_LIMIT = 9223372036854771712


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A machine of 64 CPUs and 500 GB. `mounts` are (root, folder, kind, options)."""

    def install(groups, mounts, files):
        lines = [f"3 2 0:9 {root} {tmp_path / at} rw shared:1 - {kind} none {how}" for root, at, kind, how in mounts]
        for name, text in {"cgroup": "\n".join(groups), "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=500 * GB, available=400 * GB))
    return install


V2 = [("/", "v2", "cgroup2", "rw")]
CASES = {
    "a container, v2": (
        ["0::/"],
        V2,
        {
            "v2/cpu.max": "250000 100000",
            "v2/memory.max": 8 * GB,
            "v2/memory.current": 7 * GB,
            "v2/memory.stat": f"anon {2 * GB}\nactive_file {GB}\ninactive_file {4 * GB}",
        },
        (2, 8 * GB, 6 * GB),
    ),
    "a container, v1, which mounts only its own group": (
        ["4:memory:/docker/a", "3:cpuset:/docker/a", "2:cpu,cpuacct:/docker/a"],
        [("/docker/a", "cpu", "cgroup", "rw,cpu,cpuacct"), ("/docker/a", "memory", "cgroup", "rw,memory")],
        {
            "cpu/cpu.cfs_quota_us": 50_000,
            "cpu/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 4 * GB,
            "memory/memory.usage_in_bytes": 3 * GB,
            "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {2 * GB}",
        },
        (1, 4 * GB, 3 * GB),
    ),
    "Slurm, v2, with the limits on the job and not its step": (
        ["0::/slurm/job/step"],
        V2,
        {
            "v2/slurm/job/step/cpu.max": "max 100000",
            "v2/slurm/job/step/memory.max": "max",
            "v2/slurm/job/cpu.max": "400000 100000",
            "v2/slurm/job/memory.max": 16 * GB,
            "v2/slurm/job/memory.current": GB,
            "v2/slurm/memory.max": 100 * GB,
            "v2/slurm/memory.current": 90 * GB,
            "v2/slurm/other/memory.max": GB,
        },
        (4, 16 * GB, 10 * GB),
    ),
    "Slurm, v1 beside an empty v2": (
        ["4:memory:/slurm/job/step", "2:cpu:/", "0::/"],
        [*V2, ("/", "cpu", "cgroup", "rw,cpu"), ("/", "memory", "cgroup", "rw,memory")],
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100_000,
            "memory/slurm/job/step/memory.limit_in_bytes": NO_V1_LIMIT,
            "memory/slurm/job/memory.limit_in_bytes": 16 * GB,
        },
        (64, 16 * GB, 16 * GB),
    ),
    "no limits": (["0::/user"], V2, {"v2/user/memory.max": "max"}, (64, 500 * GB, 400 * GB)),
}


@pytest.mark.parametrize(("groups", "mounts", "files", "expected"), CASES.values(), ids=CASES)
def test_the_tightest_limit_above_the_process_holds(host, groups, mounts, files, expected):
    host(groups, mounts, files)
    assert (usable_cpus(), usable_memory(), free_memory()) == expected


def test_a_system_without_control_groups_has_no_limit(host):
    assert cgroups.cpu_limit() == cgroups.memory_limit() == cgroups.memory_left() == math.inf


def test_a_replay_that_fits_the_host_but_not_the_container_is_refused(host, out):
    host(["0::/"], V2, {"v2/memory.max": GB})
    with pytest.raises(InputError, match=r"this machine has 1\.0 GB"):
        train(small((toy("Pixels"), 10**6), control="own_kinds:Puppet"), out)
