"""MDL-C and four baselines on A2C, when the goals of FourRooms move and when its cue changes meaning."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from habitus.analysis.curves import Curve
from habitus.analysis.experiments import Experiment
from habitus.analysis.figures import Map, Panel
from habitus.analysis.panels import scalar_panel
from habitus.analysis.records import Record
from habitus.studies.bench import Bench, default_policy, probe
from habitus.studies.findings import BySeed, Findings, judge, others
from habitus.tasks.four_rooms import DOORS, WALLS, FourRooms

_ENV = "habitus/FourRooms-v0"
_CORNERS = [[1, 1], [9, 9]]
# For each experiment: the episodes of a phase, the published regrets, and each phase's arguments and time limit.
_EXPERIMENTS: dict[str, tuple[int, str, list[tuple[dict[str, Any], int]]]] = {
    "goal change": (
        20_000,
        "Table 4.3: MDL-C 1.08e5, ManualIA 1.23e5, PO 1.25e5, VDO-PO 1.48e5, RPO 1.77e5",
        [({"goals": ["top-left", "bottom-right"]}, 100), ({"goals": ["top-right", "bottom-left"]}, 25)],
    ),
    "contingency change": (
        8000,
        "Table 4.3: MDL-C 5.11e4, ManualIA 7.69e4, VDO-PO 8.23e4, PO 8.80e4, RPO 1.04e5",
        [({"goals": _CORNERS}, 100), ({"goals": _CORNERS, "misleading": True}, 100)],
    ),
}
_DISTILLED = ("kl={rule: fixed, weight: 0.1}", "learning_rate=7e-4", "final_updates=0")
_METHODS = {
    "PO": ["control.entropy_weight=0.1"],
    "RPO": default_policy("rpo", *_DISTILLED),
    "VDO-PO": default_policy("vdo"),
    "ManualIA": default_policy("manual_ia", "hide=[goal]", *_DISTILLED),
    "MDL-C": default_policy("mdlc", *_DISTILLED, "beta=1"),
}
_A2C = {"kind": "impala", "synchronous": True, "hidden": [], "lstm_size": 128, "value_weight": 0.05}
_MAP_EPISODES = 200


@dataclass(frozen=True)
class Scale:
    share_of_episodes: float
    seeds: int


QUICK, FULL = Scale(0.125, 3), Scale(1.0, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    measures: dict[str, BySeed] = {}
    claims, panels = [], list[Panel | Map]()
    for name, (published_episodes, published, phases) in _EXPERIMENTS.items():
        episodes = int(published_episodes * scale.share_of_episodes)
        experiment = bench.compare(name.replace(" ", "-"), _config(phases, episodes), _METHODS, scale.seeds)
        regrets = {v.name: v.by_seed(partial(_regret, episodes=episodes)) for v in experiment.variants}
        measures[f"regret in the first {episodes:,} episodes after the {name}"] = regrets
        claims.append(
            judge(f"MDL-C has the least regret after a {name}", published, regrets, others(regrets, "MDL-C"), ["MDL-C"])
        )
        bands = {v.name: v.band(partial(_training_curve, episodes=episodes)) for v in experiment.variants}
        panels.append(Panel(f"after the {name}", "episodes", "return", bands))
        if name == "goal change":
            both = Experiment([variant for variant in experiment.variants if variant.name in ("RPO", "MDL-C")])

    tag = "default_policy/gates/goal"
    gates = {v.name: v.by_seed(lambda r: r.scalars[tag].at(r.phases[0].stop)) for v in both.variants}
    maps = {v.name: np.ma.stack([*map(_kl_map, v.records)]) for v in both.variants}
    door = np.zeros_like(WALLS)
    door[tuple(np.transpose(DOORS))] = True
    kl = {name: kl.mean((1, 2)).filled(np.nan) for name, kl in maps.items()}
    cells = {"doors": door, "elsewhere": ~door}
    places = {name: maps["MDL-C"][:, region].mean(1).filled(np.nan) for name, region in cells.items()}
    measures |= {"gate on the goal after phase 0": gates, "KL after phase 0": kl, "KL of MDL-C": places}
    claims += [
        judge("MDL-C's default gates out the goal more than RPO's", "Figs 4.2, 4.6", gates, ["RPO"], ["MDL-C"]),
        judge("RPO's default stays closer to its control", "Fig. 4.5", kl, ["MDL-C"], ["RPO"]),
        judge("MDL-C's default departs most at the doors", "Fig. 4.5", places, ["doors"], ["elsewhere"]),
    ]
    panels += [scalar_panel(both, tag, "gate on the goal")]
    panels += [Map(f"KL(control ‖ default), {name}", kl.mean(0).filled(np.nan)) for name, kl in maps.items()]
    return Findings(measures, claims, panels)


def _config(phases: list[tuple[dict[str, Any], int]], episodes: int) -> dict[str, Any]:
    """Budgets are in steps. The first phase's allows for episodes of half its limit; the second's, of all of it."""
    tasks = [
        {"id": f"gym/{_ENV}", "name": name, "kwargs": kwargs, "time_limit": limit}
        for name, (kwargs, limit) in zip(("before", "after"), phases, strict=True)
    ]
    # Episodes that are under way at the end of a phase are dropped, so the second has room for those too.
    steps = [episodes * phases[0][1] // 2, (episodes + 8) * phases[1][1]]
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": count} for task, count in zip(tasks, steps, strict=True)],
        "control": _A2C,
        "evaluation": {"every": None, "episodes": 16},
    }


def _returns(record: Record, episodes: int) -> np.ndarray:
    return np.array([earned for _, earned in record.episodes["after"][:episodes]])


def _regret(record: Record, episodes: int) -> float:
    return float((FourRooms.best_return - _returns(record, episodes)).sum())


def _training_curve(record: Record, episodes: int) -> Curve:
    size = -(-episodes // 25)
    return Curve.of((np.arange(episodes) // size + 1) * size, _returns(record, episodes))


def _kl_map(record: Record) -> np.ma.MaskedArray:
    """By cell, the mean KL from control to default over episodes of the control, as both ended the first phase."""
    traces = probe(record, phase=0).play(_MAP_EPISODES)
    cells = [int(observation["position"][0]) for trace in traces for observation in trace.observations]
    totals = np.bincount(cells, np.concatenate([trace.kl for trace in traces]), WALLS.size)
    return np.ma.divide(totals, np.bincount(cells, minlength=WALLS.size)).reshape(WALLS.shape)
