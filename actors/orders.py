"""What the coordinator asks of an actor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from habitus.core.messages import Behaviour, Future, Grant, Peer
from habitus.core.specs import STEP, Feed, PhaseSpec
from habitus.replay.shard import ReplayShard
from habitus.tasks.samplers import Draws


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
    agent_phase: PhaseSpec | None = None
    """If `phase` is hidden, the agent's own. Its context then stands for every task, in policies and in replay."""

    @property
    def phase_index(self) -> int:
        """As the agent counts."""
        return (self.agent_phase or self.phase).index

    def known_as(self, task: int) -> int:
        return next(iter(self.agent_phase.weights)) if self.agent_phase else task

    @cached_property
    def timed(self) -> bool:
        """Whether a table keeps the global step of each action."""
        return any(STEP in feed.table.columns for feed in self.feeds)
