"""Every faster way to make an update makes the update that is written. These need only torch."""

import contextlib
import time

import pytest
import torch
from agents import DEVICES, KINDS, NEEDS_GPU, block_for, learn, new_agent, tensors
from made_up import run_spec
from torch.utils._python_dispatch import TorchDispatchMode

from habitus.compilation.cache import cache_folder
from habitus.compilation.execution import Execution
from habitus.compilation.inductor import Compilation
from habitus.compilation.programs import Programs
from habitus.learners.engine.group import Group
from habitus.learners.engine.reports import PendingReport
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import deserialise

CONTROL = {"control": KINDS["control"]}


def assert_learns_as_written(agent, kinds=KINDS):
    written = new_agent(Group(device=agent.device.type), kinds=kinds)
    for seed, discount in enumerate([1, 1e35, 1]):  # The control skips the second block.
        ours, theirs = learn(agent, seed, discount=discount), learn(written, seed, discount=discount)
        assert (skipped := agent.take_skipped()) == written.take_skipped()
        assert bool(skipped["control"]) == (seed == 1)
    assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)
    torch.testing.assert_close(tensors(agent), tensors(written), rtol=1e-3, atol=1e-5)


class Spy(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations.add(operation)
        return operation(*args, **kwargs or {})


def operations_of_a_block(agent):
    arguments = block_for(agent, seed=0, updates=4)
    with Spy() as spy:
        agent.learn(*arguments, 4)
    return spy.operations


@pytest.mark.slow
@NEEDS_GPU
def test_a_gpus_updates_go_on_while_they_compile_and_the_cached_code_makes_the_same_updates(monkeypatch):
    device = "cuda"
    early, known = new_agent(Group(device=device), compile=True), set(cache_folder().glob("*.pt2"))
    assert torch.ops.aten._fused_adam_.default in operations_of_a_block(early)
    while torch.ops.aten._fused_adam_.default in operations_of_a_block(early):
        assert not early.programs.problems
        time.sleep(3)
    early.programs.close()
    assert len(set(cache_folder().glob("*.pt2")) - known) == len(KINDS)

    monkeypatch.setenv("CXX", "/no/compiler")
    cached = new_agent(Group(device=device), compile=True, cuda_graphs=True)
    assert_learns_as_written(cached)
    assert not cached.programs.problems
    assert torch.ops.aten._fused_adam_.default not in operations_of_a_block(cached)


def test_compiled_updates_are_those_that_are_written_and_a_later_run_needs_no_compiler(monkeypatch):
    for _ in range(2):
        agent = new_agent(Group(), compile=True)
        assert_learns_as_written(agent)
        assert not agent.programs.problems
        assert torch.ops.aten._fused_adam_.default not in operations_of_a_block(agent)
        monkeypatch.setenv("CC", "/no/compiler")


@pytest.mark.slow
def test_the_compiler_for_gpus_makes_the_written_update_on_a_cpu_too(monkeypatch):
    def through_inductor(recording, arguments, threads):
        with contextlib.closing(Compilation(recording.source, recording.inputs(arguments))) as compilation:
            return compilation.result()

    monkeypatch.setattr("habitus.compilation.programs.CProgram", through_inductor)
    agent = new_agent(Group(), kinds=CONTROL, compile=True)
    assert_learns_as_written(agent, CONTROL)
    assert not agent.programs.problems


@pytest.mark.parametrize("compiler", ["/no/compiler", "false"])
def test_without_a_compiler_updates_run_eagerly_and_say_so(monkeypatch, tmp_path, compiler):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    agent = new_agent(Group(), kinds=CONTROL, compile=True)
    assert_learns_as_written(agent, CONTROL)
    (problem,) = agent.programs.take_problems()
    assert "updates run uncompiled" in problem
    assert "compiler" in problem


@pytest.mark.parametrize(
    "read", [lambda x: x * x.sum().item(), lambda x: x[x > 0], lambda x: x * x.tolist()[0], torch.rand_like]
)
def test_an_update_that_would_not_repeat_is_run_eagerly_once_a_call(read):
    programs, count, given = Programs(Execution(compile=True)), torch.zeros(()), torch.ones(3)
    for _ in range(2):
        programs.for_mode(None)(None, lambda: {"count": count.add_(1), "read": read(given)}, [given])
    assert count == 2
    assert "runs eagerly" in programs.take_problems()[0]


@NEEDS_GPU
def test_captured_updates_are_those_that_are_written():
    agent = new_agent(Group(device="cuda"), cuda_graphs=True)
    assert_learns_as_written(agent)
    assert not agent.programs.problems


def test_no_operation_in_a_block_hands_a_value_to_the_host():
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    agent = new_agent(Group())
    assert not [operation for operation in operations_of_a_block(agent) if waiting & set(operation.tags)]


@NEEDS_GPU
@pytest.mark.parametrize("captured", [False, True])
def test_the_host_does_not_wait_for_the_gpu_in_a_block_or_for_the_copy_of_its_weights(captured):
    agent = new_agent(Group(device="cuda"), cuda_graphs=captured)
    learn(agent, seed=0)
    arguments = block_for(agent, seed=1, updates=10)
    torch.cuda.set_sync_debug_mode("error")
    try:
        pending = PendingReport(agent, arguments[0].phase, agent.learn(*arguments, 10), 10, snapshots=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert pending.result().metrics["control/critic_loss"] > 0


@pytest.mark.parametrize("device", DEVICES)
def test_a_report_holds_the_weights_of_its_own_moment_on_the_cpu(device):
    agent = new_agent(Group(device=device))
    learn(agent, seed=0)
    then, pending = tensors(agent.control.policy), PendingReport(agent, run_spec().phases[0], {}, 10, snapshots=True)
    learn(agent, seed=1)
    policy = deserialise(pending.result().broadcast.policies["control"], ActingPolicy)
    torch.testing.assert_close(policy.state_dict(), then, rtol=0, atol=0)
    assert not torch.equal(then["head.weight"], tensors(agent.control.policy)["head.weight"])


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_rounds_only_hidden_layers(device):
    half, full = (new_agent(Group(device=device), precision=precision) for precision in ("bfloat16", "float32"))
    ours, theirs = (learn(agent, seed=0, updates=1)["control/critic_loss"] for agent in (half, full))
    assert ours != theirs
    assert ours == pytest.approx(theirs, rel=0.03)
    assert {value.dtype for value in tensors(half).values()} == {torch.float32, torch.float64, torch.bool}


def test_compiled_bfloat16_is_as_near_to_float32_as_eager_bfloat16_is():
    kinds = {"control": KINDS["control"].model_copy(update={"hidden": (64, 64)})}
    ways = {}, {"precision": "bfloat16"}, {"precision": "bfloat16", "compile": True}
    full, eager, compiled = (new_agent(Group(), kinds=kinds, **way) for way in ways)
    for agent in (full, eager, compiled):
        learn(agent, seed=0, updates=1)
    exact, *rounded = (
        torch.cat([mean.flatten() for mean in a.control.critic_optimiser.means.buffers()])
        for a in (full, eager, compiled)
    )
    theirs, ours = ((gradient - exact).norm() / exact.norm() for gradient in rounded)
    assert 0 < ours < 1.5 * theirs < 0.2
