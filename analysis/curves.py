"""One run's values against its steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Phase:
    """The tasks that were trained in the steps (start, stop]."""

    start: int
    stop: int
    tasks: tuple[str, ...]


@dataclass(frozen=True)
class Curve:
    steps: np.ndarray
    """Strictly rising."""
    values: np.ndarray
    """NaN where a value is missing, which makes all that is computed from it missing too."""

    @classmethod
    def of(cls, steps: ArrayLike, values: ArrayLike) -> "Curve":
        """The mean of the values at each step."""
        unique, places = np.unique(np.asarray(steps, int), return_inverse=True)
        return cls(unique, np.bincount(places, np.asarray(values, float)) / np.bincount(places))

    def at(self, step: int) -> float:
        """The last value by `step`; NaN if there is none."""
        return float(np.append(np.nan, self.values)[np.searchsorted(self.steps, step, side="right")])

    def during(self, phase: Phase) -> "Curve":
        """With steps counted from the start of the phase. The value at that start belongs to the phase before."""
        inside = (self.steps > phase.start) & (self.steps <= phase.stop)
        return Curve(self.steps[inside] - phase.start, self.values[inside])

    def mean_until(self, stop: int) -> float:
        """Each value stands for the steps since the one before. NaN if the curve ends short of `stop`."""
        if not len(self.steps) or self.steps[-1] < stop:
            return np.nan
        spans = np.diff(np.minimum(self.steps, stop), prepend=0)
        return float(spans[spans > 0] @ self.values[spans > 0] / stop)

    def smoothed(self, window: int, phases: Sequence[Phase] = ()) -> "Curve":
        """Each value becomes the mean of the last `window`, or of as many as there are in its phase."""
        if window == 1:
            return self
        places = np.searchsorted([phase.start for phase in phases], self.steps)
        firsts = np.searchsorted(places, places).tolist()
        means = [self.values[max(first, at + 1 - window) : at + 1].mean() for at, first in enumerate(firsts)]
        return Curve(self.steps, np.array(means))


EMPTY = Curve(np.zeros(0, int), np.zeros(0))
