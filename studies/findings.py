"""What a study finds, and how a claim is judged."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from habitus.analysis.figures import Bars, Picture
from habitus.analysis.intervals import student_mean
from habitus.analysis.report import describe, plain

BySeed = Mapping[str, ArrayLike]
"""A value for each seed, by name."""
Test = Callable[[np.ndarray, np.ndarray], Any]

_TESTS = {stats.ttest_rel: "paired t-test", stats.wilcoxon: "Wilcoxon", stats.f_oneway: "ANOVA"}


@dataclass(frozen=True)
class Claim:
    claim: str
    published: str
    ours: str
    verdict: str


@dataclass(frozen=True)
class Findings:
    measures: Mapping[str, BySeed]
    claims: Sequence[Claim]
    panels: Sequence[Picture]
    columns: int = 3
    """The most panels in a row of the figure."""

    @classmethod
    def of_bars(cls, claims: Sequence[Claim], *bars: Bars) -> "Findings":
        """Whose measures are what its bars show."""
        measures = {
            _one_line(f"{chart.title}: {chart.x}"): {_one_line(name): values for name, values in chart.values.items()}
            for chart in bars
        }
        return cls(measures, claims, bars)

    @classmethod
    def join(cls, parts: Sequence["Findings"]) -> "Findings":
        measures = {name: values for part in parts for name, values in part.measures.items()}
        return cls(measures, [c for part in parts for c in part.claims], [p for part in parts for p in part.panels])

    def as_json(self) -> dict[str, Any]:
        measures = {
            measure: {name: plain(student_mean(values)) for name, values in by_name.items()}
            for measure, by_name in self.measures.items()
        }
        return {"claims": [vars(claim) for claim in self.claims], "measures": measures}


def judge(claim: str, published: str, values: BySeed, higher: Sequence[str], lower: Sequence[str]) -> Claim:
    """The claim that each of `higher` exceeds each of `lower`, by the 95% interval of their difference over seeds.

    It has `held` if every interval lies above 0, `failed` if one lies below, and is otherwise `unclear`.
    """
    gaps = [student_mean(np.subtract(values[a], values[b])) for a in higher for b in lower]
    verdict = (
        "held" if all(gap.low > 0 for gap in gaps) else "failed" if any(gap.high < 0 for gap in gaps) else "unclear"
    )
    ours = "; ".join(f"{name} {_described(values[name])}" for name in [*higher, *lower])
    return Claim(claim, published, ours, verdict)


def effect(claim: str, published: str, higher: ArrayLike, lower: ArrayLike = 0, test: Test = stats.ttest_rel) -> Claim:
    """The claim that `higher` exceeds `lower` over seeds, by a two-sided `test` of SciPy's at the 5% level."""
    higher, lower = np.broadcast_arrays(np.asarray(higher, float), np.asarray(lower, float))
    gap = student_mean(higher - lower)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Every seed may give the same value.
        p = test(higher, lower).pvalue
    verdict = "unclear" if not p < 0.05 else "held" if gap.value > 0 else "failed"
    sides = f"{higher.mean():.3g} against {lower.mean():.3g}: " * bool(lower.any())
    return Claim(claim, published, f"{sides}{_described(higher - lower)}; {_TESTS[test]} p = {p:.2g}", verdict)


def agrees(claim: str, source: str, published: tuple[float, float], values: ArrayLike) -> Claim:
    """The claim that the mean of `values` is a published mean, within 3 of their combined standard errors."""
    (mean, error), ours = published, student_mean(values)
    close = abs(ours.value - mean) < 3 * np.hypot(error, stats.sem(values))
    return Claim(claim, f"{source}: {mean:,.0f}", _described(values), "held" if close else "failed")


def at_least(claim: str, values: ArrayLike, bound: float) -> Claim:
    """An aim of our own: that the mean of `values` reaches `bound`, by its 95% interval."""
    ours = student_mean(values)
    verdict = "held" if ours.low >= bound else "failed" if ours.high < bound else "unclear"
    return Claim(claim, "our aim", _described(values), verdict)


def best(claim: str, published: str, values: BySeed, name: str) -> Claim:
    """The claim that `name` exceeds all the others."""
    return judge(claim, published, values, [name], others(values, name))


def others(values: BySeed, *names: str) -> list[str]:
    return [name for name in values if name not in names]


def _described(values: ArrayLike) -> str:
    return describe(student_mean(values), np.size(values))


def _one_line(text: str) -> str:
    return text.replace("\n", " ")
