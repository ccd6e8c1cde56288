"""The coordinator with a thousand actors, whose one environment each takes 10 ms a step. Run nothing else meanwhile.

The coordinator, the learner and the shards are the real ones. The actors speak the real protocol over Ray, but many
share a process, and each sleeps for its steps and delivers zeros.

Usage: python benchmarks/thousand_actors.py OUT [ACTORS [KEY=VALUE ...]]
"""

import asyncio
import contextlib
import itertools
import math
import os
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from unittest import mock

import numpy as np

import habitus
from habitus.actors.actor import Delivery
from habitus.actors.recording import Harvest, History
from habitus.core.messages import EpisodeResult
from habitus.orchestration.runtime.hosts import Identity
from habitus.replay.shard import ReplayShard

STEP_SECONDS, EPISODE, PROCESSES = 0.01, 1000, 2
SETTLING_SECONDS, MEASURED_SECONDS = 20, 60
CONFIG = {
    "phases": [{"tasks": "gym/Pendulum-v1", "steps": 10**9}],
    "control": {"kind": "sac", "hidden": [64, 64], "updates_per_step": 0.002, "warmup_steps": 10_000},
    "actors": {"envs": 1, "cpus": 0.001},
    "replay": {"capacity": 5_000_000},
    "evaluation": {"every": None, "episodes": 1},
    "checkpoint": {"every_seconds": 60},
}


class Sleepers:
    """Each takes its calls in turn, as a process does."""

    def __init__(self):
        self.turns, self.ages, self.version = defaultdict(asyncio.Lock), defaultdict(int), None

    async def dispatch(self, actor, method, *arguments):
        async with self.turns[actor]:
            if method == "collect":
                return await self.collect(actor, *arguments)
            return Identity(os.getpid(), "sleepers", "127.0.0.1") if method == "identify" else None

    async def collect(self, actor, order):
        began, harvest = time.monotonic(), Harvest(order)
        if self.version != order.version:  # Once for a process, as the object store does it once for a node.
            self.version = order.version
            await order.policy.ref
        left = steps = int(min(order.grant.stop - order.grant.start, order.seconds / STEP_SECONDS))
        table = order.feeds[0].table
        while left:
            length = min(left, EPISODE - self.ages[actor])
            left, self.ages[actor] = left - length, (self.ages[actor] + length) % EPISODE
            columns = {name: np.zeros((length, *its.shape), its.dtype) for name, its in table.step_columns.items()}
            final = {name: np.zeros(its.shape, its.dtype) for name, its in table.final_columns.items()}
            harvest.earn(0, length, 0.0)
            harvest.post(
                0, columns, final, False, History(0), None if self.ages[actor] else EpisodeResult(0, 0.0, EPISODE, None)
            )
        harvest.transitions = steps
        await asyncio.sleep(steps * STEP_SECONDS)
        played, receipt = time.monotonic(), harvest.receipt(frozenset())
        sizes = None
        with contextlib.suppress(Exception):  # The shards go first when the run ends.
            sizes = await order.shard.call(ReplayShard.insert, receipt, harvest.payloads()).ref
        return Delivery(receipt, sizes, {"simulating": played - began, "inserting": time.monotonic() - played})


@dataclass(frozen=True, eq=False)
class Sleeper:
    handle: object
    number: int

    def call(self, method, *arguments):
        from habitus.orchestration.runtime.ray_runtime import _RayFuture

        return _RayFuture(self.handle.dispatch.remote(self.number, method.__name__, *arguments))


class Meter(habitus.Callback):
    def __init__(self):
        self.points = []

    def on_metrics(self, event):
        if "system/actors" in event.values:
            self.points.append((time.monotonic(), event.step, time.process_time(), event.values["counters/updates"]))
            if self.points[-1][0] - self.points[0][0] > SETTLING_SECONDS + MEASURED_SECONDS:
                self.stop()


def main(out, actors="1000", *overrides):
    from habitus.orchestration.runtime import ray_connection  # noqa: F401 - It sets Ray up, before that is imported.
    from habitus.orchestration.runtime.ray_runtime import RayRuntime, ray

    start, kill, numbers, hosts = RayRuntime.start, RayRuntime.kill, itertools.count(), []

    def starting(runtime, resources):
        if resources.cpus != CONFIG["actors"]["cpus"]:
            return start(runtime, resources)
        if len(hosts) < PROCESSES:
            hosts.append(ray.remote(num_cpus=0, max_concurrency=4 * int(actors))(Sleepers).remote())
        number = next(numbers)
        return Sleeper(hosts[number % PROCESSES], number)

    def killing(runtime, peer, suspect=None):
        return None if isinstance(peer, Sleeper) else kill(runtime, peer, suspect)

    with mock.patch.multiple(RayRuntime, start=starting, kill=killing):
        habitus.train(CONFIG, [f"actors.count={actors}", *overrides], out=out, quiet=True, callbacks=(meter := Meter()))
    points = np.array(meter.points)
    points = points[points[:, 0] > points[0, 0] + SETTLING_SECONDS][:-1]
    # A slope, since actors that began together deliver together.
    steps, cpu, updates = (np.polyfit(points[:, 0] - points[0, 0], column, 1)[0] for column in points.T[1:])
    print("actors | steps a second | of the ideal | updates a second | the coordinator's cores | its µs a step")
    share = math.floor(1000 * steps * STEP_SECONDS / int(actors)) / 10
    print(f"{actors} | {steps:,.0f} | {share}% | {updates:.0f} | {cpu:.2f} | {1e6 * cpu / steps:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
