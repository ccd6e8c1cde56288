"""Every measure of an experiment, for each of its variants."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from habitus.analysis import metrics
from habitus.analysis.curves import EMPTY, Curve
from habitus.analysis.experiments import Experiment, Variant
from habitus.analysis.intervals import Estimate, interquartile_mean
from habitus.analysis.records import Record

Measure = Callable[[Record], float]


@dataclass(frozen=True)
class Line:
    """One measure. `task` and `phase` are None where it is of all."""

    metric: str
    task: str | None
    phase: int | None
    estimates: Sequence[Estimate]
    """In the order of the variants."""


def learning_curve(record: Record, phase: int, task: str) -> Curve:
    """The task's returns during a phase, if that phase trained it."""
    return record.returns[task].during(record.phases[phase]) if task in record.phases[phase].tasks else EMPTY


def mean_return(record: Record, phase: int, task: str) -> float:
    """The mean of that curve."""
    return learning_curve(record, phase, task).mean_until(record.phases[phase].stop - record.phases[phase].start)


def memory_bytes(record: Record) -> float:
    """What the run's retention kept in the end."""
    if record.config.get("retention", {"kind": "none"})["kind"] == "none":
        return math.nan
    return record.scalars.get("retention/memory_bytes", EMPTY).at(record.phases[-1].stop)


class Scorecard:
    def __init__(self, experiment: Experiment, references: Sequence[Record] = (), window: int = 1) -> None:
        """`references` learned from scratch. The value at the end of a phase is the mean of `window` evaluations."""
        self.experiment, self._references, self._window = experiment, references, window
        self.ranges = {task: self._range(task) for task in experiment.tasks}
        """By task, the returns that count as scores of 0 and 1."""
        smoothed = [self._returns(record) for record in experiment.records]
        self._largest = {task: max(np.abs(r[task].values).max(initial=0) for r in smoothed) for task in self.ranges}

    def summary(self) -> list[Line]:
        """Without the measures that no variant can show."""
        phases = range(len(self.experiment.records[0].phases))
        overall: dict[str, Measure] = {
            "average_performance": lambda r: metrics.average_performance(r.phases, self._scores(r, self._window)),
            "forgetting": lambda r: metrics.forgetting(r.phases, self._scores(r, self._window)),
            "forward_transfer": lambda r: metrics.forward_transfer(r.phases, self._scores(r), self._from_scratch),
            "isolated_forgetting": lambda r: metrics.isolated_forgetting(r.phases, self._returns(r), self._largest),
            "zero_shot_transfer": lambda r: metrics.zero_shot_transfer(r.phases, self._returns(r), self._largest),
            "retention": lambda r: metrics.retention(r.phases, self._returns(r)),
            "memory_bytes": memory_bytes,
        }
        lines = [
            *(
                self._line("mean_return", t, p, partial(mean_return, phase=p, task=t))
                for p, t in self.experiment.lessons
            ),
            *(self._line("regret", None, p, partial(self.phase_regret, phase=p)) for p in phases),
            *(self._line(metric, None, None, measure) for metric, measure in overall.items()),
            Line("iqm_learning_score", None, None, [*map(self._learning_iqm, self.experiment.variants)]),
            Line("iqm_final_score", None, None, [*map(self._final_iqm, self.experiment.variants)]),
        ]
        return [line for line in lines if not all(math.isnan(estimate.value) for estimate in line.estimates)]

    def matrix(self) -> list[Line]:
        """The return on each task at the end of each phase."""
        return [
            self._line("return", task, phase, partial(self._return_after, phase=phase, task=task))
            for task in self.experiment.tasks
            for phase in range(len(self.experiment.records[0].phases))
        ]

    def regret(self, record: Record) -> Curve:
        episodes = {task: record.episodes[task] for task in self.ranges}
        return metrics.cumulative_regret(episodes, {task: best for task, (_, best) in self.ranges.items()})

    def phase_regret(self, record: Record, phase: int) -> float:
        regret = self.regret(record)
        return regret.at(record.phases[phase].stop) - regret.at(record.phases[phase].start)

    def _line(self, metric: str, task: str | None, phase: int | None, measure: Measure) -> Line:
        return Line(metric, task, phase, [variant.estimate(measure) for variant in self.experiment.variants])

    def _range(self, task: str) -> tuple[float, float]:
        records = [*self.experiment.records, *(record for record in self._references if task in record.returns)]
        if best := records[0].best_returns[task]:
            return 0.0, best
        seen = np.concatenate([record.returns[task].values for record in records])
        return (float(seen.min()), float(seen.max())) if len(seen) else (math.nan, math.nan)

    def _returns(self, record: Record) -> dict[str, Curve]:
        return {task: curve.smoothed(self._window) for task, curve in record.returns.items()}

    def _return_after(self, record: Record, phase: int, task: str) -> float:
        return record.returns[task].smoothed(self._window).at(record.phases[phase].stop)

    def _score(self, record: Record, task: str) -> Curve:
        """The rate of success, or where the task reports none, the return's place in its range."""
        if len(record.successes[task].steps):
            return record.successes[task]
        returns, (low, high) = record.returns[task], self.ranges[task]
        return Curve(returns.steps, (returns.values - low) / ((high - low) or math.nan))

    def _scores(self, record: Record, window: int = 1) -> dict[str, Curve]:
        return {task: self._score(record, task).smoothed(window) for task in self.ranges}

    def _from_scratch(self, task: str, steps: int) -> float:
        return metrics.known_mean(
            self._score(record, task).during(next(p for p in record.phases if task in p.tasks)).mean_until(steps)
            for record in self._references
            if task in record.returns
        )

    def _learning_iqm(self, variant: Variant) -> Estimate:
        def score(record: Record, task: str) -> float:
            own = [phase for phase in record.phases if task in phase.tasks]
            return metrics.known_mean(self._score(record, task).during(p).mean_until(p.stop - p.start) for p in own)

        return self._iqm(variant, score)

    def _final_iqm(self, variant: Variant) -> Estimate:
        return self._iqm(variant, lambda r, task: self._score(r, task).smoothed(self._window).at(r.phases[-1].stop))

    def _iqm(self, variant: Variant, score: Callable[..., float]) -> Estimate:
        trained = dict.fromkeys(task for _, task in self.experiment.lessons)
        return interquartile_mean(np.transpose([variant.by_seed(partial(score, task=task)) for task in trained]))
