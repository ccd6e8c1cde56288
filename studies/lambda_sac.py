"""SAC with one critic whose targets λ-features lower, against SAC with one plain critic and with two."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch.utils.flop_counter import FlopCounterMode

from habitus.analysis.figures import Bars, Panel, Picture
from habitus.analysis.records import Record
from habitus.analysis.scorecard import learning_curve
from habitus.core.numbers import readable
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.coordinator import training
from habitus.studies.bench import AS_PUBLISHED, Bench
from habitus.studies.claims import BySeed, at_least, beats, effect, exact, less_by
from habitus.studies.findings import Findings

_TASKS = ("gym/HalfCheetah-v5", "gym/Hopper-v5")
_PUBLISHED = {"hidden": [256, 256], "batch_size": 256, "learning_rate": 3e-4}
_REST = {"polyak": 0.005, "layer_norm": False, "temperature": 1, "entropy_target": -1, "updates_per_step": 1}
_COUNTED_UPDATES = 8


@dataclass(frozen=True)
class Scale:
    steps: int
    seeds: int
    as_published: bool


QUICK, DECISIVE = Scale(20_000, 3, as_published=False), Scale(1_000_000, 8, as_published=False)
FULL = Scale(1_000_000, 8, as_published=True)


def run(bench: Bench, scale: Scale) -> Findings:
    methods: dict[str, Sequence[str]] = {"two critics": [], "one critic": ["control.critics=1"]}
    fixed = {"λ = 0": 0, "λ = 0.5": 0.5, "λ = 1": 1} if scale.as_published else {}
    for name, decay in {**fixed, "λ-SAC": "bandit"}.items():
        methods[name] = ["control.critics=1", f"representation={{kind: lambda_sac, decay: {decay}}}"]
    measures: dict[str, BySeed] = {}
    claims, controls, panels = [], [], list[Picture]()
    for task in _TASKS:
        name = task.removeprefix("gym/")
        variants = bench.compare(name, _config(task, scale), methods, scale.seeds).variants
        returns = {v.name: v.by_seed(partial(_final, task=task)) for v in variants}
        measures[f"final return on {name}"] = returns
        claim = f"λ-SAC ends with 90% of what two critics earn on {name}"
        claims.append(at_least(claim, "Fig. 7.16", returns["λ-SAC"], less_by(0.1, returns["two critics"])))
        untrained = variants[0].by_seed(partial(_untrained, task=task))
        controls.append(effect(f"Two critics learn {name}", "Fig. 7.16", returns["two critics"], untrained))
        bands = {v.name: v.band(partial(learning_curve, phase=0, task=task)) for v in variants}
        panels.append(Panel(name, "steps", "return", bands))
    claims += beats("On Hopper-v5, λ-SAC ends above {}", "Fig. 7.16", returns, "λ-SAC", ["one critic"])
    flops = {
        name: [_megaflops(_config(_TASKS[0], scale), method_overrides)] for name, method_overrides in methods.items()
    }
    (usual,) = flops["two critics"]
    for name, verdicts in {"λ-SAC": claims, "one critic": controls}.items():
        counts = f"{readable(flops[name][0])} million an update, against {readable(usual)}"
        verdicts.append(
            exact(f"{name} takes fewer FLOPs than two critics", "Fig. 7.17", counts, flops[name][0] < usual)
        )
    panels.append(Bars("cost", "MFLOPs an update", flops))
    return Findings({**measures, "MFLOPs an update": flops}, claims, controls, panels)


def _final(record: Record, task: str) -> float:
    """Over the last fifth, since the thesis says only that λ-SAC catches up."""
    curve = record.returns[task]
    return float(curve.values[curve.steps > 0.8 * curve.steps[-1]].mean())


def _untrained(record: Record, task: str) -> float:
    return record.returns[task].at(0)


def _config(task: str, scale: Scale) -> dict[str, Any]:
    published = _PUBLISHED | _REST | {"warmup_steps": 10_000} if scale.as_published else {}
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": scale.steps}],
        "control": {"kind": "sac", "n_step": 1, "combine_critics": "min", **published},
        "actors": {"envs": 1, "unroll": 128},  # The bandit chooses once an episode.
        "evaluation": {"every": scale.steps // 100, "episodes": 10}
        if scale.as_published
        else {"every": max(1, scale.steps // 25), "episodes": 2},
    }


def _megaflops(config: dict[str, Any], overrides: Sequence[str]) -> float:
    """In the matrix products of a run of a few updates, over their number. Acting adds under 1%."""
    brief = [f"phases.0.steps={_COUNTED_UPDATES + 2}", "control.warmup_steps=2", "control.updates_per_step=1"]
    brief += ["evaluation={every: null, episodes: 1, max_length: 1}", "learners.compile=false"]
    plan = make_plan(read_config(config, [*AS_PUBLISHED, *overrides, *brief]))
    with tempfile.TemporaryDirectory() as folder, FlopCounterMode(display=False) as counter:
        training.train(plan, Path(folder), None, True, True, time.monotonic())
    return counter.get_total_flops() / _COUNTED_UPDATES / 1e6
