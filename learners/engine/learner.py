"""The learner role: feeds the agent from the shards, and answers the coordinator."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from torch import Tensor

from habitus.compilation.execution import Execution
from habitus.core import codec
from habitus.core.errors import PeerLostError, RunError
from habitus.core.messages import Sizes
from habitus.core.seeds import derive_seed
from habitus.core.specs import EXPERIENCE, PhaseSpec, RunSpec
from habitus.core.stopwatch import Seconds, Stopwatch
from habitus.core.trajectories import HEADER, Trajectories
from habitus.learners.engine.agent import Agent, Columns
from habitus.learners.engine.allocator import keep_freed_memory
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.diagnostics import diagnose
from habitus.learners.engine.group import Group
from habitus.learners.engine.kinds import Kind
from habitus.learners.engine.parts import Metrics, Moment, Needs, Part
from habitus.learners.engine.prefetcher import Prefetcher, Shards
from habitus.learners.engine.reports import PendingReport, Report
from habitus.learners.engine.transfers import upload
from habitus.networks.threads import threads
from habitus.replay.budget import LARGEST_PAGE
from habitus.replay.shard import ReplayShard

_MOST_SKIPPED_IN_A_ROW = 200
_DIAGNOSES_IN_A_PHASE = 20
_MOST_CLIPPED_UNSAID = 0.25
_CLIPPED = (
    "an input is often clipped, so the networks cannot see how it varies: it lies far outside the statistics that "
    "normalise it. See units/clipped in TensorBoard, and normalise.observations."
)
_CLIPPED_FOR_A_PART = (
    "an input lies far outside what the default policy has learned on, and is often clipped for it, so its advice in "
    "this phase may be blind."
)


@dataclass(frozen=True)
class Membership:
    """One learner's place in its group."""

    rank: int = 0
    size: int = 1
    device: str = "cpu"
    epoch: int = 0


@dataclass(frozen=True)
class Progress:
    """What came of one call."""

    updates: int = 0
    report: Report = field(default_factory=Report)
    behind: int = 0
    """How many updates have been made since the report."""
    seconds: Seconds = field(default_factory=dict)


