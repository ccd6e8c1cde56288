"""Updates a second of the learner alone, on made-up batches of walker's shapes. It needs neither Ray nor a simulator.

Each way of running is timed in turn, several times. On a machine with a GPU, it uses the GPU. The arithmetic limit is
the best rate of a lone float32 product, by torch or by compiled C, in the same rounds.

Usage: python benchmarks/learner.py [WIDTH [THREADS]]
"""

import sys
import time
import timeit
from statistics import median

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from habitus.compilation.c.program import CProgram
from habitus.compilation.execution import Execution, has_bfloat16
from habitus.compilation.recorder import record
from habitus.core.actions import ActionSpec
from habitus.core.spaces import Leaf, ObservationSpec
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.core.task_spec import TaskSpec
from habitus.learners.control.sac import SacConfig
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.group import Group
from habitus.learners.engine.parts import Moment
from habitus.learners.engine.reports import PendingReport
from habitus.learners.engine.transfers import upload

BLOCK, ROUNDS = 64, 5
TASK = TaskSpec(
    name="walker",
    observation=ObservationSpec(leaves=[Leaf(shape=[24])]),
    action=ActionSpec(shape=[6], low=[-1] * 6, high=[1] * 6),
)
RUN = RunSpec(seed=0, tasks=[TASK], phases=[PhaseSpec(index=0, start=0, stop=1, weights={0: 1})])
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def ways(threads):
    for captured in (False, True) if DEVICE == "cuda" else (False,):
        for compiled in (False, True):
            for precision in ("float32", "bfloat16")[: 1 + has_bfloat16(torch.device(DEVICE))]:
                name = ", ".join([precision, "compiled" if compiled else "eager", *["captured"] * captured])
                yield (
                    name,
                    Execution(
                        threads, precision=precision, compile=compiled, cuda_graphs=captured, wait_for_compiler=True
                    ),
                )


def made_up(batch):
    rng = np.random.default_rng(0)
    widths = {"observation/vector": [24], "next_observation/vector": [24], "action": [6], "reward": [], "discount": []}
    columns = {name: rng.random((BLOCK, batch, *width), np.float32) for name, width in widths.items()}
    return columns | {"task": np.zeros((BLOCK, batch), np.int32)}


def rate(agent, arrays, seconds):
    """Includes what a run pays for each block: the copy of its batches in, and of the weights out."""
    moment, pending = Moment(RUN.phases[0], 0.5, {}), None
    began, blocks = time.perf_counter(), 0
    while not blocks or time.perf_counter() - began < seconds:
        needs = {"control": agent.control.needs(moment)}
        metrics = agent.learn(moment, needs, {"control": {"transitions": upload(arrays, agent.device)}}, BLOCK)
        earlier, pending = pending, PendingReport(agent, moment.phase, metrics, BLOCK, snapshots=True)
        if earlier:
            earlier.result()
        blocks += 1
    assert np.isfinite(pending.result().metrics["control/critic_loss"])
    return blocks * BLOCK / (time.perf_counter() - began)


def operations(agent, arrays):
    """The floating-point operations in the products of one eager update."""
    with FlopCounterMode(display=False) as counter:
        rate(agent, arrays, 0)
    return counter.get_total_flops() / BLOCK


def limit(threads):
    """Floating-point operations a second."""
    side = 4096 if DEVICE == "cuda" else 384
    factors, seconds = [torch.rand(side, side, device=DEVICE) for _ in range(2)], []
    products = [lambda: torch.mm(*factors)[0, 0].item()]
    if DEVICE == "cpu":
        products.append(CProgram(record(lambda: torch.mm(*factors), factors), factors, threads).run)
    for product in products:
        seconds += timeit.repeat(product, number=10, repeat=10)
    return 10 * 2 * side**3 / min(seconds)


def main(width="256", threads="1"):
    torch.set_num_threads(int(threads))
    width = int(width)
    kinds, arrays = {"control": SacConfig(kind="sac", hidden=[width] * 2, batch_size=width)}, made_up(width)
    agents = {name: Agent(RUN, kinds, Group(device=DEVICE), execution) for name, execution in ways(int(threads))}
    for agent in agents.values():
        rate(agent, arrays, 0)
        assert not (problems := agent.programs.take_problems()), problems
    rounds, limits, work = [], [], operations(next(iter(agents.values())), arrays)
    for _ in range(ROUNDS):
        rounds.append({name: rate(agent, arrays, 1) for name, agent in agents.items()})
        limits.append(limit(int(threads)))
    print(f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else f'{threads} CPU threads'}, 2x{width}, batch {width}")
    print(f"way | updates a second | against the first, and its range | share of {max(limits) / 1e9:.0f} GFLOP/s")
    for name in agents:
        ratios = [rates[name] / next(iter(rates.values())) for rates in rounds]
        typical = median(rates[name] for rates in rounds)
        share = typical * work / max(limits)
        print(f"{name} | {typical:.0f} | {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) | {share:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
