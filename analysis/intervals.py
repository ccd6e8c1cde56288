"""Means over seeds, with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from habitus.analysis.curves import Curve
from habitus.analysis.metrics import whole_mean

_RESAMPLES = 2000
_MOST_POINTS = 200


class Estimate(NamedTuple):
    """From one seed there is no interval, and `low` and `high` are NaN."""

    value: float
    low: float
    high: float
    seeds: int


def student_mean(values: ArrayLike) -> Estimate:
    """Of the values that are not NaN, which `seeds` counts."""
    known = np.asarray(values, float)
    known = known[~np.isnan(known)]
    if len(known) < 2:
        return Estimate(float(known[0]) if len(known) else np.nan, np.nan, np.nan, len(known))
    mean, half = whole_mean(known), known.std(ddof=1) / len(known) ** 0.5 * stats.t.ppf(0.975, len(known) - 1)
    return Estimate(float(mean), float(mean - half), float(mean + half), len(known))


def interquartile_mean(scores: ArrayLike) -> Estimate:
    """Of [seeds, tasks] scores, with a bootstrap that draws seeds for each task apart (Agarwal et al., 2021).

    A seed that lacks a score is left out whole, so that every task has the same weight.
    """
    table = np.asarray(scores, float)
    table = table[~np.isnan(table).any(1)]
    seeds, tasks = table.shape
    value = float(stats.trim_mean(table, 0.25, axis=None)) if seeds else np.nan
    if seeds < 2:
        return Estimate(value, np.nan, np.nan, seeds)
    drawn = table[np.random.default_rng(0).integers(seeds, size=(_RESAMPLES, seeds, tasks)), np.arange(tasks)]
    low, high = np.percentile(stats.trim_mean(drawn.reshape(_RESAMPLES, -1), 0.25, axis=1), [2.5, 97.5])
    return Estimate(value, float(low), float(high), seeds)


@dataclass(frozen=True)
class Band:
    """The curves of several seeds, at the same steps."""

    steps: np.ndarray
    by_seed: np.ndarray
    """[seeds, steps]; NaN where one of a seed's curves does not reach, or has a missing value."""

    @classmethod
    def of(cls, curves: Sequence[Sequence[Curve]]) -> "Band":
        """Each seed may have several curves, which are averaged first."""
        steps = np.unique(np.concatenate([curve.steps for seed_curves in curves for curve in seed_curves]))
        steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _MOST_POINTS)).round().astype(int)]
        rows = [
            [np.interp(steps, c.steps, c.values, np.nan, np.nan) for c in seed_curves if len(c.steps)]
            for seed_curves in curves
        ]
        means = [np.mean(seed_rows, axis=0) for seed_rows in rows if seed_rows]
        return cls(steps, np.array(means).reshape(len(means), len(steps)))

    @property
    def estimates(self) -> list[Estimate]:
        return [*map(student_mean, self.by_seed.T)]

    def edges(self, spread: str) -> np.ndarray:
        """[low | high, steps]: the 95% interval, a standard error to each side, or the range of the seeds."""
        mean, low, high, seeds = np.transpose(self.estimates)
        if spread == "range":
            return np.array([np.fmin.reduce(self.by_seed), np.fmax.reduce(self.by_seed)])
        if spread == "se":
            error = (high - mean) / stats.t.ppf(0.975, seeds - 1)
            return np.array([mean - error, mean + error])
        return np.array([low, high])
