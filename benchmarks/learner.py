"""Updates a second of the learner alone, on made-up batches of walker's shapes. It needs neither Ray nor a simulator.

Each way of running is timed in turn, several times. On a machine with a GPU, it uses the GPU. The arithmetic limit is
the best rate of a lone float32 product, by torch or by compiled C, in the same rounds.

Usage: python benchmarks/learner.py [WIDTH [THREADS]]
"""

import sys
import timeit
from statistics import median

import torch
from torch.utils.flop_counter import FlopCounterMode

from habitus._check_gpu import BLOCK, Trial, ways
from habitus.compilation.c.program import CProgram
from habitus.compilation.recorder import record
from habitus.learners.engine.group import Group

ROUNDS = 5
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def operations(trial):
    """The floating-point operations in the products of one eager update."""
    with FlopCounterMode(display=False) as counter:
        trial.rate(0)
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
    trials = {name: Trial(Group(device=DEVICE), execution, width) for name, execution in ways(DEVICE, int(threads))}
    for trial in trials.values():
        trial.rate(0)
    rounds, limits, work = [], [], operations(next(iter(trials.values())))
    for _ in range(ROUNDS):
        rounds.append({name: trial.rate(1) for name, trial in trials.items()})
        limits.append(limit(int(threads)))
    print(f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else f'{threads} CPU threads'}, 2x{width}, batch {width}")
    print(f"way | updates a second | against the first, and its range | share of {max(limits) / 1e9:.0f} GFLOP/s")
    for name in trials:
        ratios = [rates[name] / next(iter(rates.values())) for rates in rounds]
        typical = median(rates[name] for rates in rounds)
        share = typical * work / max(limits)
        print(f"{name} | {typical:.0f} | {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) | {share:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
