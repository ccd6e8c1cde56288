"""The curves that a report shows of an experiment."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from habitus.analysis.curves import EMPTY, Curve
from habitus.analysis.experiments import Experiment
from habitus.analysis.figures import Panel
from habitus.analysis.records import Record
from habitus.analysis.scorecard import learning_curve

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
    return [whole_run(experiment, task, "return", partial(_returns, task=task)) for task in experiment.tasks]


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


def _boundaries(experiment: Experiment) -> Sequence[int]:
    """Those that all runs have."""
    return sorted(set.intersection(*({phase.start for phase in record.phases[1:]} for record in experiment.records)))
