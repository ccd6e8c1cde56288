"""Where a role's time goes."""

import time
from collections import defaultdict

Seconds = dict[str, float]
"""By the name of a stage of work."""
WAITING = "waiting"


def busy(seconds: Seconds) -> float:
    return sum(seconds.values()) - seconds.get(WAITING, 0)


class Stopwatch:
    """Gives each instant to one stage: the innermost that is being timed, or else `otherwise`.

    It starts with the first stage that is timed.
    """

    def __init__(self, otherwise: str = WAITING) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._stage = otherwise
        self._since: float | None = None

    def timing(self, stage: str) -> "Timing":
        return Timing(self, stage)

    def take(self) -> Seconds:
        """What has been timed since the last call."""
        self.switch(self._stage)
        seconds, self._seconds = dict(self._seconds), defaultdict(float)
        return seconds

    def switch(self, stage: str) -> str:
        now = time.perf_counter()
        if self._since is not None:
            self._seconds[self._stage] += now - self._since
        previous, self._stage, self._since = self._stage, stage, now
        return previous


class Timing:
    """Its blocks are that stage's. It may be used again, and costs little enough to go around each step."""

    def __init__(self, stopwatch: Stopwatch, stage: str) -> None:
        self._stopwatch, self._stage = stopwatch, stage

    def __enter__(self) -> None:
        self._outer = self._stopwatch.switch(self._stage)

    def __exit__(self, *_: object) -> None:
        self._stopwatch.switch(self._outer)
