"""The actor role: turns grants of steps into trajectories on a shard."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from habitus.actors.acting import Acting
from habitus.actors.lockstep import Lockstep
from habitus.actors.orders import Order
from habitus.actors.recording import Harvest
from habitus.actors.rollouts import Rollouts
from habitus.actors.turns import Turns
from habitus.core.errors import PeerLostError
from habitus.core.messages import Receipt, Sizes
from habitus.core.seeds import derive_seed
from habitus.core.stopwatch import Seconds, Stopwatch
from habitus.networks.threads import threads as torch_threads
from habitus.replay.shard import ReplayShard
from habitus.tasks.episodes import Simulator
from habitus.tasks.generators import Streams
from habitus.tasks.task import Task


@dataclass(frozen=True)
class Delivery:
    receipt: Receipt
    sizes: Sizes | None
    """The shard's, afterwards. None if it did not confirm."""
    seconds: Seconds


class Actor:
    """Steps a batch of environments with whatever policy it is sent."""

    def __init__(
        self, tasks: Sequence[Task], action_repeat: int, envs: int, seed: int, compiles: bool = False, threads: int = 1
    ) -> None:
        copies, patience = itertools.count(), max(10, 3 * envs)

        def next_seed() -> int:
            return derive_seed(seed, "env", next(copies))

        self._stopwatch, self._simulator = Stopwatch(), Simulator(tasks, next_seed, patience, envs, threads=threads)
        self._acting = acting = Acting(torch.Generator().manual_seed(seed), compiles, threads)
        rng = np.random.default_rng(seed)
        self._rollouts = Rollouts(tasks, action_repeat, self._simulator, acting, rng, self._stopwatch)
        self._locksteps = {
            index: Lockstep(index, task, next_seed, patience, acting, self._stopwatch)
            for index, task in enumerate(tasks)
            if task.vector
        }
        self._owed: defaultdict[int | None, float] = defaultdict(float)
        """The steps that are due to each task in lockstep, and under None, to all the others."""
        self._threads = threads
        self._version: int | None = None
        self._phase: tuple[int, int] | None = None
        self._span: str | None = None
        self._streams = Streams(seed)  # For an environment that draws too rarely for the start-up check to see.

    def collect(self, order: Order) -> Delivery:
        with torch_threads(self._threads), self._streams, self._stopwatch.timing("acting"):
            harvest = Harvest(order)
            self._prepare(order)
            self._play(harvest)
            receipt, payloads = harvest.receipt(frozenset(self._rollouts.turns.overlong)), harvest.payloads()
        try:
            with self._stopwatch.timing("inserting"):
                sizes = order.shard.call(ReplayShard.insert, receipt, payloads).result()
        except PeerLostError:
            sizes = None
        return Delivery(receipt, sizes, self._stopwatch.take())

    def close(self) -> None:
        """Drops the episodes in progress, and closes every environment."""
        with Streams(0):
            self._drop_episodes()
            self._simulator.close()

    def _drop_episodes(self) -> None:
        self._rollouts.drop_episodes()
        for lockstep in self._locksteps.values():
            lockstep.close()

    def _prepare(self, order: Order) -> None:
        if self._phase != (phase := (order.phase.index, order.phase_index)):
            self._phase, self._rollouts.turns = phase, Turns()
            self._owed.clear()
            self.close()
        if order.span not in (None, self._span):
            self._drop_episodes()
        self._span, self._acting.usual_rows = order.span, order.envs
        if self._version != order.version:
            self._acting.load(order.policy.result())
            self._version = order.version

    def _play(self, harvest: Harvest) -> None:
        """No task can be drawn for one episode of a vector environment, so there a probability is a share of steps."""
        grant, draws = harvest.order.grant, harvest.order.draws
        steps = grant.stop - grant.start
        if not (vectors := [task for task in harvest.order.phase.weights if task in self._locksteps]):
            self._rollouts.play(harvest, draws, steps)
            return
        others = ~np.isin(draws.tasks, vectors)
        arms: dict[int | None, np.ndarray] = {None: others, **{task: draws.tasks == task for task in vectors}}
        shares = {player: share for player, its in arms.items() if (share := draws.probabilities[its].sum())}
        for player in sorted(shares, key=lambda player: -self._owed[player] - shares[player] * steps):
            before = harvest.step
            quota = min(grant.stop - before, math.ceil(self._owed[player] + shares[player] * steps))
            if quota > 0 and not (before > grant.start and harvest.overdue):
                if player is None:
                    self._rollouts.play(harvest, draws.among(others), quota)
                else:
                    self._locksteps[player].play(harvest, quota)
            self._owed[player] -= harvest.step - before
        for player, share in shares.items():
            self._owed[player] += share * (harvest.step - grant.start)
