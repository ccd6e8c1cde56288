"""Forward-backward agents forage among patches that they deplete, with λ right, wrong or learned."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from habitus import tabular
from habitus.analysis.experiments import Variant
from habitus.analysis.figures import Bars, Map, Picture
from habitus.analysis.records import Record
from habitus.networks.forward_backward import ForwardBackward
from habitus.networks.snapshots import deserialise
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.studies.bench import Bench
from habitus.studies.findings import BySeed, Findings, judge
from habitus.studies.foragers import forage

_MOVES, _STEPS, _EPISODES, _TRUE = "o^>v<", 50, 50, 0.5
_ROOMS = tabular.FOUR_ROOMS.replace("#.........#", "#.A.......#").split()
_STRIP = ["A....S....."]
_ASYMMETRIC = np.array([[10, 0, 0, 0, 0, 0, 0, 5, 5, 5, 5.0]])
_GAPS = (2, 4, 6)


@dataclass(frozen=True)
class Scale:
    steps: int
    seeds: int


QUICK, FULL = Scale(40_000, 3), Scale(500_000, 6)


def run(bench: Bench, scale: Scale) -> Findings:
    def train(name: str, layout: list[str], steps: int, discount: float, decays: tuple[Any, ...]) -> dict[str, Variant]:
        methods = {f"λ = {decay}": [f"representation.decay={decay}"] for decay in decays}
        return {v.name: v for v in bench.compare(name, _config(layout, steps, discount), methods, scale.seeds).variants}

    rooms = train("rooms", _ROOMS, scale.steps, 0.95, (0.5, 1, "learned"))
    # With a low λ, to wait a step costs only the discount. At 0.95 that is less than the networks' error.
    strip = train("strip", _STRIP, scale.steps // 2, 0.85, (0.1, 0.5, 1))
    grid = tabular.Grid(_ROOMS, moves=_MOVES)
    two_goals = np.random.default_rng(0).permuted(np.tile(np.arange(grid.states) < 2, (_EPISODES, 1)), axis=1) * 10.0

    def earned(record: Record, true: float) -> float:
        return float(forage(grid, _agent(record), two_goals, true, _STEPS)[1].sum(1).mean())

    halving, lasting = ({n: v.by_seed(partial(earned, true=true)) for n, v in rooms.items()} for true in (_TRUE, 1))
    learned = rooms["λ = learned"].by_seed(lambda record: float(record.scalars["representation/decay"].values[-1]))
    visits = {
        name: np.array([_visits(r, decay) for r in strip[name].records])
        for name, decay in (("λ = 0.1", 0.1), ("λ = 1", 1))
    }
    at_small = {name: counts[:, _ASYMMETRIC[0] == 5].sum(1) for name, counts in visits.items()}
    late = {f"{gap} apart": strip["λ = 0.5"].by_seed(partial(_overstay, gap=gap)) for gap in _GAPS}
    off = {"steps from the theorem's time": np.abs([*late.values()]).mean(0), "one step": np.ones(scale.seeds)}
    measures: dict[str, BySeed] = {
        "return when rewards halve": halving,
        "return when they last": lasting,
        "λ at the end": {"learned": learned},
        "share of steps at the small rewards": at_small,
        "steps past the theorem's time to leave": late,
    }
    claims = [
        judge("When rewards halve, the true λ beats 1", "Fig. 7.14", halving, ["λ = 0.5"], ["λ = 1"]),
        judge("When they last, 1 beats 0.5", "Fig. 7.14", lasting, ["λ = 1"], ["λ = 0.5"]),
        judge("A learned λ beats 1 when they halve", "Fig. 7.7", halving, ["λ = learned"], ["λ = 1"]),
        judge("A low λ goes for many small rewards, not one large", "Fig. 7.7", at_small, ["λ = 0.1"], ["λ = 1"]),
        judge("It leaves a patch when the marginal value theorem says", "Fig. 7.15", off, [*off][1:], [*off][:1]),
    ]
    panels: list[Picture] = [
        Bars("rewards halve", "return", halving),
        Bars("rewards last", "return", lasting),
        Bars("leaving a patch", "steps past the theorem's time", late),
        *(
            Map(f"time by cell, {name}: 10 at left, 5s at right", counts.mean(0)[None])
            for name, counts in visits.items()
        ),
    ]
    return Findings(measures, claims, panels)


def _config(layout: list[str], steps: int, discount: float) -> dict[str, Any]:
    """The control only walks at random. The rewards matter only to an agent that learns λ."""
    arguments = {"layout": [row.replace("S", ".") for row in layout], "rewards": {"A": 10}, "moves": _MOVES}
    wrapper = {"id": "habitus.tabular:Diminishing", "kwargs": {"decay": _TRUE}}
    task = {
        "id": "gym/habitus/Grid-v0",
        "name": "field",
        "kwargs": arguments,
        "wrappers": [wrapper],
        "time_limit": _STEPS,
    }
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": steps}],
        "control": {
            "kind": "dqn",
            "epsilon": 1,
            "hidden": [4],
            "batch_size": 2,
            "discount": discount,
            "updates_per_step": 0.125,
        },
        "representation": {"kind": "forward_backward"},
        "learners": {"compile": steps > 100_000},
        "evaluation": {"every": None, "episodes": 1},
    }


def _agent(record: Record) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    network = deserialise(RunDirectory(record.path).load_policies(None).policies["forward_backward"], ForwardBackward)
    seen = torch.eye(network.spec.inputs.width)

    def choose(states: np.ndarray, left: np.ndarray) -> np.ndarray:
        # A random walk on a grid is in each cell equally often.
        goal = torch.tensor(left).float() @ network.embed(seen)
        return network.best(network.futures(seen[states], goal), goal, seen[states]).numpy()

    return choose


def _visits(record: Record, decay: float) -> np.ndarray:
    """The share of the first 12 steps in each cell, where rewards diminish as the agent assumes."""
    reached, _ = forage(tabular.Grid(_STRIP, moves=_MOVES), _agent(record), _ASYMMETRIC, decay, 12)
    return np.bincount(reached[0], minlength=_ASYMMETRIC.size) / reached.size


def _overstay(record: Record, gap: int) -> float:
    """The steps that it stays at its first patch, less those until the next reward is below the mean to come."""
    rewards = 10.0 * np.isin([range(_ASYMMETRIC.size)], [4, 4 + gap])
    (reached,), (paid,) = forage(tabular.Grid(_STRIP, moves=_MOVES), _agent(record), rewards, _TRUE, _STEPS)
    if not paid.any():
        return np.nan
    arrival = int(np.argmax(paid > 0))
    stayed = np.argmax(np.append(reached[arrival:] != reached[arrival], True))
    taken = 10 * _TRUE ** np.arange(_STEPS)
    return float(stayed - 1 - np.argmax(_TRUE * taken < (paid.sum() - taken.cumsum()) / _STEPS))
