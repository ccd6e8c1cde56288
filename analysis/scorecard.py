"""Every measure of an experiment, for each of its variants."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce

import numpy as np

from habitus.analysis import metrics
from habitus.analysis.curves import EMPTY, Curve
from habitus.analysis.experiments import Experiment, Measure, Variant
from habitus.analysis.intervals import Estimate, interquartile_mean
from habitus.analysis.records import Record
from habitus.analysis.references import References
from habitus.analysis.scores import Scorings

_MEMORY = "retention/memory_bytes"


@dataclass(frozen=True)
class Line:
    """One measure. `task` and `phase` are None where it is of all."""

    metric: str
    task: str | None
    phase: int | None
    estimates: Sequence[Estimate]
    """In the order of the variants."""
    seeds: Sequence[int]
    """Likewise, how many seeds should have a value: none, if the measure does not apply."""


def learning_curve(record: Record, phase: int, task: str) -> Curve:
    """The task's returns during a phase, if that phase trained it."""
    return record.returns[task].during(record.phases[phase]) if task in record.phases[phase].tasks else EMPTY


def mean_return(record: Record, phase: int, task: str) -> float | None:
    """The mean of that curve."""
    span = record.phases[phase]
    return learning_curve(record, phase, task).mean_until(span.stop - span.start) if task in span.tasks else None


def memory_bytes(record: Record) -> float | None:
    """What the run's retention kept in the end."""
    if record.settings.get("retention.kind", "none") == "none" and _MEMORY not in record.scalars:
        return None
    last = record.phases[-1]
    return record.scalars.get(_MEMORY, EMPTY).during(last).at(last.stop - last.start)


