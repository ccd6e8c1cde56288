"""How a claim is judged, by the 95% interval over seeds of the difference that it asserts."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from habitus.analysis.intervals import Estimate, student_mean
from habitus.analysis.report import describe
from habitus.core.numbers import readable

BySeed = Mapping[str, ArrayLike]
"""A value for each seed, by name."""
Test = Callable[[np.ndarray, np.ndarray], Any]

NOMINAL = 0.25
"""The size of an effect that is published only as a plot, as a share of its measure's scale."""
_TESTS = {stats.wilcoxon: "Wilcoxon", stats.f_oneway: "ANOVA"}
_POWER = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)


@dataclass(frozen=True)
class Claim:
    claim: str
    published: str
    ours: str
    verdict: str
    shortfall: float | None = None
    """If it is unclear, how many times as many seeds would decide it, four times in five."""


def effect(
    claim: str,
    published: str,
    higher: ArrayLike,
    lower: ArrayLike = 0,
    *,
    size: float | None = None,
    scale: float | None = None,
    test: Test | None = None,
) -> Claim:
    """The claim that `higher` exceeds `lower`, seed by seed.

    It has `held` if the interval lies above 0, and has `failed` if it lies below. Otherwise it is `absent` if the
    interval lies below half of the effect's size, and `unclear` if not.

    Args:
        size: That of the published effect, in our units. Without one, it is a quarter of `scale`.
        scale: By default, the larger of the two means.
        test: A published test of SciPy's, whose p is then reported too.
    """
    higher, lower = np.broadcast_arrays(np.asarray(higher, float), np.asarray(lower, float))
    gap, means = student_mean(higher - lower), [student_mean(side).value for side in (higher, lower)]
    half = (size or NOMINAL * (scale or max(map(abs, means)))) / 2
    verdict = "held" if gap.low > 0 else "failed" if gap.high < 0 else "absent" if gap.high < half else "unclear"
    ours = f"{readable(means[0])} against {readable(means[1])}: " * bool(lower.any()) + _described(higher - lower)
    if test:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Every seed may give the same value.
            ours += f"; {_TESTS[test]} p = {test(higher, lower).pvalue:.2g}"
    ours += "; under half the published size" * bool(size and verdict == "held" and gap.high < half)
    return _judged(Claim(claim, published, ours, verdict), gap, max(abs(gap.value), half - gap.value))


def beats(
    claim: str,
    published: str,
    values: BySeed,
    name: str,
    rivals: Iterable[str] | Mapping[str, float] | None = None,
    *,
    lowest: bool = False,
    scale: float | None = None,
) -> list[Claim]:
    """A claim for each rival, whose name fills the `{}` of `claim`. A joint verdict would hide the parts that hold.

    Args:
        rivals: By default, all the others. A mapping gives each published effect, as a share of the rival's value.
        lowest: Whether it is better to be lower.
    """
    claims = []
    for rival in [other for other in values if other != name] if rivals is None else rivals:
        sides = [values[name], values[rival]][:: -1 if lowest else 1]
        size = rivals[rival] * abs(student_mean(values[rival]).value) if isinstance(rivals, Mapping) else None
        claims.append(effect(claim.format(rival), published, *sides, size=size, scale=scale))
    return claims


def at_least(claim: str, published: str, values: ArrayLike, bound: ArrayLike) -> Claim:
    """The claim that `values` reach `bound`, which may be one number or one for each seed."""
    gap = student_mean(np.subtract(values, bound))
    verdict = "held" if gap.low >= 0 else "failed" if gap.high < 0 else "unclear"
    means = [readable(student_mean(np.ravel(side)).value) for side in (values, bound)]
    paired = f"{means[0]} against {means[1]}: {_described(np.subtract(values, bound))}"
    ours = paired if np.ndim(bound) else f"{_described(values)}, against {means[1]}"
    return _judged(Claim(claim, published, ours, verdict), gap, abs(gap.value))


def agrees(claim: str, source: str, published: tuple[float, float], values: ArrayLike) -> Claim:
    """The claim that the mean of `values` is a published mean, within 3 of their combined standard errors."""
    (mean, error), ours = published, student_mean(values)
    close = abs(ours.value - mean) < 3 * np.hypot(error, stats.sem(values))
    return exact(claim, f"{source}: {mean:,.0f}", _described(values), close)


def exact(claim: str, published: str, ours: str, holds: bool) -> Claim:
    """One that needs no interval."""
    return Claim(claim, published, ours, "held" if holds else "failed")


def less_by(share: float, values: ArrayLike) -> np.ndarray:
    """Lowered by that share of their size, whatever their sign."""
    lowered: np.ndarray = np.subtract(values, share * np.abs(values))
    return lowered


def _judged(claim: Claim, gap: Estimate, margin: float) -> Claim:
    """`margin` is how far the mean is from the bound that it would clear first."""
    if claim.verdict != "unclear" or not (margin > 0 and gap.high > gap.low):
        return claim
    error = (gap.high - gap.value) / stats.t.ppf(0.975, gap.seeds - 1)
    # Student's interval needs about two seeds more than a normal one.
    seeds = max(gap.seeds + 1, math.ceil(gap.seeds * (_POWER * error / margin) ** 2) + 2)
    return replace(claim, shortfall=seeds / gap.seeds)


def _described(values: ArrayLike) -> str:
    return describe(student_mean(values), np.size(values))
