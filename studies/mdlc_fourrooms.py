"""MDL-C and four baselines on A2C, when the goals of FourRooms move and when its cue changes meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from habitus.actors.probes import Trace
from habitus.analysis.curves import Curve
from habitus.analysis.experiments import Experiment
from habitus.analysis.figures import Map, Panel
from habitus.analysis.panels import scalar_panel
from habitus.analysis.records import Record
from habitus.core.events import Callback, EpisodeEvent
from habitus.studies.bench import Bench, default_policy, probe
from habitus.studies.claims import BySeed, Claim, beats, effect
from habitus.studies.findings import Findings
from habitus.tasks.four_rooms import DOORS, WALLS, FourRooms

_ENV = "habitus/FourRooms-v0"
_CORNERS = [[1, 1], [9, 9]]
# For each experiment: the episodes of a phase, Table 4.3's regrets, and each phase's arguments and time limit.
_EXPERIMENTS: dict[str, tuple[int, dict[str, float], list[tuple[dict[str, Any], int]]]] = {
    "goal change": (
        20_000,
        {"MDL-C": 108, "PO": 125, "RPO": 177, "VDO-PO": 148, "ManualIA": 123},
        [({"goals": ["top-left", "bottom-right"]}, 100), ({"goals": ["top-right", "bottom-left"]}, 25)],
    ),
    "contingency change": (
        8000,
        {"MDL-C": 51.1, "PO": 88, "RPO": 104, "VDO-PO": 82.3, "ManualIA": 76.9},
        [({"goals": _CORNERS}, 100), ({"goals": _CORNERS, "misleading": True}, 100)],
    ),
}
_DISTILLED = (
    "kl={rule: fixed, weight: 0.1, direction: reverse, replaces_entropy: true}",
    *("learning_rate=7e-4", "gate_learning_rate=1e-4", "keep=newest", "capacity=100000"),
    *("distill_after=0", "guide_after=0", "final_updates=0"),
)
_KEPT = "phases.1.settings={default_policy.distill_after: 0.99}"
"""The labels of a control that has just been reset would soon overwrite what is to be transferred."""
_METHODS = {
    "PO": [],
    "RPO": [*default_policy("rpo", *_DISTILLED), _KEPT],
    # The second phase ends long before its steps do, so the prior comes in early.
    "VDO-PO": [
        *default_policy("vdo"),
        "control.entropy_weight=0",
        "phases.1.settings={default_policy.beta_ramp: [0, 0.05]}",
    ],
    "ManualIA": [*default_policy("manual_ia", "hide=[goal]", *_DISTILLED), _KEPT],
    "MDL-C": [*default_policy("mdlc", *_DISTILLED, "beta=1"), _KEPT],
}
"""As in equation 4.66."""
_INFORMED = {"default": _METHODS["RPO"], "control": ["control.reset=false"]}
"""What is kept from a first phase on the second's task. The default shows how much there is for MDL-C to save."""
_A2C = {"kind": "impala", "synchronous": True, "hidden": [], "lstm_size": 128, "batch_size": 2}
_A2C |= {"value_weight": 0.05, "entropy_weight": 0.1}
_MAP_EPISODES = 200


@dataclass(frozen=True)
class Scale:
    share_of_episodes: float
    seeds: int


QUICK, DECISIVE, FULL = Scale(0.05, 2), Scale(1.0, 10), Scale(1.0, 10)


class Enough(Callback):
    """Ends the run once its second phase has had so many episodes."""

    def __init__(self, episodes: int) -> None:
        self._left = episodes

    def on_episode(self, event: EpisodeEvent) -> None:
        self._left -= event.phase
        if self._left <= 0:
            self.end_run()

    def state_dict(self) -> dict[str, Any]:
        return {"left": self._left}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._left = state["left"]


