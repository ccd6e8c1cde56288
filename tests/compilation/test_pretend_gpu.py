"""Every kind on a pretend GPU: no tensor is left on the CPU, and a block of updates does not wait for the device."""

import pytest
import torch
from every_kind import CASES, NEVER_RECORDED, OTHERS, TINY, config_of
from pretend_gpu import pretend_gpu
from runs import EXAMPLES, command, events, small, toy, train

from habitus import _check_gpu
from habitus.learners.engine.optimiser import Optimiser

ON_GPU = "learners={device: cuda, compile: false, cuda_graphs: false}"
MAY_WAIT = {"auto_reset", "prognosticator", "maml", "adaptation"}
"""The first, to judge a race. The others update once a round, and search or branch on values."""


def test_the_pretend_gpu_has_cudas_rules():
    with pretend_gpu():
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        assert (there * torch.tensor(2.0)).is_cuda
        assert not there.cpu().is_cuda
        assert torch.nn.Linear(3, 1).to("cuda")(there).device.type == "cuda"
        for mistake in (
            lambda: there + here,
            lambda: torch.nn.Linear(3, 1)(there),
            lambda: here[there.long()],
            lambda: torch.zeros(()).add_(there.sum()),
            lambda: torch.randn(3, device="cuda", generator=torch.Generator()),
            there.numpy,
        ):
            with pytest.raises((RuntimeError, TypeError), match=r"device|numpy"):
                mistake()


@pytest.mark.parametrize("fault", [lambda loss: loss.item(), lambda loss: loss + torch.zeros(1)], ids=["wait", "mix"])
def test_it_finds_a_fault_that_is_planted_in_an_update(out, monkeypatch, fault):
    minimise = Optimiser.minimise
    monkeypatch.setattr(Optimiser, "minimise", lambda self, loss, *rest: (fault(loss), minimise(self, loss, *rest))[1])
    with pytest.raises((AssertionError, RuntimeError), match=r"waited in|one device"):
        assert_stays_on_the_device(small((toy("Aim"), 20), control=TINY), out)


@pytest.mark.slow
@pytest.mark.parametrize("case", [*CASES, *OTHERS])
def test_every_kind_stays_on_the_device(out, monkeypatch, case):
    assert OTHERS.keys() >= NEVER_RECORDED
    monkeypatch.syspath_prepend(EXAMPLES)
    assert_stays_on_the_device(config_of(case), out)


def assert_stays_on_the_device(config, out):
    brief = "control.updates_per_step=0.1" if config["control"].get("kind", "sac") in ("sac", "ddpg") else "seed=0"
    with pretend_gpu() as gpu:
        train(config, out, ON_GPU, brief, "evaluation={every: null, episodes: 1}")
    assert events(out, "started")[0]["device"] == "cuda"
    assert gpu.operations > 100
    assert not (unexpected := {place for place in gpu.waits if place.partition(".")[0] not in MAY_WAIT}), (
        f"it waited in {unexpected}"
    )


def test_the_check_of_a_machine_needs_a_gpu():
    ended = command("check-gpu", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (ended.returncode, "torch sees no GPU" in ended.stderr) == (2, True)


@pytest.mark.slow
def test_the_check_passes_the_ways_of_a_cpu_and_a_pair_of_learners():
    outcomes = [*_check_gpu.check("cpu", pair=True, width=32, seconds=0)]
    assert {"float32, compiled", "float32, eager, two learners over Gloo"} < {outcome.way for outcome in outcomes}
    assert [outcome for outcome in outcomes if outcome.fault or not outcome.rate > 0] == []


def test_the_check_fails_a_way_that_fell_back_on_another(monkeypatch, tmp_path):
    monkeypatch.setattr(_check_gpu, "BLOCK", 8)
    monkeypatch.setenv("CC", "/no/compiler")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    faults = {outcome.way: outcome.fault for outcome in _check_gpu.check("cpu", pair=False, width=8, seconds=0)}
    assert not faults["float32, eager"]
    assert "compiling failed" in faults["float32, compiled"]


@pytest.mark.parametrize("wrong", [False, True])
def test_the_check_tells_a_device_that_computes_wrongly(monkeypatch, wrong):
    monkeypatch.setattr(_check_gpu, "BLOCK", 8)
    monkeypatch.setattr(_check_gpu, "ways", lambda device, ways=_check_gpu.ways: [next(ways(device))])
    monkeypatch.setattr(
        _check_gpu,
        "upload",
        lambda arrays, device, up=_check_gpu.upload: {
            name: 1.2 * column if wrong and name == "action" and column.is_cuda else column
            for name, column in up(arrays, device).items()
        },
    )
    with pretend_gpu():
        _, outcome = _check_gpu.check("cuda", pair=False, width=8, seconds=0)
    assert outcome.fault == "it is not the CPU's update" * wrong
