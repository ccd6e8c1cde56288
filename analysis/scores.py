"""Turns the returns of a task into scores from 0 to 1."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from habitus.analysis.curves import Curve
from habitus.analysis.records import Record
from habitus.analysis.settings import definition, task_settings
from habitus.core.numbers import readable

_ROUNDING = 1e-5
"""The share by which a sum of float32 rewards may pass the best return."""


@dataclass(frozen=True)
class Scoring:
    """Of one task, as some runs define it."""

    task: str
    best: float | None
    low: float
    high: float
    """The returns that score 0 and 1."""
    top: float
    """The return from which regret counts, which no training episode is above."""
    reporting: int
    """How many of the runs report success."""
    runs: int
    given: bool = False
    """Whether the range is the task's `score_range`."""

    @classmethod
    def of(cls, task: str, best: float | None, records: Sequence[Record]) -> "Scoring":
        evaluated = np.concatenate([[math.nan if best is None else best], *(r.returns[task].values for r in records)])
        low, high = np.fmin.reduce(evaluated), np.fmax.reduce(evaluated)
        top = np.fmax.reduce([high, *(earned for record in records for _, earned in record.episodes[task])])
        if given := task_settings(records[0].config, task).get("score_range"):
            return cls(task, best, given[0], given[1], float(np.fmax(top, given[1])), 0, len(records), given=True)
        low = min(low, 0) if best is not None and best > 0 else low
        reporting = sum(task in record.tasks_with_success for record in records)
        return cls(task, best, float(low), float(high), float(top), reporting, len(records))

    def place(self, returns: np.ndarray) -> np.ndarray:
        if self.high == self.low:  # All are equal: to the best return, if there is one.
            return np.where(np.isnan(returns), math.nan, float(self.best is not None))
        return np.clip((returns - self.low) / (self.high - self.low), 0, 1)

    def scores(self, record: Record) -> Curve:
        if self.reporting == self.runs:
            return record.successes[self.task]
        return Curve(record.returns[self.task].steps, self.place(record.returns[self.task].values))

    def notes(self) -> Iterator[str]:
        task, best, low = self.task, self.best, readable(self.low)
        if 0 < self.reporting < self.runs:
            yield f"Only {self.reporting} of {self.runs} runs report success on {task}, so all are scored by return."
        if best is not None and self.top - best > _ROUNDING * max(abs(best), best - self.low):
            yield (
                f"The best return of {task} is given as {readable(best)}, but that is exceeded: an episode earned "
                f"{readable(self.top)} or more. Scores count up to {readable(self.high)}, and regret from "
                f"{readable(self.top)}."
            )
        if self.reporting == self.runs or self.given:
            return
        if best is None and self.low == self.high:
            yield f"Every evaluation of {task} is {low} and its best return is unknown, so it scores 0 in every run."
        elif best is not None and self.low < min(0, best):
            yield f"The returns of {task} go below 0, so a score of 0 is the lowest evaluation of these runs, {low}."


class Scorings:
    """Those of all tasks. Runs share one if they define the task alike, and do not disagree on its best return."""

    def __init__(self, tasks: Sequence[str], records: Sequence[Record]) -> None:
        self._found: dict[tuple[Record, str], Scoring] = {}
        self.notes: list[str] = []
        for task in tasks:
            groups = list(_alike(task, [record for record in records if task in record.best_returns]))
            if len(groups) > 1:
                self.notes.append(
                    f"These runs give the name {task} to {len(groups)} tasks, whose settings or best returns differ. "
                    "Each is scored in its own range, so the variants' scores and regrets may not be comparable."
                )
            for best, group in groups:
                scoring = Scoring.of(task, best, group)
                self._found |= {(record, task): scoring for record in group}
                self.notes += scoring.notes()

    def of(self, record: Record, task: str) -> Scoring:
        return self._found[record, task]


def _alike(task: str, records: Sequence[Record]) -> Iterator[tuple[float | None, list[Record]]]:
    groups = defaultdict(list)
    for record in records:
        groups[definition(record.config, task)].append(record)
    for group in groups.values():
        bests = dict.fromkeys(record.best_returns[task] for record in group)
        if len(known := [best for best in bests if best is not None]) == 1:
            yield known[0], group
        else:
            yield from ((best, [record for record in group if record.best_returns[task] == best]) for best in bests)
