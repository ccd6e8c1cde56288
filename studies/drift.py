"""A target that moves, at once or smoothly, with time or with the agent's success; and long replay against short."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from habitus.analysis.curves import Curve
from habitus.analysis.figures import Panel
from habitus.analysis.panels import scalar_panel, whole_run
from habitus.analysis.records import Record
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, effect
from habitus.studies.findings import Findings

_TASK, _WHAT = "reach", "observation_shift"
_FROM, _TO = -0.4, 0.4
_LONG, _SHORT = "all replay", "recent replay"


@dataclass(frozen=True)
class Scale:
    steps: int
    seeds: int


QUICK, DECISIVE, FULL = Scale(12_000, 3), Scale(12_000, 10), Scale(60_000, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    third = scale.steps // 3
    smooth = {"lipschitz": (_TO - _FROM) / third}
    forms: dict[str, dict[str, Any]] = {
        "piecewise": {},
        "smooth": smooth,
        "active": smooth | {"driver": "active", "behaviour": "reward"},
    }
    variants = {_LONG: [], _SHORT: [f"replay.capacity={scale.steps // 12}"]}
    measures: dict[str, BySeed] = {}
    claims, returns, values = [], list[Panel](), list[Panel]()
    for name, form in forms.items():
        drift = {"of": _WHAT, "at": {0: _FROM, third: _TO}, "pins": [_FROM], **form}
        experiment = bench.compare(name, _config(drift, scale.steps), variants, scale.seeds)
        tracked = {v.name: v.by_seed(partial(_since, step=third)) for v in experiment.variants}
        pinned = {v.name: v.by_seed(lambda r: _pinned(r).at(scale.steps)) for v in experiment.variants}
        measures |= {
            f"mean return since the {name} drift began": tracked,
            f"final return at the old value, {name}": pinned,
        }
        claims.append(effect(f"Recent replay follows the {name} drift better", "ours", tracked[_SHORT], tracked[_LONG]))
        returns.append(whole_run(experiment, name, "return", lambda record: record.returns[_TASK]))
        values.append(scalar_panel(experiment, f"drift/{_TASK}/{_WHAT}", "the shift"))
    (still,) = bench.compare(
        "none", _config({"of": _WHAT, "at": {0: _TO}}, scale.steps), {"": []}, scale.seeds
    ).variants
    earned, jumped = (
        still.by_seed(partial(_since, step=third)),
        measures["mean return since the piecewise drift began"][_LONG],
    )
    controls = [effect("An agent that has only ever had the new shift does better", "ours", earned, jumped)]
    return Findings(measures, claims, controls, returns + values)


def _config(drift: dict[str, Any], steps: int) -> dict[str, Any]:
    """The target stays, but what the point sees of its own position is shifted."""
    task = {"id": "gym/habitus/Reach-v0", "name": _TASK, "drift": drift}
    control = {"hidden": [64, 64], "batch_size": 64, "discount": 0.9, "learning_rate": 3e-3, "warmup_steps": 400}
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": steps}],
        "control": control | {"updates_per_step": 0.15},
        "actors": {"unroll": 10},
        "evaluation": {"every": steps // 24, "episodes": 8},
    }


def _since(record: Record, step: int) -> float:
    curve = record.returns[_TASK]
    return float(curve.values[curve.steps > step].mean())


def _pinned(record: Record) -> Curve:
    return record.returns[f"{_TASK}/{_WHAT}={_FROM}"]
