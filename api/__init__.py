"""Continual multitask reinforcement learning, from a laptop to a Ray cluster.

The names here, and those of `habitus.extend`, `habitus.losses` and `habitus.tabular`, are the public interface.
They load when first used, so that `import habitus` starts neither torch nor Ray.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from habitus._compare import compare
    from habitus._report import report
    from habitus._reproduce import reproduce
    from habitus._run import Run, load
    from habitus._search import search
    from habitus._train import train
    from habitus.actors.probes import Probe, Reading, Trace
    from habitus.core.errors import HabitusError, InputError, RunError
    from habitus.core.events import Callback, CheckpointEvent, EpisodeEvent, EvaluationEvent, MetricsEvent, PhaseEvent
    from habitus.orchestration.storage.requests import scale, status, stop

__all__ = [
    "Callback",
    "CheckpointEvent",
    "EpisodeEvent",
    "EvaluationEvent",
    "HabitusError",
    "InputError",
    "MetricsEvent",
    "PhaseEvent",
    "Probe",
    "Reading",
    "Run",
    "RunError",
    "Trace",
    "compare",
    "load",
    "report",
    "reproduce",
    "scale",
    "search",
    "status",
    "stop",
    "train",
]

_HOMES = {
    "habitus._compare": ("compare",),
    "habitus._report": ("report",),
    "habitus._reproduce": ("reproduce",),
    "habitus._run": ("Run", "load"),
    "habitus._search": ("search",),
    "habitus._train": ("train",),
    "habitus.actors.probes": ("Probe", "Reading", "Trace"),
    "habitus.core.errors": ("HabitusError", "InputError", "RunError"),
    "habitus.core.events": (
        "Callback",
        "CheckpointEvent",
        "EpisodeEvent",
        "EvaluationEvent",
        "MetricsEvent",
        "PhaseEvent",
    ),
    "habitus.orchestration.storage.requests": ("scale", "status", "stop"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("habitus")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'habitus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
