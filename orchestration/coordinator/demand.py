"""How many actors the learners can keep up with."""

import math
from collections import deque
from dataclasses import dataclass

_HEADROOM = 1.2


@dataclass
class Rate:
    """Work done for each second spent on it, which is what a role could do if it never waited."""

    work: float = 0.0
    seconds: float = 0.0

    def add(self, work: float, seconds: float) -> None:
        self.work += work
        self.seconds += seconds

    def take(self) -> float:
        """The rate since it was last taken."""
        rate = self.work / self.seconds
        self.work = self.seconds = 0.0
        return rate


class Demand:
    """The count at most doubles, as rates change when processes share CPUs. It falls only for a clear surplus that
    has lasted `patience` measurements, as a new actor takes seconds to start, and a new node minutes."""

    def __init__(self, patience: int) -> None:
        self._needed: deque[float] = deque(maxlen=patience)

    def actors(self, current: int, actor_steps: float, learner_steps: float, least: int, most: int) -> int:
        """From the steps a second that one actor can make and that the learners can consume."""
        needed = _HEADROOM * learner_steps / actor_steps
        self._needed.append(needed)
        if needed > current:
            current = math.ceil(min(needed, 2 * current))
        elif max(self._needed) < 0.75 * current:
            current = math.ceil(max(self._needed))
        return max(least, min(current, most))
