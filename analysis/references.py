"""How well a task is learned from scratch, for forward transfer."""

import math
from collections.abc import Sequence

from habitus.analysis.metrics import whole_mean
from habitus.analysis.records import Record
from habitus.analysis.scores import Scoring, Scorings
from habitus.analysis.settings import Differences, of_variant


class References:
    def __init__(self, records: Sequence[Record], scorings: Scorings) -> None:
        self._records, self._scorings = records, scorings
        self._areas: dict[tuple[int, int], float] = {}
        self.notes: list[str] = []
        """On the areas that have been asked for."""

    def area(self, record: Record, task: str, steps: int) -> float:
        """The references' mean score in their first `steps` of the task as `record` defines it."""
        scoring = self._scorings.of(record, task)
        if (key := (id(scoring), steps)) not in self._areas:
            self._areas[key] = self._mean_area(scoring, steps)
        return self._areas[key]

    def _mean_area(self, scoring: Scoring, steps: int) -> float:
        task = scoring.task
        trained = [record for record in self._records if any(task in phase.tasks for phase in record.phases)]
        areas = {record: area for record in trained if not math.isnan(area := self._area(record, scoring, steps))}
        if not areas:
            self.notes.append(f"There is no forward transfer without a reference for {steps:,} steps of {task}.")
            return math.nan
        pooled = Differences.of({"": [of_variant(record.settings) for record in areas]})
        if keys := [key for key, (values,) in pooled.values.items() if " or " in values]:
            self.notes.append(f"The references for {task} are averaged, although they differ in {', '.join(keys)}.")
        if (mean := whole_mean(areas.values())) == 1:
            self.notes.append(
                f"The references score 1 on {task} throughout, which leaves nothing to gain. It counts as a forward "
                "transfer of 0 in a run that does the same, and any other run has no forward transfer."
            )
        return mean

    def _area(self, record: Record, scoring: Scoring, steps: int) -> float:
        task, unused = scoring.task, f"Left out {record.path} as a reference for {scoring.task}"
        if self._scorings.of(record, task) is not scoring:
            self.notes.append(f"{unused} in runs that define that task otherwise.")
            return math.nan
        phase = next(phase for phase in record.phases if task in phase.tasks)
        curve = scoring.scores(record).during(phase)
        if math.isnan(area := curve.mean_until(steps)):
            self.notes.append(f"{unused}: it has no whole curve of {steps:,} steps.")
            return math.nan
        if steps not in curve.steps:
            self.notes.append(
                f"The reference {record.path} has no evaluation {steps:,} steps into {task}, so a later one stands "
                "for it, which can lower forward transfer."
            )
        if phase.start or len(phase.tasks) > 1:
            self.notes.append(f"The reference {record.path} did not learn {task} first and alone.")
        return area
