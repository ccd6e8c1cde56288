"""Which device a run takes, and how a queue deals GPUs out. The GPUs are pretended."""

import os
from collections import Counter
from types import SimpleNamespace

import gymnasium
import pytest
import torch
import toys
from runs import events, small, summary, toy, train

import habitus
from habitus import InputError, RunError
from habitus.learners.engine import gpu, group
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.coordinator import machine
from habitus.orchestration.runtime.hosts import LocalRuntime
from habitus.orchestration.sweeps import placement
from habitus.orchestration.sweeps.placement import ClusterRoom, MachineRoom

GB = 10**9
NO_REAL_GPU = pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU works")


def config(device, **learners):
    return small((toy("Aim"), 50), control="own_kinds:Puppet", learners={"device": device, **learners})


def plan(device, **learners):
    return make_plan(read_config(config(device, **learners)))


def dealt(room, plans):
    shares = []
    for own in plans:
        shares.append(room.deal(own, shares))
    return shares


@pytest.fixture
def gpus(monkeypatch):
    """Sets what a survey finds, on a machine of 64 CPUs."""

    def install(*found, visible=None):
        monkeypatch.setattr("torch.cuda.device_count", lambda: len(found))
        monkeypatch.setattr(gpu, "survey", lambda: list(found))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
        if visible is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    monkeypatch.setattr(placement, "usable_cpus", lambda: 64)
    monkeypatch.setattr(placement, "free_memory", lambda: 1000 * GB)
    machine._check_working.cache_clear()
    yield install
    machine._check_working.cache_clear()


@NO_REAL_GPU
def test_auto_trains_on_the_cpu_where_torch_counts_a_gpu_that_it_cannot_use(out, gpus):
    gpus(80 * GB)
    train(config("auto"), out)
    assert summary(out)["finished"]
    assert events(out, "started")[0]["device"] == "cpu"
    assert "on the CPU, because torch cannot use the GPU (" in events(out, "note")[0]["message"]


@NO_REAL_GPU
def test_cuda_that_cannot_work_is_refused_with_its_cause_by_a_trial_in_another_process(out, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr(gpu, "try_gpu", lambda *_: pytest.fail("CUDA was started in this process"))
    with pytest.raises(InputError, match=r"is cuda, but torch cannot use the GPU \(.+\)\. .*learners.device=cpu"):
        train(config("cuda"), out)
    assert not out.exists()


@NO_REAL_GPU
def test_a_learner_tries_its_gpu_before_all_else():
    with pytest.raises(RunError, match=r"torch cannot use the GPU .*learners.device=cpu"):
        group.Group(device="cuda")


@pytest.mark.parametrize(("count", "device"), [(0, "cpu"), (1, "cuda")])
def test_auto_takes_a_gpu_that_works_and_says_nothing_where_there_is_none(gpus, monkeypatch, count, device):
    gpus(*[80 * GB] * count)
    monkeypatch.setattr(gpu, "try_gpu", lambda: None)
    silent = SimpleNamespace(record=lambda *said: pytest.fail(str(said)))
    assert machine.on_device(plan("auto"), LocalRuntime(), silent).config.learners.device == device


def test_runs_are_dealt_evenly_over_the_gpus(gpus):
    gpus(*[80 * GB] * 8)
    room = MachineRoom([plan("auto")])
    assert room.jobs() == 64
    assert Counter(share.visible for share in dealt(room, [plan("auto")] * 64)) == dict.fromkeys("01234567", 8)


def test_only_the_visible_gpus_that_work_are_dealt_and_only_as_far_as_their_memory_goes(gpus):
    gpus(4 * GB, "torch cannot use the GPU (too old).", 2 * GB, GB // 10, visible="5, 2,GPU-7a,0")
    room = MachineRoom([plan("auto")])
    shares = dealt(room, [plan("cpu"), *[plan("auto")] * 5])
    assert [share.visible for share in shares] == [None, "5", "GPU-7a", "5", None, None]
    assert (room.jobs(), [*room.faults]) == (64, ["2", "0"])
    assert "less than the 1.5 GB" in room.faults["0"]
    assert room.deal(plan("auto"), shares[:2] + shares[3:]).visible == "GPU-7a"


def test_runs_that_need_a_gpu_wait_for_its_memory_unless_more_jobs_are_asked_for(gpus):
    gpus(4 * GB)
    room = MachineRoom([plan("cuda")])
    assert room.jobs() == 2
    assert [share.visible for share in dealt(room, [plan("cuda")] * 3)] == ["0"] * 3


def test_a_queued_run_sees_only_the_gpu_that_it_was_dealt(out, gpus, tmp_path):
    gpus(2 * GB, 2 * GB, visible="98,99")

    def spy():
        (tmp_path / f"saw-{os.environ['CUDA_VISIBLE_DEVICES']}").touch()
        return toys.Aim()

    gymnasium.register("Dealt-v0", spy, max_episode_steps=5)
    habitus.compare({**config("auto"), "phases": [{"tasks": "gym/Dealt-v0", "steps": 50}]}, seeds=2, out=out)
    assert {path.name for path in tmp_path.glob("saw-*")} == {"saw-98,99", "saw-98", "saw-99"}


@pytest.mark.parametrize(("device", "jobs", "on_gpus"), [("auto", 100, 1), ("cuda", 1, 1), ("cpu", 100, 0)])
def test_one_gpu_of_a_cluster_holds_back_only_the_runs_that_need_it(gpus, device, jobs, on_gpus):
    room = ClusterRoom([plan(device)], lambda: (200, 1))
    assert room.jobs() == jobs
    assert sum(share.gpus for share in dealt(room, [plan(device)] * jobs)) == on_gpus


def test_a_run_that_was_dealt_no_gpu_takes_none_and_says_why(gpus):
    gpus(80 * GB)
    said, token = [], machine.GPUS_WITHHELD.set(True)
    chosen = machine.on_device(plan("auto"), LocalRuntime(), SimpleNamespace(record=lambda _, text: said.append(text)))
    machine.GPUS_WITHHELD.reset(token)
    assert chosen.config.learners.device == "cpu"
    assert "no GPU to deal to this run" in said[0]


def test_nccl_is_given_the_interface_of_the_nodes_address_unless_the_user_has_chosen(monkeypatch):
    monkeypatch.setattr(group.os, "environ", {"GLOO_SOCKET_IFNAME": "ib0"})
    monkeypatch.setattr(group.distributed, "init_process_group", lambda *_, **__: None)
    first = group.Group(0, 2)
    first.join("127.0.0.1", first.listen("127.0.0.1"), 1)
    assert (os.environ["GLOO_SOCKET_IFNAME"], os.environ["NCCL_SOCKET_IFNAME"]) == ("ib0", "=lo")
