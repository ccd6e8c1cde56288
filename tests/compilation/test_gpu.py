"""The tiny runs of `every_kind` on a real GPU, which are read back on the CPU."""

from functools import partial

import pytest
import torch
from agents import NEEDS_GPU, last_agent, tensors
from every_kind import CASES, OTHERS, config_of
from runs import EXAMPLES, events, train

from habitus.compilation.execution import Execution

pytestmark = [NEEDS_GPU, pytest.mark.slow]
EAGER = "device: cuda, cuda_graphs: false, compile: false"
WAYS = {
    "eager": (EAGER, "device: cpu"),
    "captured": ("device: cuda, cuda_graphs: true, compile: false", EAGER),
    "compiled": ("device: cuda, cuda_graphs: true, compile: true", EAGER),
}
"""Each way, and the one that it is held against."""


@pytest.mark.parametrize("case", [*CASES, *OTHERS])
@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_a_gpu_makes_the_run_that_the_cpu_does(tmp_path, monkeypatch, way, case):
    monkeypatch.syspath_prepend(EXAMPLES)
    comparable = partial(Execution, host_noise=True, wait_for_compiler=True)
    monkeypatch.setattr("habitus.orchestration.config.execution.Execution", comparable)
    # With more, they magnify a change in the last bit a million times.
    monkeypatch.setattr("habitus.learners.control.adaptation._CONJUGATE_STEPS", 2)
    config = config_of(case)
    # With the usual epsilon, Adam's first step is a whole one even for a gradient that is nothing but rounding.
    steady = [] if case == "maml" else ["control.optimiser.epsilon=1e-4"]
    ours, theirs = (
        train(
            config, tmp_path / str(index), f"learners={{{settings}, prefetch: false, precision: float32}}", *steady
        ).path
        for index, settings in enumerate(WAYS[way])
    )
    assert events(ours, "started")[0]["device"] == "cuda"
    assert not [event["message"] for event in events(ours, "updates_slowed")]
    torch.testing.assert_close(tensors(last_agent(ours)), tensors(last_agent(theirs)), rtol=1e-3, atol=1e-5)