class Learner:
    def __init__(self, run: RunSpec, kinds: Mapping[str, Kind], membership: Membership, execution: Execution) -> None:
        self._membership, self._execution = membership, execution
        self.group = Group(membership.rank, membership.size, membership.device)
        if run.convolutions and self.group.device.type == "cpu":
            keep_freed_memory()
        self._run, self._kinds, self.agent = run, kinds, Agent(run, kinds, self.group, execution)
        self._prefetcher = Prefetcher(
            membership.size, derive_seed(run.seed, "feeder", membership.epoch, membership.rank)
        )
        self._closing: Iterator[Metrics] | None = None
        self._pending: PendingReport | None = None
        self._skipped_in_a_row: Counter[str] = Counter()
        self._stopwatch = Stopwatch()
        self._diagnosed: tuple[int, int] | None = None

    def listen(self, address: str) -> tuple[str, int]:
        return self.group.listen(address)

    def join(self, address: str, meeting_point: tuple[str, int], timeout: float) -> None:
        self.group.join(address, meeting_point, timeout)

    def update(self, moment: Moment, shards: Shards, updates: int) -> Progress:
        """Runs a block of updates, or none if a shard is lost before every learner has its batches."""
        needs = self.agent.needs(moment)
        try:
            block = self.fetch(shards, needs, updates)
        except PeerLostError:
            block = None
        if not self.group.all(block is not None) or block is None:
            return Progress()
        with threads(self._execution.threads), self._stopwatch.timing("updating"):
            metrics = self.agent.learn(moment, needs, block, updates) | self._diagnose(moment, needs, block)
            pending: PendingReport | None = PendingReport(
                self.agent, moment.phase, metrics, updates, not self._membership.rank
            )
            if self._execution.late_reports:
                pending, self._pending = self._pending, pending
            report = self._checked(pending) if pending else Report()
        return Progress(updates, report, updates if self._pending else 0, self._stopwatch.take())

    def report(self, phase: PhaseSpec) -> Progress:
        """The agent after every update so far."""
        pending, self._pending = (
            self._pending or PendingReport(self.agent, phase, {}, 0, not self._membership.rank),
            None,
        )
        return Progress(report=self._checked(pending))

    def consolidate(self, phase: PhaseSpec, shards: Shards, done: Collection[str] = ()) -> Progress | None:
        """Does the next piece of the work that ends a phase, after a `report`. None when there is no more.

        `done` are the roles that have done theirs, in the run that this one is a branch of.
        """
        if self._closing is None:
            self._prefetcher.drop()
            self._closing = self._end_phase(_Boundary(self, phase, shards, self._execution.block), done)
        try:
            with threads(self._execution.threads), self._stopwatch.timing("updating"):
                metrics = next(self._closing, None)
        except PeerLostError:  # Half a consolidation cannot be undone, so this learner is as good as lost.
            raise PeerLostError("a shard or another learner was lost during its consolidation") from None
        if metrics is None:
            self._closing = None
            return None
        report = self._checked(PendingReport(self.agent, phase, metrics, self._execution.block, snapshots=False))
        return Progress(report=report, seconds=self._stopwatch.take())

    def start_phase(
        self, phase: PhaseSpec, kinds: Mapping[str, Kind] | None = None, run: RunSpec | None = None
    ) -> None:
        """`kinds` have the settings that hold in this phase, and `run` has the phases that are known by now."""
        self._prefetcher.drop()
        if (now := (kinds or self._kinds, run or self._run)) != (self._kinds, self._run):
            state = self.save()
            self.close()
            self._kinds, self._run = now
            self.agent = Agent(self._run, self._kinds, self.group, self._execution)
            self.load(state)
        self.agent.start_phase(phase)

    def save(self) -> bytes:
        return codec.encode(self.agent.save())

    def fingerprint(self) -> bytes:
        return hashlib.sha256(self.save()).digest()

    def load(self, state: bytes) -> None:
        self.agent.load(codec.decode(state))

    def inherit(self, snapshots: Mapping[str, bytes]) -> None:
        """`snapshots` are by role."""
        for role, snapshot in snapshots.items():
            self.agent.parts[role].inherit(snapshot)
        self.agent.observation_statistics.inherit()

    def close(self) -> None:
        self.agent.programs.close()

    def fetch(self, shards: Shards, needs: Mapping[str, Needs], updates: int, ahead: bool = True) -> Columns:
        wanted = [(role, name) for role in needs for name in needs[role].batches]
        requests = [needs[role].batches[name] for role, name in wanted]
        for (role, _), request in zip(wanted, requests, strict=True):
            shards.check(request, role or "a part")
        block: dict[str, dict[str, dict[str, Tensor]]] = {role: {} for role in needs}
        with self._stopwatch.timing("sampling"):
            taken = self._prefetcher.take(shards, requests, updates, ahead and self._execution.prefetch)
            for (role, name), arrays in zip(wanted, taken, strict=True):
                block[role][name] = upload(arrays, self.group.device)
        return block

    def _end_phase(self, boundary: "_Boundary", done: Collection[str]) -> Iterator[Metrics]:
        parts = self.agent.parts.values()
        for part in (part for role, part in self.agent.parts.items() if role not in done):
            work = part.end_phase(boundary)  # A user's may do all at once, and return.
            yield from [work] if isinstance(work, dict) else work or ()
        if kept := [part.memory_bytes for part in parts if part.memory_bytes is not None]:
            yield {"retention/memory_bytes": sum(kept)}

    def _diagnose(self, moment: Moment, needs: Mapping[str, Needs], block: Columns) -> Metrics:
        """Only now and then, since it waits for a GPU."""
        period = moment.phase.index, int(moment.progress * _DIAGNOSES_IN_A_PHASE)
        names = [name for name, request in needs["control"].batches.items() if request.table == EXPERIENCE]
        if self._membership.rank or period == self._diagnosed or not names:
            return {}
        self._diagnosed, last = period, {key: column[-1] for key, column in block["control"][names[0]].items()}
        return {**diagnose(self.agent.networks, Batch.encode(last, self.agent.preprocessor))}

    def _checked(self, pending: PendingReport) -> Report:
        """Ends a run that has stopped learning, and warns of one that cannot see."""
        report, updates = pending.result(), pending.updates
        for tag, share in report.metrics.items():
            if tag.endswith("/most_clipped") and share > _MOST_CLIPPED_UNSAID:
                self.agent.warnings.add(_CLIPPED if tag.startswith("units/") else _CLIPPED_FOR_A_PART)
        choices = self.agent.auto_reset.take_choices() if self.agent.auto_reset else ()
        if report.priorities:
            self._prefetcher.reprioritise(report.priorities)
        report = replace(report, warnings=self.agent.warnings.take(), choices=choices, priorities=None)
        if updates:
            stuck = [role for role, count in report.skipped.items() if count >= updates]
            self._skipped_in_a_row = Counter({role: self._skipped_in_a_row[role] + updates for role in stuck})
        for role, count in self._skipped_in_a_row.items():
            if count >= _MOST_SKIPPED_IN_A_ROW:
                raise RunError(
                    f"the loss of {role} was not finite in {count} updates in a row; none was applied. "
                    f"Lower {role}.learning_rate, or see that rewards are normalised (normalise.rewards)."
                )
        return report


