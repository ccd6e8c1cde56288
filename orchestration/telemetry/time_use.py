"""Where a run's time goes, and which role holds it back."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping

from habitus.core.stopwatch import Seconds

ByRole = Mapping[str, Seconds]

_PERIODS = 5
_CAUSES = {
    "learners": [("learners", "updating")],
    "actors": [("actors", "acting"), ("actors", "simulating")],
    # Shards hold a run back by keeping their callers waiting.
    "replay": [("learners", "sampling"), ("actors", "inserting")],
}


class TimeUse:
    """Seconds by role and stage, summed over the role's processes."""

    def __init__(self, earlier: ByRole) -> None:
        self.total = _sum([earlier])
        self._periods: deque[ByRole] = deque(maxlen=_PERIODS)
        self._current = _sum([])

    def add(self, role: str, seconds: Seconds) -> None:
        for stage, value in seconds.items():
            self.total[role][stage] += value
            self._current[role][stage] += value

    def end_period(self) -> ByRole:
        """Each stage's share of its role's time since the last call."""
        self._periods.append(self._current)
        self._current = _sum([])
        return shares(self._periods[-1])

    def bottleneck(self, lately: bool) -> str | None:
        """The busiest of learners, actors and replay. None before the first update."""
        found = shares(_sum(self._periods) if lately else self.total)
        if "learners" not in found:
            return None
        return max(_CAUSES, key=lambda cause: sum(found.get(role, {}).get(stage, 0) for role, stage in _CAUSES[cause]))

    def rounded(self) -> ByRole:
        return {role: {stage: round(s, 3) for stage, s in stages.items()} for role, stages in self.total.items()}


def shares(seconds: ByRole) -> ByRole:
    totals = {role: sum(stages.values()) for role, stages in seconds.items()}
    return {role: {stage: s / total for stage, s in seconds[role].items()} for role, total in totals.items() if total}


def _sum(parts: Iterable[ByRole]) -> defaultdict[str, defaultdict[str, float]]:
    total: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for part in parts:
        for role, stages in part.items():
            for stage, value in stages.items():
                total[role][stage] += value
    return total
