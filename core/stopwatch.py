"""Where a role's time goes."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator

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

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        outer = self._switch(stage)
        try:
            yield
        finally:
            self._switch(outer)

    def take(self) -> Seconds:
        """What has been timed since the last call."""
        self._switch(self._stage)
        seconds, self._seconds = dict(self._seconds), defaultdict(float)
        return seconds

    def _switch(self, stage: str) -> str:
        now = time.perf_counter()
        if self._since is not None:
            self._seconds[self._stage] += now - self._since
        previous, self._stage, self._since = self._stage, stage, now
        return previous
