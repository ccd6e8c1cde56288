"""The coordinator's side of the actors: how many there are, what each is granted, and what each delivered."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from habitus.actors.actor import Actor, Delivery
from habitus.actors.orders import Order
from habitus.core.errors import listed
from habitus.core.events import EpisodeEvent, Listener
from habitus.core.messages import Future, Grant, Receipt
from habitus.core.seeds import derive_seed
from habitus.core.specs import ActingSpan, PhaseSpec
from habitus.core.stopwatch import busy
from habitus.orchestration.config.execution import actor_threads, compiles
from habitus.orchestration.coordinator.demand import Rate
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.coordinator.grant_sizes import Stretch, round_shares
from habitus.orchestration.coordinator.shard_pool import Shard, ShardPool
from habitus.orchestration.runtime.fleet import LossLimit, Worker
from habitus.orchestration.runtime.hosts import Resources, slice_seconds
from habitus.replay.shard import ReplayShard

_LAG_IN_UNROLLS = 2
_LEAST_PATIENCE_SECONDS = 0.1
_MOST_AT_ONCE = 64
"""Grants to actors, before the learners are heard again."""


@dataclass(frozen=True)
class Weights:
    """One version of the policy that actors run."""

    version: int
    snapshot: Future[bytes]
    updates: int


@dataclass(eq=False)
class _Member:
    worker: Worker[Actor]
    retiring: bool = False
    last_turn: int = 0
    rate: float | None = None
    """Its steps a second while it plays, of late."""


@dataclass(frozen=True)
class _Assignment:
    member: _Member
    shard: Shard
    updates: int
    """How many updates the weights that went with it had had."""
    span: str


class ActorPool:
    def __init__(self, epoch: Epoch, shards: ShardPool) -> None:
        self._epoch, self._shards = epoch, shards
        self._config = epoch.plan.config.actors
        self._members: list[_Member] = []
        self._assignments: dict[Grant, _Assignment] = {}
        self._starts = itertools.count()
        self._turns = itertools.count(1)
        self._limit = LossLimit("an actor")
        self._phases: tuple[PhaseSpec, PhaseSpec] | None = None
        self._stretch = Stretch(self._config.deliveries_per_second, time.monotonic())
        self._leaving: list[_Member] = []
        self.target = 0
        self.rate = Rate()
        """Steps of one busy actor."""
        shards.on_lost = self._shard_lost

    @property
    def workers(self) -> list[Worker[Actor]]:
        return [member.worker for member in self._members]

    @property
    def resources(self) -> Resources:
        auto = 0.25 if self._epoch.fleet.runtime.private else 1.0
        cpus = auto if self._config.cpus == "auto" else self._config.cpus
        return Resources(cpus=cpus, custom=self._config.resources)

    def scale(self, target: int) -> None:
        """Actors that go first deliver what they were granted. Those that wait for room ask for nodes."""
        self.target = target
        staying = [member for member in self._members if not member.retiring]
        for member in self._by_dispensability(staying)[: max(0, len(staying) - target)]:
            member.retiring = True
            self._leaving.append(member)
        for _ in range(target - len(staying)):
            self._start()
        self._retire()

    def grant(self, weights: Callable[[str], Weights], spans: Sequence[ActingSpan]) -> None:
        """`weights` gives those of a policy, by its name."""
        epoch, ledger = self._epoch, self._epoch.ledger
        phase, agent_phase = epoch.phase, ledger.phase
        placed = [member for member in self._members if member.worker.identity and not member.retiring]
        if not placed:
            return
        config, useful, unroll = epoch.plan.in_phase(phase.index), epoch.plan.useful_envs(phase), self._config.unroll
        if ledger.pacing.round_steps:  # A round is one batch, however many actors share it.
            useful = min(useful, config.control.batch_size)
            unroll = ledger.pacing.round_unroll or config.control.sample_length
        envs = max(1, min(self._config.envs, useful // len(placed)))
        if any(epoch.plan.tasks[task].habits.alone for task in phase.weights):
            envs, useful = 1, 1 if epoch.fleet.runtime.serial else useful
        active = [member for member in placed if member.worker.ready][:useful]
        size = envs * unroll * epoch.plan.run.action_repeat
        seconds, depth = slice_seconds(epoch.fleet.runtime, self._config.timeout_seconds), epoch.depth
        rounds, rates = ledger.pacing.round_steps, [member.rate for member in active]
        if not rounds and (factor := self._stretch.factor(size, rates)) > 1 and depth > 1:
            size, seconds = size * factor, self._config.timeout_seconds / 4
            # A long grant that waited behind another would be played with weights that are twice as old.
            depth = 1 if len(active) > self._config.deliveries_per_second else depth
        sizes, patience = [size] * len(active), [seconds] * len(active)
        if rounds and not ledger.pacing.round_unroll and depth > 1 and len(active) > 1:
            sizes = round_shares(rounds, rates, size, envs * epoch.plan.run.action_repeat)
            for at, member in enumerate(active):  # One that slows down gives the rest of its grant to the others.
                patience[at] = min(seconds, _LEAST_PATIENCE_SECONDS + 1.5 * sizes[at] / (member.rate or 1e-9))
        lag = ledger.pacing.max_lag
        if lag is None:  # With much more, steps would leave replay before an update could use them.
            lag = min(_LAG_IN_UNROLLS * size * len(active), epoch.plan.capacity // 2)
        if self._phases != (phase, agent_phase):
            self._phases, pack = (phase, agent_phase), epoch.fleet.runtime.pack
            self._packed = pack(phase), pack(epoch.plan.feeds(agent_phase))
        draws = epoch.curriculum.sampler.draws()
        turns = epoch.plan.turns(phase, envs * max(1, len(active)))
        for load in range(depth):
            free = [(at, member) for at, member in enumerate(active) if member.worker.load == load]
            for at, member in sorted(free, key=lambda entry: entry[1].last_turn)[:_MOST_AT_ONCE]:
                span, left = ledger.next_span(spans)
                measured, most = span.name if span else None, int(min(sizes[at], left))
                if not (count := _share_of(span, envs, at)):
                    continue
                if not (shard := self._shards.emptiest()) or not (grant := ledger.grant_steps(most, lag, epoch.stop)):
                    self._stretch.held_back = True
                    return
                acting = weights(span.policy if span else "control")
                shard.granted += grant.stop - grant.start
                member.last_turn = next(self._turns)
                self._assignments[grant] = _Assignment(member, shard, acting.updates, measured or "")
                order = Order(
                    grant,
                    *self._packed,
                    shard.worker.peer,
                    acting.snapshot,
                    acting.version,
                    count,
                    draws,
                    epoch.curriculum.behaviour,
                    patience[at],
                    turns,
                    measured,
                    agent_phase if epoch.hidden_phase else None,
                )
                epoch.fleet.call(member.worker, Actor.collect, order, then=self._delivered)
            if len(free) > _MOST_AT_ONCE:
                return

    def count(self, receipt: Receipt) -> None:
        """Enters steps that a shard holds, unless they are entered already."""
        epoch, ledger = self._epoch, self._epoch.ledger
        assignment = self._assignments.pop(receipt.grant, None)
        if assignment is None or not ledger.settle(receipt.grant, receipt.steps):
            return
        if (context := epoch.context) is None:
            ledger.earn(assignment.span, receipt.earned, receipt.episodes)
        else:
            earned = {context: (receipt.steps, receipt.reward)}
            ledger.earn(assignment.span, earned, [replace(episode, task=context) for episode in receipt.episodes])
            epoch.contexts.count(receipt, context)
        epoch.events.step, epoch.events.under_way = ledger.steps, True
        self._tell_of_shares(receipt)
        epoch.curriculum.count(receipt)
        epoch.logs.transitions += receipt.transitions
        epoch.logs.reward += receipt.reward
        epoch.logs.gather({"system/policy_lag": ledger.updates - assignment.updates})
        for result in receipt.episodes:
            task = epoch.plan.run.tasks[result.task].name
            event = EpisodeEvent(
                ledger.steps, epoch.phase.index, task, result.total, result.length, result.success, result.info
            )
            epoch.events.publish(Listener.on_episode, event)
        for message, count in Counter(receipt.failures).items():
            epoch.events.record("episode_dropped", f"Dropped an episode of {message}", episodes=count)

    def _tell_of_shares(self, receipt: Receipt) -> None:
        epoch, ledger, tasks = self._epoch, self._epoch.ledger, self._epoch.plan.run.tasks
        if receipt.overlong and not epoch.curriculum.sampler.overlong:
            epoch.events.record(
                "note",
                f"Note: episodes of {listed([tasks[task].name for task in sorted(receipt.overlong)])} are too long for "
                f"a task to be drawn for each, so the tasks of phase {epoch.phase.index} take turns, and their "
                "probabilities become shares of its steps. A short time_limit keeps a draw for each episode.",
            )
        if ledger.steps == ledger.stop and ledger.unplayed:
            epoch.events.record(
                "note",
                f"Note: phase {ledger.phase.index} had no step of {listed([tasks[t].name for t in ledger.unplayed])}. "
                "Give the phase more steps, or its tasks a shorter time_limit.",
            )

    def _start(self) -> None:
        epoch, plan = self._epoch, self._epoch.plan
        number = next(self._starts)
        seed = derive_seed(plan.run.seed, "actor", epoch.number, number)
        threads = actor_threads(plan, epoch.fleet.runtime)
        worker = epoch.fleet.start(
            f"actor {number}",
            self.resources,
            self._config.timeout_seconds,
            partial(Actor, plan.tasks, plan.run.action_repeat, self._config.envs, seed, compiles(plan), threads),
            on_lost=lambda _, reason: self._actor_lost(member, reason),
            on_ready=lambda worker: epoch.events.record("actor_started", **worker.describe()),
            numerous=True,
        )
        member = _Member(worker)
        self._members.append(member)

    def _delivered(self, delivery: Delivery) -> None:
        receipt = delivery.receipt
        self._limit.worked()
        self._epoch.events.time_use.add("actors", delivery.seconds)
        if assignment := self._assignments.get(receipt.grant):
            if delivery.sizes is None:
                self._ask_shard(receipt.grant)
            else:
                assignment.shard.sizes = delivery.sizes
                self.rate.add(receipt.steps, busy(delivery.seconds))
                self._stretch.delivered(receipt.steps, len(self._members), time.monotonic())
                if receipt.steps and (playing := busy(delivery.seconds) - delivery.seconds.get("inserting", 0)) > 0:
                    member, rate = assignment.member, receipt.steps / playing
                    member.rate = 2 / (1 / rate + 1 / (member.rate or rate))
                self.count(receipt)
        self._retire()

    def _ask_shard(self, grant: Grant) -> None:
        """Only the shard knows whether the steps arrived."""
        shard = self._assignments[grant].shard
        self._epoch.fleet.call(shard.worker, ReplayShard.settle, grant, then=partial(self._settled, grant))
        self._epoch.fleet.call(shard.worker, ReplayShard.sizes, then=shard.resize)

    def _settled(self, grant: Grant, receipt: Receipt | None) -> None:
        if receipt:
            self.count(receipt)
        elif self._assignments.pop(grant, None):
            self._epoch.ledger.settle(grant, 0)

    def _actor_lost(self, member: _Member, reason: str) -> None:
        self._members.remove(member)
        grants = [grant for grant, assignment in self._assignments.items() if assignment.member is member]
        steps = sum(grant.stop - grant.start for grant in grants)
        self._epoch.events.record(
            "actor_lost",
            f"Lost {member.worker.name} ({reason}), with its unfinished episodes. "
            f"At most {steps:,} steps are granted again.",
            name=member.worker.name,
            reason=reason,
            steps_in_flight=steps,
        )
        for grant in grants:
            self._ask_shard(grant)
        self._limit.lost(reason, self.target)
        self.scale(self.target)

    def _shard_lost(self, shard: Shard) -> None:
        for grant in [grant for grant, assignment in self._assignments.items() if assignment.shard is shard]:
            self._settled(grant, None)

    def _retire(self) -> None:
        for member in [m for m in self._leaving if not (m.worker.ready and m.worker.load)]:
            self._leaving.remove(member)
            if member in self._members:  # Or it was lost.
                self._members.remove(member)
                self._epoch.fleet.stop(member.worker)

    def _by_dispensability(self, members: list[_Member]) -> list[_Member]:
        """First those without a node; then whole nodes, beginning with those that hold no other role."""
        nodes = {worker: worker.identity.node for worker in self._epoch.fleet.workers if worker.identity}
        actors = Counter(nodes.pop(worker) for worker in self.workers if worker in nodes)
        needed = set(nodes.values())

        def order(member: _Member) -> tuple[bool, bool, int, str, bool]:
            node = member.worker.identity.node if member.worker.identity else ""
            return bool(node), node in needed, actors[node], node, member.worker.ready

        return sorted(members, key=order)


def _share_of(span: ActingSpan | None, envs: int, actor: int) -> int:
    """How many of its `envs` an actor plays a span in. One that is measured is short, and goes further into fewer."""
    if span is None or span.name is None:
        return envs
    if span.envs is None:
        return -(-envs // 2)
    actors = -(-span.envs // envs)
    return span.envs // actors if actor < actors else 0
