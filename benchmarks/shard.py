"""One shard of walker transitions behind Ray: how fast it takes and serves them, and the memory that each needs.

Usage: python benchmarks/shard.py [TRANSITIONS ...]
"""

import sys
import time
from functools import partial

import numpy as np
import psutil
from results import spread

from habitus.core.specs import EXPERIENCE
from habitus.core.trajectories import HEADER, Trajectories
from habitus.learners.engine.batches import Request
from habitus.learners.engine.prefetcher import Prefetcher, Shards
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.runtime.hosts import Host, Resources
from habitus.orchestration.runtime.ray_connection import connect
from habitus.replay.shard import ReplayShard
from habitus.replay.views import Transitions

ENVS, UNROLL, BLOCK, BATCH = 8, 32, 64, 256


def delivery(table):
    """What an actor sends for one grant."""
    rng = np.random.default_rng(0)

    def columns(specs, rows):
        return {name: rng.random((rows, *column.shape), np.float32) for name, column in specs.items()}

    header = {name: np.full(ENVS, UNROLL * (name == "length"), dtype) for name, dtype in HEADER.items()}
    return Trajectories(columns(table.columns, ENVS * UNROLL), columns(table.final_columns, ENVS), header).encode()


def serving_rate(shards):
    """As a learner gets them: 3-step transitions, a block ahead, shuffled into batches."""
    prefetcher, requests = Prefetcher(1, seed=0), [Request(EXPERIENCE, Transitions(3, 0.99), BATCH)]
    began, blocks = time.perf_counter(), 0
    while time.perf_counter() - began < 1:
        prefetcher.take(shards, requests, BLOCK, ahead=True)
        blocks += 1
    return blocks * BLOCK * BATCH / (time.perf_counter() - began)


def measure(runtime, capacity):
    config = {"phases": {"tasks": "dmc/walker-walk", "steps": 10**9}, "replay": {"capacity": capacity}}
    (table,) = make_plan(read_config(config)).tables
    shard, payload = runtime.start(Resources()), {EXPERIENCE: delivery(table)}
    shard.call(Host.build, partial(ReplayShard, [table], 0, 1, 0, 0)).result()
    shard.call(ReplayShard.write, payload).result()
    process = psutil.Process(shard.call(Host.identify).result().pid)
    empty, began = process.memory_info().rss, time.perf_counter()
    count = capacity * 11 // 10 // (ENVS * UNROLL)  # Enough to wrap around.
    for _ in range(count):
        sizes = shard.call(ReplayShard.write, payload).result()
    taken = count * ENVS * UNROLL / (time.perf_counter() - began)
    each = (process.memory_info().rss - empty) / capacity
    served = [serving_rate(Shards([shard], [sizes])) / 1e6 for _ in range(5)]
    print(f"{capacity:,} | {taken / 1e6:.2f} | {spread(served, 2)} | {each:.0f} | {each / table.row_bytes:.2f}")
    runtime.kill(shard)


if __name__ == "__main__":
    print("transitions | millions taken a second | millions served | resident bytes each | against the raw bytes")
    with connect(None, []) as runtime:
        for capacity in sys.argv[1:] or (1e6, 1e7):
            measure(runtime, int(float(capacity)))
