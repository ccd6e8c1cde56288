"""Sizes grants by time: longer ones for a large fleet, and in a synchronous round, shorter ones for a slow actor."""

import math
from collections.abc import Sequence
from statistics import fmean

SMALL_FLEET = 16
_SLOW = 2 / 3
"""An actor is slow if it has under this share of the fastest one's rate."""


class Stretch:
    """By how much grants are lengthened, so that all actors together deliver at most `most` a second.

    It reckons with what the actors could make. What they do make would not do, since it is low while there are too
    many messages. Only if the learners hold them back does that count instead.
    """

    def __init__(self, most: float, now: float) -> None:
        self._most, self._since = most, now
        self._deliveries = self._steps = 0
        self._ceiling = math.inf
        self.held_back = False
        """To be set when an actor is free, and there is no step to grant."""

    def delivered(self, steps: int, actors: int, now: float) -> None:
        """A rate is taken over two deliveries of each actor, since those that began together deliver together."""
        self._deliveries, self._steps = self._deliveries + 1, self._steps + steps
        if self._deliveries >= 2 * actors and now > self._since + 1:
            self._ceiling = self._steps / (now - self._since) if self.held_back else math.inf
            self._deliveries, self._steps, self._since, self.held_back = 0, 0, now, False

    def factor(self, size: int, rates: Sequence[float | None]) -> int:
        """`rates` has each actor's steps a second, where that is known."""
        if len(rates) <= SMALL_FLEET or not (known := [rate for rate in rates if rate]):
            return 1
        return max(1, math.ceil(min(self._ceiling, fmean(known) * len(rates)) / (self._most * size)))


def round_shares(steps: int, rates: Sequence[float | None], size: int, unit: int) -> list[int]:
    """The size of each actor's grants in a round of so many steps, such that all take equally long.

    They are multiples of `unit`, and at most `size`, which all have unless one actor is slow.
    """
    known = [rate for rate in rates if rate]
    if len(known) < max(2, len(rates)) or min(known) >= _SLOW * max(known):
        return [size] * len(rates)
    shares = [steps * rate / sum(known) for rate in known]
    turns = math.ceil(max(shares) / size)
    return [min(size, unit * math.ceil(share / turns / unit)) for share in shares]
