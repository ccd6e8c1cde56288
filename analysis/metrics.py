"""Measures of continual learning in one run. Each is NaN if a value that it needs is missing, and None
if it does not apply to those phases.

The first three are those of Continual World (Wołczyk et al., 2021), on scores in [0, 1]. Isolated forgetting and
zero-shot transfer are those of CORA (Powers et al., 2022), on returns.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from habitus.analysis.curves import Curve, Phase

Curves = Mapping[str, Curve]
"""Evaluations by task."""


def average_performance(phases: Sequence[Phase], scores: Curves) -> float:
    tasks = {task for phase in phases for task in phase.tasks}
    return whole_mean(scores[task].at(phases[-1].stop) for task in tasks)


def forgetting(phases: Sequence[Phase], scores: Curves) -> float:
    """The fall from the end of each task's phase to the end of the run."""
    end = phases[-1].stop
    return whole_mean(scores[task].at(phase.stop) - scores[task].at(end) for phase in phases for task in phase.tasks)


def forward_transfer(phases: Sequence[Phase], scores: Curves, reference: Callable[[str, int], float]) -> float:
    """The share of the area above a reference's learning curve that is gained.

    `reference` gives the mean score of learning a task from scratch for a number of steps.
    """
    gains = []
    for phase in phases:
        steps = phase.stop - phase.start
        for task in phase.tasks:
            area, usual = scores[task].during(phase).mean_until(steps), reference(task, steps)
            gains.append((area - usual) / (1 - usual) if usual < 1 else 0 if area == usual else math.nan)
    return whole_mean(gains)


def later_learning_score(phases: Sequence[Phase], scores: Curves) -> float | None:
    """The mean score while a task is trained, over the phases that have an earlier one to gain from."""
    areas = [
        whole_mean(scores[task].during(phase).mean_until(phase.stop - phase.start) for task in phase.tasks)
        for phase in phases[1:]
    ]
    return whole_mean(areas) if areas else None


def isolated_forgetting(phases: Sequence[Phase], returns: Curves, largest: Mapping[str, float]) -> float | None:
    """What a later phase takes from an earlier task, in tenths of that task's `largest` absolute return."""
    falls = [-change for trained_in, other, change in _changes(phases, returns, largest) if other > trained_in]
    return whole_mean(falls) if falls else None


def zero_shot_transfer(phases: Sequence[Phase], returns: Curves, largest: Mapping[str, float]) -> float | None:
    """What an earlier phase gives to a task that is yet to come, in the same unit."""
    rises = [change for trained_in, other, change in _changes(phases, returns, largest) if other < trained_in]
    return whole_mean(rises) if rises else None


def retention(phases: Sequence[Phase], returns: Curves) -> float | None:
    """The final return of earlier tasks over that at the end of their last phase, if all of those were positive."""
    ratios = [final / then if then > 0 else math.nan for _, then, final in retained(phases, returns)]
    return whole_mean(ratios) if ratios else None


def retained(phases: Sequence[Phase], returns: Curves) -> list[tuple[str, float, float]]:
    """Each task that the last phase does not train, its return at the end of its last phase, and its final return."""
    learned, end = {task: phase.stop for phase in phases for task in phase.tasks}, phases[-1].stop
    return [(task, returns[task].at(stop), returns[task].at(end)) for task, stop in learned.items() if stop < end]


def cumulative_regret(
    episodes: Mapping[str, Sequence[tuple[int, float]]], best: Mapping[str, float], stop: int = 0
) -> Curve:
    """The sum, over the (step, return) of the training episodes so far, of the shortfall from each task's best.

    It reaches at least to `stop`.
    """
    points = [(step, best[task] - earned) for task, played in episodes.items() for step, earned in played]
    steps, shortfalls = zip((0, 0.0), (stop, 0.0), *points, strict=True)
    unique, places = np.unique(steps, return_inverse=True)
    return Curve(unique, np.bincount(places, shortfalls).cumsum())


def whole_mean(values: Iterable[float]) -> float:
    """NaN if any value is, or if there is none. Values that cancel, but for rounding, give 0."""
    if not (listed := list(values)):
        return math.nan
    mean = math.fsum(listed) / len(listed)
    return 0.0 if abs(mean) < 1e-14 * max(map(abs, listed)) else mean


def _changes(phases: Sequence[Phase], returns: Curves, largest: Mapping[str, float]) -> list[tuple[int, int, float]]:
    """For each task and each phase before any task comes again: the task's phase, that phase, and the change in it."""
    trained_in: dict[str, int] = {}
    cycle: list[Phase] = []
    for phase in phases:
        if not trained_in.keys().isdisjoint(phase.tasks):
            break
        trained_in |= dict.fromkeys(phase.tasks, len(cycle))
        cycle.append(phase)
    return [
        (index, other, 10 * (returns[task].at(phase.stop) - returns[task].at(phase.start)) / (largest[task] or 1))
        for task, index in trained_in.items()
        for other, phase in enumerate(cycle)
    ]