def run(bench: Bench, scale: Scale) -> Findings:
    measures: dict[str, BySeed] = {}
    claims, panels, experiments = list[Claim](), list[Panel | Map](), {}
    for name, (published_episodes, published, phases) in _EXPERIMENTS.items():
        episodes = int(published_episodes * scale.share_of_episodes)
        variants = bench.compare(name.replace(" ", "-"), _config(phases, episodes), _METHODS, scale.seeds).variants
        experiments[name] = {variant.name: variant for variant in variants}
        regrets = {v.name: v.by_seed(partial(_regret, episodes=episodes)) for v in variants}
        measures[f"regret in the first {episodes:,} episodes after the {name}"] = regrets
        shares = {rival: 1 - published["MDL-C"] / regret for rival, regret in published.items() if rival != "MDL-C"}
        claims += beats(
            f"After a {name}, MDL-C has less regret than {{}}", "Table 4.3", regrets, "MDL-C", shares, lowest=True
        )
        bands = {v.name: v.band(partial(_training_curve, episodes=episodes)) for v in variants}
        panels.append(Panel(f"after the {name}", "episodes", "return", bands))
    informed = bench.compare("no-change", _config(phases[1:] * 2, episodes), _INFORMED, scale.seeds).variants
    told, carried = (variant.by_seed(partial(_regret, episodes=episodes)) for variant in informed)
    knows, size = "that knows the new contingency has less regret than PO", shares["PO"] * np.mean(regrets["PO"])
    claims.append(effect(f"A default {knows}", "ours", regrets["PO"], told, size=size))
    controls = [effect(f"A control {knows}", "Table 4.3", regrets["PO"], carried)]

    guided = {name: experiments["goal change"][name] for name in ("RPO", "MDL-C", "ManualIA")}
    traces = {name: [probe(r, phase=0).play(_MAP_EPISODES) for r in v.records] for name, v in guided.items()}
    heeded = {name: [*map(_use_of_goal, v.records, traces[name])] for name, v in guided.items()}
    maps = {name: np.ma.stack([*map(_kl_map, traces[name])]) for name in ("RPO", "MDL-C")}
    door = np.zeros_like(WALLS)
    door[tuple(np.transpose(DOORS))] = True
    kl = {name: kl.mean((1, 2)).filled(np.nan) for name, kl in maps.items()}
    places = {
        name: maps["MDL-C"][:, at].mean(1).filled(np.nan) for name, at in {"doors": door, "elsewhere": ~door}.items()
    }
    measures |= {"KL that another goal makes to the default": heeded, "KL after phase 0": kl, "KL of MDL-C": places}
    claims += [
        effect("MDL-C's default heeds the goal less than RPO's", "Figs 4.2, 4.6", heeded["RPO"], heeded["MDL-C"]),
        effect("RPO's default stays closer to its control", "Fig. 4.5", kl["MDL-C"], kl["RPO"]),
        effect("MDL-C's default departs most at the doors", "Fig. 4.5", places["doors"], places["elsewhere"]),
    ]
    controls.append(
        effect("A default that is not shown the goal heeds it less", "Fig. 4.6", heeded["RPO"], heeded["ManualIA"])
    )
    panels.append(scalar_panel(Experiment([*guided.values()][:2]), "default_policy/gates/goal", "gate on the goal"))
    panels += [Map(f"KL(control ‖ default), {name}", kl.mean(0).filled(np.nan)) for name, kl in maps.items()]
    return Findings(measures, claims, controls, panels)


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
        "callbacks": {"kind": f"{__name__}:Enough", "episodes": episodes},
        "evaluation": {"every": None, "episodes": 16},
    }


def _returns(record: Record, episodes: int) -> np.ndarray:
    return np.array([earned for _, earned in record.episodes["after"][:episodes]])


def _regret(record: Record, episodes: int) -> float:
    return float((FourRooms.best_return - _returns(record, episodes)).sum())


def _training_curve(record: Record, episodes: int) -> Curve:
    size = -(-episodes // 25)
    return Curve.of((np.arange(episodes) // size + 1) * size, _returns(record, episodes))


def _use_of_goal(record: Record, traces: Sequence[Trace]) -> float:
    """The KL between the default's choices with an episode's own goal and another's. An open gate may be unused."""
    pairs = [
        (seen, seen | {"goal": other.observations[0]["goal"]})
        for trace, other in zip(traces, [*traces[1:], traces[0]], strict=True)
        for seen in trace.observations
    ]
    own, others = (probe(record, phase=0).read(side).default for side in zip(*pairs, strict=True))
    return float(stats.entropy(own, others, axis=1).mean())


def _kl_map(traces: Sequence[Trace]) -> np.ma.MaskedArray:
    """By cell, the mean KL from control to default."""
    cells = [int(observation["position"][0]) for trace in traces for observation in trace.observations]
    totals = np.bincount(cells, np.concatenate([trace.kl for trace in traces]), WALLS.size)
    return np.ma.divide(totals, np.bincount(cells, minlength=WALLS.size)).reshape(WALLS.shape)