class Scorecard:
    def __init__(self, experiment: Experiment, references: Sequence[Record] = (), window: int = 1) -> None:
        """`references` learned from scratch. The value at the end of a phase is the mean of `window` evaluations."""
        self.experiment, self._window = experiment, window
        self.scorings = Scorings(experiment.tasks, list(dict.fromkeys([*experiment.records, *references])))
        self._references = References(references, self.scorings) if references else None
        self._returns = cache(self._smoothed_returns)
        self._largest = cache(self._largest_return)

    def summary(self) -> list[Line]:
        """Without the measures that apply to no variant."""
        phases = range(len(self.experiment.records[0].phases))
        overall: dict[str, Measure] = {
            "average_performance": lambda r: metrics.average_performance(r.phases, self._scores(r, self._window)),
            "forgetting": lambda r: metrics.forgetting(r.phases, self._scores(r, self._window)),
            "forward_transfer": self._forward_transfer,
            "later_learning_score": lambda r: metrics.later_learning_score(r.phases, self._scores(r)),
            "isolated_forgetting": lambda r: metrics.isolated_forgetting(r.phases, self._returns(r), self._units(r)),
            "zero_shot_transfer": lambda r: metrics.zero_shot_transfer(r.phases, self._returns(r), self._units(r)),
            "retention": lambda r: metrics.retention(r.phases, self._returns(r)),
        }
        if any(_MEMORY in record.scalars for record in self.experiment.records):
            overall["memory_bytes"] = memory_bytes
        unfinished = [Estimate(v.unfinished, math.nan, math.nan, len(v.seeds)) for v in self.experiment.variants]
        marked = Line("unfinished_runs", None, None, unfinished, [estimate.seeds for estimate in unfinished])
        lines = [
            *[marked] * any(estimate.value for estimate in unfinished),
            *(
                self._line("mean_return", t, p, partial(mean_return, phase=p, task=t))
                for p, t in self.experiment.trained
            ),
            *(self._line("regret", None, p, partial(self.phase_regret, phase=p)) for p in phases),
            *(self._line(metric, None, None, measure) for metric, measure in overall.items()),
            self._iqm("iqm_learning_score", self._learning_score),
            self._iqm("iqm_final_score", lambda r, task: self._score(r, task, self._window).at(r.phases[-1].stop)),
        ]
        return [line for line in lines if any(line.seeds)]

    def matrix(self) -> list[Line]:
        """The return on each task at the end of each phase."""
        return [
            self._line("return", task, phase, partial(self._return_after, phase=phase, task=task))
            for task in self.experiment.tasks
            for phase in range(len(self.experiment.records[0].phases))
        ]

    def mean_score(self, record: Record, present: bool) -> Curve:
        """Over the tasks that the run trains, or those of the `present` phase, wherever all of them were evaluated."""
        scores, everything = self._scores(record), {task for phase in record.phases for task in phase.tasks}
        points = {}
        for phase in record.phases:
            curves = [scores[task] for task in (phase.tasks if present else sorted(everything))]
            for step in reduce(np.intersect1d, (curve.steps for curve in curves)).tolist():
                if phase.start < step <= phase.stop or step == phase.start == 0:
                    points[step] = metrics.whole_mean(curve.at(step) for curve in curves)
        return Curve.of([*points], [*points.values()])

    def regret(self, record: Record) -> Curve:
        tops = {task: self.scorings.of(record, task).top for task in record.best_returns}
        return metrics.cumulative_regret(record.episodes, tops, record.phases[-1].stop)

    def phase_regret(self, record: Record, phase: int) -> float:
        """NaN if no episode ended in the phase."""
        span = record.phases[phase]
        shortfalls = [
            self.scorings.of(record, task).top - earned
            for task in span.tasks
            for step, earned in record.episodes[task]
            if span.start < step <= span.stop
        ]
        return math.fsum(shortfalls) if shortfalls else math.nan

    def notes(self) -> Iterator[str]:
        """Why values of `summary` and `matrix` are missing, and what else their reader has to know."""
        yield from self.experiment.notes()
        yield from self.scorings.notes
        records, short = self.experiment.records, set()
        for record in records:
            self._forward_transfer(record)
            yield from record.gaps()
            if failed := record.failed_training_episodes:
                yield f"In {record.path}, {failed:,} training episodes failed, and regret does not count them."
            for at, phase in enumerate(record.phases):
                if phase.stop > record.reached:
                    break
                if math.isnan(self.phase_regret(record, at)):
                    yield f"In {record.path}, phase {at} has no regret, because it lacks whole training episodes."
                short |= {at for task in phase.tasks if len(record.returns[task].during(phase).steps) < self._window}
            for task, then, _ in metrics.retained(record.phases, self._returns(record)):
                if then <= 0:
                    yield f"Retention is a ratio, so it is missing in runs where {task} ends its phase at 0 or below."
        if any(_MEMORY in record.scalars for record in records):
            for record in (record for record in records if record.finished and math.isnan(memory_bytes(record) or 0)):
                yield f"In {record.path}, TensorBoard's logs do not say how many bytes the retention kept."
        if short and self._window > 1:
            phases = ", ".join(map(str, sorted(short)))
            yield f"A window stays within its phase, and these have fewer than {self._window} evaluations: {phases}."
        yield from self._references.notes if self._references else ()

    def _line(self, metric: str, task: str | None, phase: int | None, measure: Measure) -> Line:
        estimates, seeds = zip(*(variant.estimate(measure) for variant in self.experiment.variants), strict=True)
        return Line(metric, task, phase, estimates, seeds)

    def _smoothed_returns(self, record: Record) -> dict[str, Curve]:
        return {task: curve.smoothed(self._window, record.phases) for task, curve in record.returns.items()}

    def _return_after(self, record: Record, phase: int, task: str) -> float | None:
        return self._returns(record)[task].at(record.phases[phase].stop) if task in record.returns else None

    def _units(self, record: Record) -> dict[str, float]:
        return {task: self._largest(task, id(self.scorings.of(record, task))) for task in record.returns}

    def _largest_return(self, task: str, scoring: int) -> float:
        """In absolute value, among the runs that define the task alike."""
        alike = [r for r in self.experiment.records if task in r.returns and id(self.scorings.of(r, task)) == scoring]
        return float(np.nanmax(np.abs(np.concatenate([[0], *(self._returns(r)[task].values for r in alike)]))))

    def _score(self, record: Record, task: str, window: int = 1) -> Curve:
        return self.scorings.of(record, task).scores(record).smoothed(window, record.phases)

    def _scores(self, record: Record, window: int = 1) -> dict[str, Curve]:
        return {task: self._score(record, task, window) for task in record.returns}

    def _forward_transfer(self, record: Record) -> float | None:
        if self._references is None:
            return None
        return metrics.forward_transfer(record.phases, self._scores(record), partial(self._references.area, record))

    def _learning_score(self, record: Record, task: str) -> float:
        scores, trained_in = self._score(record, task), [phase for phase in record.phases if task in phase.tasks]
        return metrics.whole_mean(scores.during(phase).mean_until(phase.stop - phase.start) for phase in trained_in)

    def _iqm(self, metric: str, score: Callable[..., float]) -> Line:
        trained, variants = dict.fromkeys(task for _, task in self.experiment.trained), self.experiment.variants

        def estimate(variant: Variant) -> Estimate:
            return interquartile_mean(np.transpose([variant.by_seed(partial(score, task=task)) for task in trained]))

        return Line(metric, None, None, [*map(estimate, variants)], [len(variant.seeds) for variant in variants])