class _Boundary:
    """The learner's side of `parts.Boundary`."""

    def __init__(self, learner: Learner, phase: PhaseSpec, shards: Shards, block: int) -> None:
        self._learner, self._phase, self._shards, self._block = learner, phase, shards, block
        self._agent = learner.agent
        self._writes = learner.group.rank

    @property
    def moment(self) -> Moment:
        return Moment(self._phase, 1.0, self._shards.rows(), at_boundary=True)

    def counts(self, table: str) -> Mapping[int, int]:
        return self._shards.counts(table)

    def sample(self, request: Request) -> Batch:
        block = self._learner.fetch(self._shards, {"": Needs({"": request})}, 1, ahead=False)
        return Batch.encode(block[""][""], self._agent.preprocessor).unstack()[0]

    def write(self, table: str, task: Tensor, columns: Mapping[str, Tensor]) -> None:
        known = {"length": 1, "task": task.numpy(force=True), "phase": self._phase.index}
        header = {name: np.full(len(task), known.get(name, 0), dtype) for name, dtype in HEADER.items()}
        rows = Trajectories({name: column.numpy(force=True) for name, column in columns.items()}, {}, header)
        peers = self._shards.peers
        pieces = len(peers) * -(-sum(column.nbytes for column in rows.steps.values()) // (LARGEST_PAGE * len(peers)))
        for start, stop in pairwise(np.unique(np.linspace(0, len(rows), pieces + 1, dtype=int))):
            self._writes += 1
            peers[self._writes % len(peers)].call(ReplayShard.write, {table: rows.rows(start, stop).encode()}).result()
        # Every learner must see the same sizes: all write before any looks, and all look before any goes on.
        self._learner.group.all(True)
        sizes: list[Sizes] = [reply.result() for reply in [peer.call(ReplayShard.sizes) for peer in peers]]
        self._learner.group.all(True)
        self._shards = Shards(peers, sizes)

    def train(self, part: Part, needs: Needs, updates: int) -> Iterator[Metrics]:
        alone = {role: needs for role, known in self._agent.parts.items() if known is part}
        for done in range(0, updates, self._block):
            count = min(self._block, updates - done)
            block = self._learner.fetch(self._shards, alone, count)
            yield self._agent.learn(replace(self.moment, progress=done / updates), alone, block, count)
