"""Measures of continual learning in one run. Each is NaN where the run cannot show it.

The first three are those of Continual World (Wołczyk et al., 2021), on scores in [0, 1]. The next two are those of
CORA (Powers et al., 2022), on returns.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from habitus.analysis.curves import Curve, Phase

Curves = Mapping[str, Curve]
"""Evaluations by task."""


def average_performance(phases: Sequence[Phase], scores: Curves) -> float:
    return known_mean(scores[task].at(phases[-1].stop) for phase in phases for task in phase.tasks)


def forgetting(phases: Sequence[Phase], scores: Curves) -> float:
    """The fall from the end of each task's phase to the end of the run."""
    end = phases[-1].stop
    return known_mean(scores[task].at(phase.stop) - scores[task].at(end) for phase in phases for task in phase.tasks)


def forward_transfer(phases: Sequence[Phase], scores: Curves, reference: Callable[[str, int], float]) -> float:
    """The share of the area above a reference's learning curve that is gained.

    `reference` gives the mean score of learning a task from scratch for a number of steps.
    """
    gains = []
    for phase in phases:
        steps = phase.stop - phase.start
        for task in phase.tasks:
            area, usual = scores[task].during(phase).mean_until(steps), reference(task, steps)
            if math.isnan(usual):
                return math.nan
            gains.append((area - usual) / (1 - usual) if usual < 1 else math.nan)
    return known_mean(gains)


def isolated_forgetting(phases: Sequence[Phase], returns: Curves, largest: Mapping[str, float]) -> float:
    """What a later phase takes from an earlier task, in tenths of that task's `largest` absolute return."""
    return known_mean(-change for own, other, change in _changes(phases, returns, largest) if other > own)


def zero_shot_transfer(phases: Sequence[Phase], returns: Curves, largest: Mapping[str, float]) -> float:
    """What an earlier phase gives to a task that is yet to come, in the same unit."""
    return known_mean(change for own, other, change in _changes(phases, returns, largest) if other < own)


def retention(phases: Sequence[Phase], returns: Curves) -> float:
    """The final return over that at the end of the task's last phase, for earlier tasks where that was positive."""
    learned = {task: phase.stop for phase in phases for task in phase.tasks}
    end = phases[-1].stop
    pairs = [(returns[task].at(end), returns[task].at(stop)) for task, stop in learned.items() if stop < end]
    return known_mean(final / then for final, then in pairs if then > 0)


def cumulative_regret(episodes: Mapping[str, Sequence[tuple[int, float]]], best: Mapping[str, float]) -> Curve:
    """The sum, over the (step, return) of the training episodes so far, of the shortfall from each task's best."""
    points = [(0, 0.0), *((step, best[task] - earned) for task, own in episodes.items() for step, earned in own)]
    steps, shortfalls = zip(*points, strict=True)
    unique, places = np.unique(steps, return_inverse=True)
    return Curve(unique, np.bincount(places, shortfalls).cumsum())


def known_mean(values: Iterable[float]) -> float:
    """The mean of those that are not NaN."""
    known = [value for value in values if not math.isnan(value)]
    return fmean(known) if known else math.nan


def _changes(phases: Sequence[Phase], returns: Curves, largest: Mapping[str, float]) -> list[tuple[int, int, float]]:
    """For each task and each phase before any task comes again: the task's phase, that phase, and the change in it."""
    own: dict[str, int] = {}
    cycle: list[Phase] = []
    for phase in phases:
        if not own.keys().isdisjoint(phase.tasks):
            break
        own |= dict.fromkeys(phase.tasks, len(cycle))
        cycle.append(phase)
    return [
        (index, other, 10 * (returns[task].at(phase.stop) - returns[task].at(phase.start)) / largest[task])
        for task, index in own.items()
        for other, phase in enumerate(cycle)
        if largest[task]
    ]
