"""The curves that a report shows of an experiment."""

from collections.abc import Callable, Sequence
from functools import partial

from habitus.analysis.curves import EMPTY, Curve
from habitus.analysis.experiments import Experiment
from habitus.analysis.figures import Panel
from habitus.analysis.records import Record
from habitus.analysis.scorecard import learning_curve

_GATES = "default_policy/gates/"
_DIAGNOSTICS = {
    "default_policy/sparsity": "weights pruned",
    "default_policy/kl": "KL between control and default",
    "default_policy/kl_weight": "weight of the KL",
}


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
    logged = {tag for record in experiment.records for tag in record.scalars}
    gates = {tag: f"gate on {tag.removeprefix(_GATES)}" for tag in sorted(logged) if tag.startswith(_GATES)}
    titles = _DIAGNOSTICS | gates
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
