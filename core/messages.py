"""How roles call one another, and the records that pass between actors, shards and the coordinator."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar, TypeVarTuple

Sizes = dict[str, dict[int, int]]
"""The rows that one shard holds, by table and task index."""


T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Arguments = TypeVarTuple("Arguments")


class Future(Protocol[T_co]):
    def result(self) -> T_co:
        """Waits for the value. Raises `PeerLostError` if whoever should give it is gone."""


class Peer(Protocol[T_co]):
    """A role in this process or another. Calls from one caller run in order."""

    def call(self, method: Callable[[T_co, *Arguments], T], *arguments: *Arguments) -> Future[T]:
        """`method` is one of the role's class, as in `shard.call(ReplayShard.sizes)`."""


@dataclass(frozen=True)
class Grant:
    """Permission to take the global steps [start, stop)."""

    epoch: int
    ticket: int
    """Differs when the same steps are granted again."""
    start: int
    stop: int
    floor: int = 0
    """Every step below this one was accounted for when the grant was made."""


@dataclass(frozen=True)
class EpisodeResult:
    task: int
    total: float
    """The undiscounted return."""
    length: int
    success: bool | None = None
    level: int = 0
    info: Mapping[str, float] = field(default_factory=dict)


class Behaviour(NamedTuple):
    """What the agent has done on a task. Each step adds from 0 to 1 to each total."""

    effort: float = 0.0
    reward: float = 0.0

    def plus(self, other: "Behaviour") -> "Behaviour":
        return Behaviour(self.effort + other.effort, self.reward + other.reward)


@dataclass(frozen=True)
class Receipt:
    """What an actor made of a grant. The shard keeps it, so that it outlives the actor."""

    grant: Grant
    steps: int
    """How many steps were taken, from the start of the grant."""
    transitions: int = 0
    episodes: tuple[EpisodeResult, ...] = ()
    failures: tuple[str, ...] = ()
    """A message for each episode that was dropped."""
    behaviour: Mapping[int, Behaviour] = field(default_factory=dict)
    """On each task that drifts."""
    earned: Mapping[int, tuple[int, float]] = field(default_factory=dict)
    """The steps, and their reward, by task. The reward is the one that the agent learns from."""
    overlong: frozenset[int] = frozenset()
    """The tasks of this phase on which an episode has outlasted its turn."""

    @property
    def reward(self) -> float:
        return math.fsum(reward for _, reward in self.earned.values())
