"""`habitus check-gpu`: SAC's updates in each way that a device allows, against the CPU's. It needs no Ray."""

import contextlib
import itertools
import math
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from habitus.compilation.execution import Execution, has_bfloat16
from habitus.core.actions import ActionSpec
from habitus.core.errors import InputError, RunError
from habitus.core.spaces import Arrays, Leaf, ObservationSpec
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.core.task_spec import TaskSpec
from habitus.learners.control.sac import SacConfig
from habitus.learners.engine import gpu
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.group import Group
from habitus.learners.engine.parts import Moment
from habitus.learners.engine.reports import PendingReport
from habitus.learners.engine.transfers import upload

BLOCK, _COMPARED = 64, 8
_TOLERANCES = {"float32": 0.02, "bfloat16": 0.3}
"""Of the distance between two changes of the weights, as a share of the CPU's."""
_JOIN_SECONDS = 120.0
_WALKER = TaskSpec.model_validate(
    {
        "name": "walker",
        "observation": ObservationSpec(leaves=(Leaf(shape=(24,)),)),
        "action": ActionSpec(shape=(6,), low=(-1,) * 6, high=(1,) * 6),
    }
)
_RUN = RunSpec(seed=0, tasks=(_WALKER,), phases=(PhaseSpec(index=0, start=0, stop=1, weights={0: 1}),))


@dataclass(frozen=True)
class Outcome:
    way: str
    rate: float = math.nan
    """Updates a second."""
    distance: float = math.nan
    fault: str = ""


class Trial:
    """One learner, on made-up batches of the shapes of DeepMind Control's walker."""

    def __init__(self, group: Group, execution: Execution, width: int) -> None:
        # With the usual epsilon, Adam's first step is a whole one even for a gradient that is nothing but rounding.
        settings = {"kind": "sac", "hidden": [width] * 2, "batch_size": width, "optimiser": {"epsilon": 1e-4}}
        self.agent = Agent(_RUN, {"control": SacConfig.model_validate(settings)}, group, execution)
        rng, rows = np.random.default_rng(0), slice(*(width * (group.rank + end) // group.size for end in (0, 1)))
        shapes = {
            "observation/vector": [24],
            "next_observation/vector": [24],
            "action": [6],
            "reward": [],
            "discount": [],
        }
        columns: Arrays = {name: rng.random((BLOCK, width, *shape), np.float32) for name, shape in shapes.items()}
        columns["task"] = np.zeros((BLOCK, width), np.int32)
        self._arrays = {name: column[:, rows].copy() for name, column in columns.items()}

    def change(self) -> np.ndarray:
        """In all the weights, over a few updates."""
        before = self._weights()
        self._learn(_COMPARED).result()
        return self._weights() - before

    def rate(self, seconds: float) -> float:
        """Includes what a run pays for each block: the copy of its batches in, and of the weights out."""
        began, blocks, pending = time.perf_counter(), 1, self._learn(BLOCK)
        while time.perf_counter() - began < seconds:
            earlier, pending, blocks = pending, self._learn(BLOCK), blocks + 1
            earlier.result()
        if not math.isfinite(pending.result().metrics["control/critic_loss"]):
            raise RunError("the loss is not finite")
        return blocks * BLOCK / (time.perf_counter() - began)

    def _learn(self, updates: int) -> PendingReport:
        agent, moment = self.agent, Moment(_RUN.phases[0], 0.5, {})
        block = {"control": {"transitions": upload(self._arrays, agent.device)}}
        metrics = agent.learn(moment, {"control": agent.control.needs(moment)}, block, updates)
        for problem in agent.programs.problems:  # It has fallen back on another way than the one to be tried.
            raise RunError(problem)
        return PendingReport(agent, moment.phase, metrics, updates, snapshots=True)

    def _weights(self) -> np.ndarray:
        return np.concatenate([weight.numpy(force=True).ravel() for weight in self.agent.parameters()])


def ways(device: str, threads: int = 1) -> Iterator[tuple[str, Execution]]:
    precisions: list[Any] = ["float32", "bfloat16"][: 1 + has_bfloat16(torch.device(device))]
    for captured, compiled, precision in itertools.product({False, device == "cuda"}, (False, True), precisions):
        name = ", ".join([precision, "compiled" if compiled else "eager", *["captured"] * captured])
        yield (
            name,
            Execution(threads, precision=precision, compile=compiled, cuda_graphs=captured, wait_for_compiler=True),
        )


def working_gpus() -> list[str]:
    """Their names."""
    if not (count := torch.cuda.device_count()):
        cause = "" if torch.backends.cuda.is_built() else ", as it was built without CUDA"
        raise InputError(f"torch sees no GPU{cause}. Install a torch that is built for this GPU and its driver.")
    for index in range(count):
        gpu.try_gpu(index)
    return [torch.cuda.get_device_name(index) for index in range(count)]


def check(device: str, pair: bool, width: int = 256, seconds: float = 2.0) -> Iterator[Outcome]:
    """The CPU first. With `pair`, two learners last."""
    cpu = Trial(Group(), Execution(), width)
    expected = cpu.change()
    yield Outcome("the CPU: float32, eager", cpu.rate(seconds), 0.0)

    def judged(way: str, precision: str, change: np.ndarray, rate: float) -> Outcome:
        distance = float(np.linalg.norm(change - expected) / np.linalg.norm(expected))
        return Outcome(way, rate, distance, "" if distance < _TOLERANCES[precision] else "it is not the CPU's update")

    for way, execution in ways(device):
        try:
            yield judged(way, execution.precision, *_alone(device, execution, width, seconds))
        except Exception as error:
            yield Outcome(way, fault=_cause(error))
    way = f"float32, eager, two learners over {'NCCL' if device == 'cuda' else 'Gloo'}"
    try:
        yield from [judged(way, "float32", *_as_a_pair(device, width))] if pair else ()
    except Exception as error:
        yield Outcome(way, fault=_cause(error))


def _alone(device: str, execution: Execution, width: int, seconds: float) -> tuple[np.ndarray, float]:
    """A GPU draws other noise than a CPU, so the trial that is compared is given the CPU's, and another is timed."""
    compared, timed = (Trial(Group(device=device), replace(execution, host_noise=on), width) for on in (True, False))
    with contextlib.closing(compared.agent.programs), contextlib.closing(timed.agent.programs):
        change, _ = compared.change(), timed.change()
        return change, timed.rate(seconds)


def _as_a_pair(device: str, width: int) -> tuple[np.ndarray, float]:
    host = Group()  # It keeps the meeting point open.
    meeting_point = host.listen("127.0.0.1")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        first, _ = pool.map(_member, range(2), *([its] * 2 for its in (device, width, meeting_point)))
    return first


def _member(rank: int, device: str, width: int, meeting_point: tuple[str, int]) -> tuple[np.ndarray, float]:
    torch.set_num_threads(1)
    if device == "cuda":
        torch.cuda.set_device(rank)
    group = Group(rank, 2, device)
    group.join("127.0.0.1", meeting_point, _JOIN_SECONDS)
    trial = Trial(group, Execution(host_noise=True), width)
    return trial.change(), trial.rate(0)  # By the clock, the two could make unequal numbers of updates.


def _cause(error: Exception) -> str:
    return (str(error) or type(error).__name__).strip().partition("\n")[0]
