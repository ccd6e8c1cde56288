"""A cheetah whose body and reward change without notice: detecting that, inferring it, and being told."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from habitus.analysis.figures import Bars, Picture
from habitus.analysis.panels import scalar_panel
from habitus.analysis.records import Record
from habitus.studies.bench import Bench, summary
from habitus.studies.claims import BySeed, Claim, at_least, less_by
from habitus.studies.findings import Findings

_FORWARDS = {"id": "gym/HalfCheetah-v5", "name": "forwards", "time_limit": 200}
_CONTEXTS: dict[str, dict[str, Any]] = {
    "forwards": {},
    "reversed": {"drift": {"of": "action_gain", "at": {0: -1}}},
    "backwards": {"kwargs": {"forward_reward_weight": -1}},
    "lame": {"drift": {"of": "action_share", "at": {0: 0.5}}},
    "heavy": {"drift": {"of": "gravity", "at": {0: 1.5}}},
}
_ORDER = *_CONTEXTS, "backwards", "forwards", "lame", "reversed", "heavy"
_PLAIN = "plain SAC"
_AUTO, _LASTING = "control.reset=auto", ["control.reset=false", "replay.across_phases=true"]
_TOLD = {"MBCD": "auto, told", "history": "task ID, told"}
"""For each method, the same agent when it is told."""


@dataclass(frozen=True)
class Scale:
    steps: int
    """Of each phase."""
    seeds: int


QUICK, DECISIVE, FULL = Scale(8000, 2), Scale(20_000, 5), Scale(40_000, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    bench, steps = replace(bench, units=()), scale.steps
    detecting = ["boundaries=mbcd", f"boundaries.steps={steps}", _AUTO]
    variants = {
        "MBCD": detecting,
        _TOLD["MBCD"]: [_AUTO],
        _PLAIN: ["boundaries=hidden"],
        "history": ["boundaries=hidden", "history={steps: 4, size: 16}"],
        _TOLD["history"]: ["task_input=true", *_LASTING],
    }
    phases = [{"tasks": _FORWARDS | {"name": name} | _CONTEXTS[name], "steps": steps} for name in _ORDER]
    changing = bench.compare("changing", _config(phases), variants, scale.seeds)
    earned = {v.name: np.array(v.by_seed(_reward_of_a_step)) for v in changing.variants}
    (detected,) = (variant for variant in changing.variants if variant.name == "MBCD")
    found = [
        detections(_contexts(record), [steps * at for at in range(len(_ORDER) + 1)], _ORDER)
        for record in detected.records
    ]

    alarms = {"changing": [its.false_alarms for its in found]}
    ramp = {"of": "mass", "at": {0: 1, 1: 2}, "lipschitz": 1 / (5 * steps)}
    for name, task in {"never changing": _FORWARDS, "drifting slowly": _FORWARDS | {"drift": ramp}}.items():
        config = _config([{"tasks": task, "steps": 5 * steps}])
        (variant,) = bench.compare(name.replace(" ", "-"), config, {"MBCD": detecting}, scale.seeds).variants
        alarms[name] = [len(_contexts(record)) - 1 for record in variant.records]
    changes = [f"{before} to {after}" for before, after in pairwise(_ORDER)]
    delays = np.array([its.delays for its in found])
    measures: dict[str, BySeed] = {
        "mean reward of a step": earned,
        "false alarms in a run": alarms,
        "share of changes that were detected": dict(zip(changes, np.isfinite(delays).T, strict=True)),
        "delay in steps, of those": {
            "median": [np.median(row[np.isfinite(row)]) for row in delays if np.isfinite(row).any()] or [np.nan]
        },
        "share of returns to a context that were recognised": {"MBCD": [its.recognised for its in found]},
    }
    claims: list[Claim] = []
    better = less_by(-0.3, earned[_PLAIN])
    for name, told in _TOLD.items():
        claims += [
            at_least(
                f"{name} earns 90% of what it does when told", "our aim", earned[name], less_by(0.1, earned[told])
            ),
            at_least(f"{name} earns 1.3 times as much as {_PLAIN}", "our aim", earned[name], better),
        ]
    controls = [
        at_least(f"An agent that is told earns 1.3 times as much as {_PLAIN}", "our aim", earned[_TOLD["MBCD"]], better)
    ]
    beliefs = replace(changing, variants=[detected])
    panels: list[Picture] = [
        scalar_panel(changing, "counters/reward", "reward so far"),
        scalar_panel(beliefs, "boundaries/context", "context"),
        Bars("What each earns", "mean reward of a step", earned),
    ]
    return Findings(measures, claims, controls, panels)


@dataclass(frozen=True)
class Detections:
    delays: list[float]
    """For each change, the steps to the agent's next boundary. Infinite if that phase had none."""
    false_alarms: int
    """The agent's other boundaries."""
    recognised: float
    """The share of the phases whose task has come before, that ended in the context in which its first one did, and
    no other task's."""


def detections(contexts: list[tuple[int, int]], edges: list[int], tasks: tuple[str, ...]) -> Detections:
    """`contexts` has the first step and the context of the agent's phases. The true ones lie between `edges`."""
    spans = [*pairwise(edges)]
    delays = [
        min((at - start for at, _ in contexts if start < at <= stop), default=np.inf) for start, stop in spans[1:]
    ]
    ended_in = [[context for at, context in contexts if at <= stop][-1] for _, stop in spans]
    first = {task: ended_in[tasks.index(task)] for task in tasks}
    again = [
        [other for other in first if first[other] == ended_in[at]] == [task]
        for at, task in enumerate(tasks)
        if task in tasks[:at]
    ]
    return Detections(delays, len(contexts) - 1 - int(np.isfinite(delays).sum()), float(np.mean(again)))


def _contexts(record: Record) -> list[tuple[int, int]]:
    return [(entry["from"], entry["context"]) for entry in summary(record)["contexts"]]


def _reward_of_a_step(record: Record) -> float:
    totals = summary(record)
    return float(totals["reward"] / totals["steps"])


def _config(phases: list[dict[str, Any]]) -> dict[str, Any]:
    return {"seed": 101, "phases": phases, "evaluation": {"every": None, "episodes": 1}}
