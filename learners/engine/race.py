"""The rules of `control.reset: auto`: who plays when, and what follows from their earnings. It holds no network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field

from habitus.core.settings import Count, Settings, Share
from habitus.core.specs import ActingSpan, Pacing, PhaseSpec, Played, RunSpec

NEW, INHERITED = "new control", "inherited control"
_BOTH = NEW, INHERITED
_LAPS = 5
"""About as many as a race has room for."""
_FAR_BEHIND = 0.5
"""A control is far behind in a lap if it has gained less than this share of what the other has."""


class AutoResetSettings(Settings):
    library: Annotated[Count, Field(le=1000)] = 32
    """The most controls of earlier phases that `reset: auto` keeps."""
    trial: Annotated[Share, Field(gt=0, le=0.5)] = 0.05
    """The share of a phase in which they are tried, if the control has no warm-up to try them in."""
    race: Annotated[Share, Field(le=0.5)] = 0.4
    """The largest share of a phase in which the best of them and a new control both learn. 0: the trial decides."""


@dataclass(frozen=True)
class Choice:
    """A decision, with its evidence."""

    message: str
    facts: Mapping[str, Any]


@dataclass(frozen=True)
class Course:
    """Where a phase's trial and laps lie. In a lap, the new control has a turn, and then the inherited one."""

    trial_steps: int
    turn: int
    laps: int
    episode: int | None
    """The longest that an episode can be."""

    @classmethod
    def of(cls, settings: AutoResetSettings, run: RunSpec, phase: PhaseSpec, pacing: Pacing) -> "Course":
        def in_rounds(steps: float) -> int:
            return math.ceil(steps / (pacing.round_steps or 1)) * (pacing.round_steps or 1)

        limits = [run.tasks[task].time_limit for task in phase.weights]
        episode = max(filter(None, limits)) if all(limits) else None
        trial_steps = in_rounds(pacing.warmup_steps or settings.trial * phase.steps)
        room = min(settings.race * phase.steps, phase.steps - trial_steps)
        turn = max(1, room / (2 * _LAPS))
        if episode and episode <= room / 2:
            turn = max(1, round(turn / episode)) * episode
        turn = in_rounds(turn)
        return cls(trial_steps, turn, max(0, int(room // (2 * turn))), episode)

    def trial(self, players: Sequence[tuple[str, str]]) -> list[ActingSpan]:
        """Takes the policy and the name of each span. All are as long, so that their earnings can be compared."""
        steps = max(1, self.trial_steps // len(players))
        spare = max(0, self.trial_steps - steps * len(players))
        return [self._span(policy, spare + at * steps, steps, name) for at, (policy, name) in enumerate(players)]

    def lap(self, index: int) -> list[ActingSpan]:
        start = self.trial_steps + 2 * index * self.turn
        return [self._span(who, start + at * self.turn, self.turn, f"{who} {index}") for at, who in enumerate(_BOTH)]

    def _span(self, policy: str, start: int, steps: int, name: str) -> ActingSpan:
        return ActingSpan(policy, start, start + steps, name, max(1, steps // (self.episode or steps)))


@dataclass
class Race:
    """The standings of a new control and an inherited one."""

    untrained: float
    """What the new one earned in the trial."""
    tried: float
    """And the inherited one."""
    laps: list[tuple[float, float]] = field(default_factory=list)
    """What each earned in each lap, in that order."""

    @property
    def leader(self) -> str:
        """Each lap counts twice as much as the one before, and the trial as much as a lap."""
        lead = self.tried - self.untrained
        for new, inherited in self.laps:
            lead = lead / 2 + (inherited - new)
        return INHERITED if lead > 0 else NEW

    def clear(self, laps: int) -> bool:
        """Whether one has been far behind in the last `laps`, in what it has gained over an untrained control."""
        gains = [(new - self.untrained, inherited - self.untrained) for new, inherited in self.laps[-laps:]]
        gains = [pair if self.leader == NEW else pair[::-1] for pair in gains]
        return len(gains) == laps and all(ahead > 0 and behind < _FAR_BEHIND * ahead for ahead, behind in gains)


def episode_returns(spans: Sequence[Mapping[int, Played]], run: RunSpec, units: Sequence[float]) -> list[float]:
    """What an episode earns in each of some spans of equal length, or NaN in one that has no step.

    The reward of a step would not do: where each step pays 1, it is the same for a pole that falls and one that stays.
    Tasks are weighed by their reward `units`, and count only if all spans have them, unless there are none such.
    """

    def episode_return(task: int, played: Played) -> float:
        episodes = played.steps / (run.tasks[task].time_limit or played.steps)
        return played.reward / max(played.episodes, episodes)

    every = {task for span in spans for task in span}
    tasks = every.intersection(*filter(None, spans)) or every
    unit = fmean(units[task] for task in tasks) if tasks else 1
    scores = [[episode_return(task, span[task]) / units[task] for task in tasks & span.keys()] for span in spans]
    return [unit * fmean(its) if its else math.nan for its in scores]
