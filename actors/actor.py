"""The actor role: turns grants of steps into trajectories on a shard."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from habitus.actors.acting import policy_inputs
from habitus.actors.recording import Piece, join
from habitus.actors.turns import Turns
from habitus.core.errors import PeerLostError
from habitus.core.messages import Behaviour, EpisodeResult, Future, Grant, Peer, Receipt, Sizes
from habitus.core.seeds import derive_seed
from habitus.core.spaces import Arrays
from habitus.core.specs import LEVEL, Feed, PhaseSpec
from habitus.core.stopwatch import Seconds, Stopwatch
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import deserialise
from habitus.networks.threads import threads
from habitus.replay.shard import ReplayShard
from habitus.tasks.drift import Values, drift_values, effort
from habitus.tasks.episodes import Episode, Simulator
from habitus.tasks.generators import Streams
from habitus.tasks.samplers import Draws
from habitus.tasks.task import Task


@dataclass(frozen=True)
class Order:
    grant: Grant
    phase: PhaseSpec
    feeds: Sequence[Feed]
    shard: Peer[ReplayShard]
    policy: Future[bytes]
    """A snapshot, which is fetched only if its version is new."""
    version: int
    envs: int
    draws: Draws
    behaviour: Mapping[int, Behaviour] = field(default_factory=dict)
    """The agent's so far, on each task that drifts."""
    seconds: float = float("inf")
    """After this long, the actor delivers what it has and gives back the rest of the grant."""
    turns: Mapping[int, int] = field(default_factory=dict)
    """By task, the steps after which an episode waits, so that others can have their share."""
    span: str | None = None
    """The name of these steps' span, if its earnings are measured. It then starts from new episodes."""


@dataclass(frozen=True)
class Delivery:
    receipt: Receipt
    sizes: Sizes | None
    """The shard's, afterwards. None if it did not confirm."""
    seconds: Seconds


@dataclass(eq=False)
class _Rollout:
    episode: Episode
    state: Tensor
    first_step: int
    turn_began: int = 0
    """The episode's length when it last began or went on."""
    held: Arrays | None = None
    """The row of an action that a grant ended in the middle of. The next grant goes on repeating it."""
    repeats_left: int = 0
    unsent: Piece | None = None
    history: list[Piece] = field(default_factory=list)
    """The whole episode so far, if a table may want it."""


