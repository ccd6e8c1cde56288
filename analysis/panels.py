"""The curves that a report shows of an experiment."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from habitus.analysis.curves import EMPTY, Curve
from habitus.analysis.experiments import Experiment
from habitus.analysis.figures import Panel
from habitus.analysis.records import Record
from habitus.analysis.scorecard import Scorecard, learning_curve, mean_return

_DIAGNOSTICS = {"sparsity": "weights pruned", "kl": "KL between control and default", "kl_weight": "weight of the KL"}


def learning_panels(experiment: Experiment) -> list[Panel]:
    """Each task while it is trained, by its place in the order."""
    return [
        Panel(
            f"{task}, phase {phase}",
            "steps in the phase",
            "return",
            {v.name: v.band(partial(learning_curve, phase=phase, task=task)) for v in experiment.variants},
        )
        for phase, task in experiment.trained
    ]


def continual_panels(experiment: Experiment) -> list[Panel]:
    """Each task before, while and after it is trained. Runs in different orders have no such curve in common."""
    if not experiment.ordered or len(experiment.records[0].phases) == 1:
        return []
    return [
        replace(
            whole_run(experiment, task, "return", partial(_returns, task=task)), shaded=_trained_in(experiment, task)
        )
        for task in experiment.tasks
    ]


def aggregate_panels(card: Scorecard) -> list[Panel]:
    """Scores are from 0 to 1, so tasks can be averaged, in whichever order they came."""
    if len({task for _, task in card.experiment.trained}) == 1:
        return []
    titles = {"mean over all tasks": False, "the tasks being trained": True}
    return [
        whole_run(card.experiment, title, "score", partial(card.mean_score, present=present))
        for title, present in titles.items()
    ]


def cycle_panels(experiment: Experiment) -> list[Panel]:
    """For each task that comes again, its mean return in each of its phases."""
    tasks = [task for task in experiment.tasks if any(len(_visits(r, task)) > 1 for r in experiment.records)]
    return [
        Panel(
            task,
            "cycle",
            "mean return while trained",
            {v.name: v.band(partial(_by_cycle, task=task)) for v in experiment.variants},
        )
        for task in tasks
    ]


def first_and_last(experiment: Experiment, learning: Sequence[Panel]) -> list[Panel]:
    """Of the learning panels, those of each task's first and last phase."""
    lessons = list(zip(experiment.trained, learning, strict=True))
    ends = [{task: phase for phase, task in order} for order in (experiment.trained, experiment.trained[::-1])]
    return [panel for (phase, task), panel in lessons if any(end[task] == phase for end in ends)]


def default_policy_panels(experiment: Experiment) -> list[Panel]:
    """Those of a default policy that is an add-on are under its own name."""
    logged = sorted({tag for record in experiment.records for tag in record.scalars})
    roles = {"default_policy", *(tag.partition("/")[0] for tag in logged if re.match(r"\w+/(gates/|sparsity$)", tag))}
    titles: dict[str, str] = {}
    for role in sorted(roles):
        of, gates = "" if role == "default_policy" else f", of {role}", f"{role}/gates/"
        titles |= {f"{role}/{name}": title + of for name, title in _DIAGNOSTICS.items()}
        titles |= {tag: f"gate on {tag.removeprefix(gates)}{of}" for tag in logged if tag.startswith(gates)}
    return [scalar_panel(experiment, tag, title) for tag, title in titles.items() if tag in logged]


def scalar_panel(experiment: Experiment, tag: str, title: str) -> Panel:
    return whole_run(experiment, title, "", lambda record: record.scalars.get(tag, EMPTY))


def whole_run(experiment: Experiment, title: str, y: str, curve: Callable[[Record], Curve]) -> Panel:
    bands = {variant.name: variant.band(curve) for variant in experiment.variants}
    return Panel(title, "steps", y, bands, _boundaries(experiment))


def _returns(record: Record, task: str) -> Curve:
    return record.returns.get(task, EMPTY)


def _visits(record: Record, task: str) -> list[int]:
    return [at for at, phase in enumerate(record.phases) if task in phase.tasks]


def _by_cycle(record: Record, task: str) -> Curve:
    returns = [mean_return(record, phase, task) for phase in _visits(record, task)]
    return Curve(np.arange(1, len(returns) + 1), np.array(returns, float))


def _trained_in(experiment: Experiment, task: str) -> list[tuple[int, int]]:
    """The steps in which all runs trained it."""
    by_run = [[record.phases[at] for at in _visits(record, task)] for record in experiment.records]
    spans = [(max(p.start for p in phases), min(p.stop for p in phases)) for phases in zip(*by_run, strict=True)]
    return [(start, stop) for start, stop in spans if start < stop]


def _boundaries(experiment: Experiment) -> Sequence[int]:
    """Those that all runs have."""
    return sorted(set.intersection(*({phase.start for phase in record.phases[1:]} for record in experiment.records)))
