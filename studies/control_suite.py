"""What the studies on DeepMind Control share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from habitus.analysis.curves import Curve
from habitus.analysis.records import Record
from habitus.orchestration.config.files import presets, read_yaml

DOMAINS = {
    "walker": [f"dmc/walker-{task}" for task in ("stand", "walk", "run")],
    "cartpole": [f"dmc/cartpole-{task}" for task in ("balance", "balance_sparse", "swingup", "swingup_sparse")],
}
"""The hardest task is the last."""
IN_PLACE_OF_ENTROPY = "in_return: true, replaces_entropy: true"
_BEST = 1000


@dataclass(frozen=True)
class Scale:
    steps: dict[str, int]
    """Of each phase, by domain."""
    seeds: dict[str, int]
    as_published: bool
    """Whether it has the thesis's SAC and all its baselines. If not, it has the usual SAC, and fewer baselines."""


def config(phases: list[list[str]], domain: str, scale: Scale) -> dict[str, Any]:
    steps, thesis = scale.steps[domain], read_yaml(presets()["walker-thesis"])
    sac = {key: thesis[key] for key in ("action_repeat", "control")} if scale.as_published else {"action_repeat": 2}
    return {
        "seed": 101,
        "phases": [{"tasks": tasks, "steps": steps} for tasks in phases],
        "evaluation": {"every": steps // 25, "episodes": 10} if scale.as_published else {"every": None, "episodes": 1},
        **sac,
    }


def training_curve(record: Record, phase: int) -> Curve:
    """The mean return of a phase's training episodes, in each tenth of it."""
    span = record.phases[phase]
    steps, returns = np.transpose(
        [own for task in span.tasks for own in record.episodes[task] if span.start < own[0] <= span.stop]
    )
    tenth = (span.stop - span.start) / 10
    return Curve.of((np.ceil((steps - span.start) / tenth) * tenth).astype(int), returns)


def regret(record: Record, phase: int) -> float:
    """Of a phase's mean training episode, in which each task counts alike."""
    span = record.phases[phase]
    by_task = (
        [total for step, total in record.episodes[task] if span.start < step <= span.stop] for task in span.tasks
    )
    return _BEST - float(np.mean([np.mean(returns) for returns in by_task if returns]))