class Actor:
    """Steps a batch of environments with whatever policy it is sent. Episodes go on across grants."""

    def __init__(self, tasks: Sequence[Task], action_repeat: int, envs: int, seed: int) -> None:
        copies = itertools.count()
        self._simulator = Simulator(tasks, lambda: derive_seed(seed, "env", next(copies)), max(10, 3 * envs), envs)
        self._tasks, self._repeat = tasks, action_repeat
        self._behaviour: dict[int, Behaviour] = {}
        self._rng = np.random.default_rng(seed)
        self._generator = torch.Generator().manual_seed(seed)
        self._policy: ActingPolicy | None = None
        self._version: int | None = None
        self._phase: int | None = None
        self._span: str | None = None
        self._rollouts: list[_Rollout] = []
        self._waiting: defaultdict[int, list[_Rollout]] = defaultdict(list)
        """By task, the episodes whose turn is over."""
        self._turns = Turns()
        self._earned: dict[int, tuple[int, float]] = {}
        self._streams = Streams(seed)  # For an environment that draws too rarely for the start-up check to see.
        self._stopwatch = Stopwatch()

    def collect(self, order: Order) -> Delivery:
        with threads(1), self._streams, self._stopwatch.timing("acting"):
            receipt, payloads = self._roll_out(order)
        try:
            with self._stopwatch.timing("inserting"):
                sizes = order.shard.call(ReplayShard.insert, receipt, payloads).result()
        except PeerLostError:
            sizes = None
        return Delivery(receipt, sizes, self._stopwatch.take())

    def close(self) -> None:
        """Drops the episodes in progress, and closes every environment."""
        self._drop_episodes()
        with Streams(0):
            self._simulator.close()

    def _drop_episodes(self) -> None:
        for rollout in itertools.chain(self._rollouts, *self._waiting.values()):
            self._simulator.release(rollout.episode)
        self._rollouts = []
        self._waiting.clear()

    def _roll_out(self, order: Order) -> tuple[Receipt, dict[str, bytes]]:
        began = time.monotonic()
        policy = self._prepare(order)
        grant = order.grant
        outbox: list[list[Piece]] = [[] for _ in order.feeds]
        results: list[EpisodeResult] = []
        step, transitions = grant.start, 0
        while step < grant.stop and (step == grant.start or time.monotonic() - began < order.seconds):
            while len(self._rollouts) < order.envs:
                self._rollouts.append(self._next_rollout(policy, order, step))
            active = self._rollouts[: min(order.envs, -(-(grant.stop - step) // self._repeat))]
            step += self._step(policy, active, order, step)
            transitions += sum(rollout.held is None for rollout in active)
            for rollout in active:
                episode = rollout.episode
                if (episode.over or episode.terminated) and not episode.failed:
                    results += [episode.result()] * episode.over
                    _post(rollout, order.feeds, outbox)
            self._rollouts = [rollout for rollout in self._rollouts if not rollout.episode.over]
            for rollout in self._end_turns(order.turns) if order.turns else ():
                _post(rollout, order.feeds, outbox)
        for rollout in self._rollouts:
            _post(rollout, order.feeds, outbox)

        failures, behaviour, self._behaviour = self._simulator.take_failures(), self._behaviour, {}
        earned, self._earned = self._earned, {}
        overlong = frozenset(self._turns.overlong)
        receipt = Receipt(grant, step - grant.start, transitions, tuple(results), failures, behaviour, earned, overlong)
        return receipt, {
            feed.table.name: join(pieces, feed.table).encode()
            for feed, pieces in zip(order.feeds, outbox, strict=True)
            if pieces
        }

    def _prepare(self, order: Order) -> ActingPolicy:
        if self._phase != order.phase.index:
            self._phase, self._turns = order.phase.index, Turns()
            self.close()
        if order.span not in (None, self._span):
            self._drop_episodes()
        self._span = order.span
        for rollout in [rollout for rollout in self._rollouts if rollout.episode.displaced]:
            self._rollouts.remove(rollout)
            self._simulator.release(rollout.episode)
        if self._policy is None or self._version != order.version:
            self._policy, self._version = (
                deserialise(order.policy.result(), ActingPolicy, self._policy),
                order.version,
            )
        return self._policy

    def _next_rollout(self, policy: ActingPolicy, order: Order, step: int) -> _Rollout:
        """An episode that has waited for its task's turn, or else a new one."""
        while True:
            playing = [rollout.episode.task for rollout in self._rollouts]
            task, level = self._turns.choose(order.draws, playing, order.turns, self._rng)
            while self._waiting[task]:
                if not (rollout := self._waiting[task].pop(0)).episode.displaced:
                    return rollout
                self._simulator.release(rollout.episode)
            with self._stopwatch.timing("simulating"):
                seed = level if self._tasks[task].spec.levels else None
                episode = self._simulator.begin(task, seed, self._drift(order, task, step))
            if not episode.failed:
                episode.level = level
                return _Rollout(episode, policy.initial_state(), step)

    def _end_turns(self, turns: Mapping[int, int]) -> list[_Rollout]:
        """Sets aside the episodes that have had their turn, and returns them."""
        ended = [
            rollout
            for rollout in self._rollouts
            if rollout.held is None
            and rollout.episode.length - rollout.turn_began >= turns.get(rollout.episode.task, math.inf)
        ]
        for rollout in ended:
            rollout.turn_began = rollout.episode.length
            self._rollouts.remove(rollout)
            self._waiting[rollout.episode.task].append(rollout)
            self._turns.overlong.add(rollout.episode.task)
        return ended

    def _drift(self, order: Order, task: int, step: int) -> Values:
        return drift_values(self._tasks[task].drift, step, order.behaviour.get(task, Behaviour()))

    def _step(self, policy: ActingPolicy, active: list[_Rollout], order: Order, step: int) -> int:
        """Takes one action in each episode, from the global `step` on. Returns the steps that took."""
        episodes = [rollout.episode for rollout in active]
        with torch.inference_mode():
            states = torch.stack([rollout.state for rollout in active])
            decision = policy(*policy_inputs(episodes), states, self._generator)
        outputs = {name: t.numpy().copy() for name, t in {**decision.extras, "action": decision.action}.items()}
        rows, repeats = [], []
        for index, (rollout, state) in enumerate(zip(active, decision.state, strict=True)):
            if rollout.held is None:
                chosen = {name: output[index] for name, output in outputs.items()}
                rollout.held = (
                    rollout.episode.observation
                    | chosen
                    | {"reward": np.zeros(()), LEVEL: np.array(rollout.episode.level)}
                )
                rollout.repeats_left, rollout.state = self._repeat, state
            rows.append(rollout.held)
            if self._tasks[rollout.episode.task].drift:
                rollout.episode.drift = self._drift(order, rollout.episode.task, step)
            repeats.append(min(rollout.repeats_left, order.grant.stop - step))
            step += repeats[-1]

        lengths = [episode.length for episode in episodes]
        with self._stopwatch.timing("simulating"):
            rewards = self._simulator.step(episodes, [row["action"] for row in rows], repeats)
        for rollout, row, reward, before in zip(active, rows, rewards, lengths, strict=True):
            row["reward"] += reward
            task, taken = rollout.episode.task, rollout.episode.length - before
            rollout.repeats_left -= taken
            steps, earned = self._earned.get(task, (0, 0.0))
            self._earned[task] = steps + taken, earned + reward
            if order.turns:
                self._turns.count(task, taken)
            if self._tasks[task].drift:
                rewarded = 0 if rollout.episode.failed else min(max(rollout.episode.reported, 0), taken)
                done = Behaviour(taken * effort(self._tasks[task].spec, row["action"]), rewarded)
                self._behaviour[task] = done.plus(self._behaviour.get(task, Behaviour()))
            if rollout.episode.over or rollout.episode.terminated or not rollout.repeats_left:
                rollout.unsent = rollout.unsent or Piece(task, order.phase.index, order.version)
                rollout.unsent.rows.append(row)
                rollout.held = None
        return sum(episode.length for episode in episodes) - sum(lengths)


def _post(rollout: _Rollout, feeds: Sequence[Feed], outbox: list[list[Piece]]) -> None:
    """Hands the rollout's unsent steps, and the episode if it is over, to the tables that want them."""
    piece, episode = rollout.unsent, rollout.episode
    if piece is None:
        return
    piece.final, piece.terminated, rollout.unsent = rollout.held or episode.observation, episode.terminated, None
    if any(feed.episodes and rollout.first_step >= feed.episodes.from_step for feed in feeds):
        rollout.history.append(piece)
    for feed, pieces in zip(feeds, outbox, strict=True):
        if feed.episodes is None:
            pieces.append(piece)
        elif episode.over and feed.episodes.admits(episode.task, rollout.first_step, episode.total):
            pieces.append(replace(piece, rows=[row for earlier in rollout.history for row in earlier.rows]))
