"""The accounts of one phase: which steps and updates are done, and which may be started.

A pure state machine: it knows no process and no clock.
"""

import math
from dataclasses import asdict, dataclass
from fractions import Fraction
from typing import Any

from habitus.core.messages import Grant
from habitus.core.specs import Pacing, PhaseSpec


@dataclass
class Earnings:
    """What the steps of a warm-up paid, and those since."""

    warm_up_steps: int = 0
    warm_up_reward: float = 0.0
    later_steps: int = 0
    later_reward: float = 0.0

    def add(self, steps: int, reward: float, warming_up: bool) -> None:
        if warming_up:
            self.warm_up_steps, self.warm_up_reward = self.warm_up_steps + steps, self.warm_up_reward + reward
        else:
            self.later_steps, self.later_reward = self.later_steps + steps, self.later_reward + reward

    @property
    def improved(self) -> bool:
        """Whether there are steps of both sorts, and the later ones paid more on average."""
        return self.later_reward * self.warm_up_steps > self.warm_up_reward * self.later_steps


class Ledger:
    """Every step of the phase is free, granted or stored; updates are owed for the stored steps.

    While nothing is outstanding and the phase is not done, steps or updates can always be granted.
    """

    def __init__(self, phase: PhaseSpec, pacing: Pacing, epoch: int, updates: int = 0) -> None:
        self.phase, self.pacing, self._epoch = phase, pacing, epoch
        self.steps = phase.start
        """How many steps of the whole run are stored."""
        self.updates = updates
        """How many updates of the whole run are made."""
        self.outstanding: dict[int, Grant] = {}
        self.pending_updates = 0
        self._free = [(phase.start, phase.stop)]
        self._granted = 0
        self._tickets = 0
        ratio = pacing.updates_per_step
        self._ratio = None if ratio is None else Fraction(ratio).limit_denominator(10**9)
        self.warm_up()

    def warm_up(self) -> None:
        """Starts a warm-up from here, and writes off the updates that are owed."""
        self._origin = self.steps + self.pacing.warmup_steps
        self._base = self.updates + self.pending_updates
        self.earnings = Earnings()

    @property
    def warming_up(self) -> bool:
        """Whether the next steps to be granted belong to a warm-up."""
        return self.steps + self._granted < self._origin

    @property
    def progress(self) -> float:
        return (self.steps - self.phase.start) / self.phase.steps

    @property
    def done(self) -> bool:
        return self.steps == self.phase.stop and not self.pending_updates and not self.owed_updates

    @property
    def owed_updates(self) -> float:
        """Updates that may be granted now."""
        if self._ratio is None:
            return math.inf if self._origin <= self.steps < self.phase.stop else 0
        return self._due(self.steps) - self.updates - self.pending_updates

    def may_step(self, lag: int) -> bool:
        """Whether there are steps to grant, and the updates are within `lag` steps of those granted so far."""
        ahead = self.steps + self._granted - lag
        return bool(self._free) and (self._ratio is None or ahead <= self._origin or self._due(ahead) <= self.updates)

    def grant_steps(self, most: int, lag: int) -> Grant | None:
        if not self.may_step(lag):
            return None
        if length := self.pacing.round_steps:
            most = min(most, length - (self.steps + self._granted - self._origin) % length)
        start, stop = self._free.pop(0)
        floor = min([start, *(grant.start for grant in self.outstanding.values())])
        if start + most < stop:
            self._free.insert(0, (start + most, stop))
        self._tickets += 1
        grant = Grant(self._epoch, self._tickets, start, min(stop, start + most), floor)
        self.outstanding[grant.ticket] = grant
        self._granted += grant.stop - grant.start
        return grant

    def settle(self, grant: Grant, stored: int) -> bool:
        """Counts the first `stored` steps of a grant and frees the rest. False if it is not outstanding."""
        if self.outstanding.get(grant.ticket) != grant:
            return False
        del self.outstanding[grant.ticket]
        self._granted -= grant.stop - grant.start
        self.steps += stored
        self._free = _merged([*self._free, (grant.start + stored, grant.stop)])
        return True

    def grant_updates(self, most: int) -> int:
        count = int(min(most, self.owed_updates))
        self.pending_updates += count
        return count

    def settle_updates(self, granted: int, made: int) -> None:
        self.pending_updates -= granted
        self.updates += made
        self._base = min(self._base, self.updates + self.pending_updates)

    def state_dict(self) -> dict[str, Any]:
        """The accounts as they would be if all that is outstanding were lost."""
        lost = [(grant.start, grant.stop) for grant in self.outstanding.values()]
        return {
            "steps": self.steps,
            "updates": self.updates,
            "free": _merged(self._free + lost),
            "origin": self._origin,
            "base": min(self._base, self.updates),
            "earnings": asdict(self.earnings),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, self._free = state["steps"], state["updates"], list(state["free"])
        self._origin, self._base = state["origin"], state["base"]
        self.earnings = Earnings(**state["earnings"])

    def _due(self, steps: int) -> int:
        assert self._ratio is not None
        return self._base + math.floor(max(0, steps - self._origin) * self._ratio)


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Disjoint ranges in order, with empty ones dropped and neighbours joined."""
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(ranges):
        if merged and merged[-1][1] == start:
            merged[-1] = (merged[-1][0], stop)
        elif start < stop:
            merged.append((start, stop))
    return merged
