"""What the studies on DeepMind Control share."""

from dataclasses import dataclass
from typing import Any

from habitus.orchestration.config.files import presets, read_yaml

DOMAINS = {
    "walker": [f"dmc/walker-{task}" for task in ("stand", "walk", "run")],
    "cartpole": [f"dmc/cartpole-{task}" for task in ("balance", "balance_sparse", "swingup", "swingup_sparse")],
}
"""The hardest task is the last."""


@dataclass(frozen=True)
class Scale:
    steps: dict[str, int]
    """Of each phase, by domain."""
    seeds: int
    as_published: bool
    """Whether it has the thesis's SAC, all its baselines and every order of the tasks. If not, it has the usual
    SAC, fewer baselines in one order, and for MDL-C each task once in each place."""


def config(phases: list[list[str]], domain: str, scale: Scale) -> dict[str, Any]:
    steps, thesis = scale.steps[domain], read_yaml(presets()["walker-thesis"])
    sac = {key: thesis[key] for key in ("action_repeat", "control")} if scale.as_published else {"action_repeat": 2}
    return {
        "seed": 101,
        "phases": [{"tasks": tasks, "steps": steps} for tasks in phases],
        "evaluation": {"every": steps // 25, "episodes": 10}
        if scale.as_published
        else {"every": steps // 4, "episodes": 1},
        # Short phases would compile for longer than they take.
        "learners": {"compile": steps > 50_000},
        **sac,
    }
