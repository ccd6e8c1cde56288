"""One run's values against its steps."""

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
        return float(np.diff(np.minimum(self.steps, stop), prepend=0) @ self.values / stop)

    def smoothed(self, window: int) -> "Curve":
        """Each value becomes the mean of the last `window`, or of as many as there are."""
        totals, ends = np.append(0, self.values.cumsum()), np.arange(1, len(self.values) + 1)
        starts = np.maximum(0, ends - window)
        return Curve(self.steps, (totals[ends] - totals[starts]) / (ends - starts))


EMPTY = Curve(np.zeros(0, int), np.zeros(0))
