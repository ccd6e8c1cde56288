"""The accounts of one phase: which steps and updates are done, and which may be started.

A pure state machine: it knows no process and no clock.
"""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from habitus.core.messages import EpisodeResult, Grant
from habitus.core.specs import ActingSpan, Pacing, PhaseSpec, Played


class Ledger:
    """Every step of the phase is free, granted or stored; updates are owed for the stored steps.

    While nothing is outstanding and the phase is not done, steps or updates can always be granted.
    """

    def __init__(
        self,
        phase: PhaseSpec,
        pacing: Pacing,
        epoch: int,
        updates: int = 0,
        not_taken: Iterable[tuple[int, int]] = (),
        open_until: int | None = None,
    ) -> None:
        """`phase` is as it was planned. It starts sooner by the steps that earlier phases have `not_taken`.

        One that is `open_until` some step goes on to there unless it is ended, and leaves its other steps to the next.
        """
        self.not_taken = {index: steps for index, steps in not_taken if index < phase.index}
        """For each phase so far that was ended early, the steps that it left out."""
        self.phase = phase = phase.starting_at(phase.start - sum(self.not_taken.values()))
        self.pacing, self._epoch, self._open_until = pacing, epoch, open_until
        self.stop = open_until or phase.stop
        """The step at which the phase ends."""
        self.steps = phase.start
        """How many steps of the whole run are stored."""
        self.updates = updates
        """How many updates of the whole run are made."""
        self.outstanding: dict[int, Grant] = {}
        self.pending_updates = 0
        self._free = [(phase.start, self.stop)]
        self._granted = 0
        self._tickets = 0
        self._starts: list[tuple[int, int]] = []
        """A heap of the starts and tickets of grants, among them all that are outstanding."""
        self._returns: list[float] = []
        self._unpaced = pacing.updates_per_step is None
        self.warm_up()

    def warm_up(self) -> None:
        """Starts a warm-up from here, and writes off the updates that are owed."""
        self._origin = self.steps + self.pacing.warmup_steps
        self._base = self.updates + self.pending_updates
        self._earned: dict[tuple[str, int], Played] = {}

    def end_early(self) -> bool:
        """Ends the phase one step after the last that has been granted, so at a step that has had no evaluation."""
        latest = self._open_until or self.phase.stop
        if not self._free or self._free[-1][1] < latest or self._free[-1][0] + 1 == latest:
            return False
        start, _ = self._free[-1]
        self._free[-1], self.stop = (start, start + 1), start + 1
        if not self._open_until:
            self.not_taken[self.phase.index] = latest - self.stop
        return True

    @property
    def position(self) -> int:
        """How many steps are stored since the warm-up began. Spans count in the same way."""
        return self.steps - (self._origin - self.pacing.warmup_steps)

    def next_span(self, spans: Sequence[ActingSpan]) -> tuple[ActingSpan | None, float]:
        """The last of these that holds the next step to be granted, and how many steps that stays so for."""
        at = self.position + self._granted
        edges = [edge for span in spans for edge in (span.start, span.stop) if edge > at]
        return next((span for span in reversed(spans) if span.start <= at < span.stop), None), min(
            edges, default=math.inf
        ) - at

    @property
    def played(self) -> dict[str, dict[int, Played]]:
        """By the name of a span, and by task."""
        spans: dict[str, dict[int, Played]] = {}
        for (span, task), played in self._earned.items():
            if span and played.steps:
                spans.setdefault(span, {})[task] = played
        return spans

    @property
    def earnings(self) -> dict[str, dict[int, float]]:
        """Likewise, the mean reward of a step."""
        return {span: {task: its.reward / its.steps for task, its in by.items()} for span, by in self.played.items()}

    @property
    def unplayed(self) -> list[int]:
        """The tasks that had no step, once all the steps of the phase are counted here."""
        if sum(played.steps for played in self._earned.values()) < self.stop - self.phase.start:
            return []
        played = {task for _, task in self._earned}
        return [task for task in self.phase.weights if task not in played]

    def earn(self, span: str, earned: Mapping[int, tuple[float, float]], ended: Sequence[EpisodeResult] = ()) -> None:
        """`span` is a name, or empty. `earned` has steps, and their reward, by task."""
        self._returns += (episode.total for episode in ended)
        for task, (steps, reward) in earned.items():
            before, episodes = self._earned.get((span, task), Played()), sum(e.task == task for e in ended)
            self._earned[span, task] = Played(before.steps + steps, before.reward + reward, before.episodes + episodes)

    def take_returns(self) -> tuple[float, ...]:
        """Of the episodes that have ended since the last call."""
        returns, self._returns = tuple(self._returns), []
        return returns

    @property
    def progress(self) -> float:
        return min(1.0, (self.steps - self.phase.start) / self.phase.steps)

    @property
    def update_progress(self) -> tuple[float, float] | None:
        """The share of the phase's planned updates that have been granted, and the share of one."""
        if not (total := self.pacing.updates_in(self.phase.steps - self.pacing.warmup_steps)):
            return None
        left = self._due(self.phase.stop) - self.updates - self.pending_updates
        return min(1, max(0, 1 - left / total)), 1 / total

    @property
    def done(self) -> bool:
        return self.steps == self.stop and not self.pending_updates and not self.owed_updates

    @property
    def owed_updates(self) -> float:
        """Updates that may be granted now."""
        if self._unpaced:
            return math.inf if self._origin <= self.steps < self.stop else 0
        return self._due(self.steps) - self.updates - self.pending_updates

    def may_step(self, lag: int) -> bool:
        """Whether there are steps to grant, and the updates are within `lag` steps of those granted so far."""
        ahead = self.steps + self._granted - lag
        return bool(self._free) and (self._unpaced or ahead <= self._origin or self._due(ahead) <= self.updates)

    def grant_steps(self, most: int, lag: int, before: float = math.inf) -> Grant | None:
        """No step from `before` on is granted."""
        if not self.may_step(lag) or self._free[0][0] >= before:
            return None
        most = int(min(most, before - self._free[0][0]))
        if length := self.pacing.round_steps:
            most = min(most, length - (self.steps + self._granted - self._origin) % length)
        start, stop = self._free.pop(0)
        if start + most < stop:
            self._free.insert(0, (start + most, stop))
        self._tickets += 1
        while self._starts and self._starts[0][1] not in self.outstanding:
            heapq.heappop(self._starts)
        heapq.heappush(self._starts, (start, self._tickets))
        grant = Grant(self._epoch, self._tickets, start, min(stop, start + most), floor=self._starts[0][0])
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
            "task_earned": [(*key, *totals) for key, totals in self._earned.items()],
            "not_taken": [*self.not_taken.items()],
            "stop": self.stop,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, self._free = state["steps"], state["updates"], list(state["free"])
        self._origin, self._base, self.not_taken = state["origin"], state["base"], dict(state.get("not_taken", ()))
        self.stop = state["stop"] if self._open_until else self.phase.stop - self.not_taken.get(self.phase.index, 0)
        self._earned = {(span, task): Played(*totals) for span, task, *totals in state.get("task_earned", ())}
        for span, (steps, reward) in state.get("earned", {}).items():  # The first release pooled the tasks.
            self.earn(span, {task: (steps * share, reward * share) for task, share in self.phase.weights.items()})

    def _due(self, steps: int) -> int:
        return self._base + self.pacing.updates_in(steps - self._origin)


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Disjoint ranges in order, with empty ones dropped and neighbours joined."""
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(ranges):
        if merged and merged[-1][1] == start:
            merged[-1] = (merged[-1][0], stop)
        elif start < stop:
            merged.append((start, stop))
    return merged
