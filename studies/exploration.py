"""Sarsa with bonuses from the SR and the FR, on RiverSwim and SixArms, with optimistic values as a control."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from habitus import tabular
from habitus.analysis.figures import Bars, Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.claims import agrees, effect
from habitus.studies.findings import Findings

_STEPS, _DISCOUNT, _OPTIMISM = 5000, 0.95, 6000
_LENGTHS = (6, 12, 24)
_PUBLISHED = {
    "RiverSwim": {"SR": (1_197_075, 36_999), "FR": (1_547_243, 34_050)},
    "SixArms": {"SR": (1_025_750, 49_095), "FR": (1_191_490, 42_942)},
    "RiverSwim-12": {"SR": (714_797, 34_574), "FR": (1_497_937, 29_291)},
    "RiverSwim-24": {"SR": (519_511, 20_580), "FR": (962_376, 33_325)},
}
"""Each total, with its standard error."""


@dataclass(frozen=True)
class Scale:
    runs: int


QUICK, DECISIVE, FULL = Scale(100), Scale(2000), Scale(1000)


def run(bench: Bench, scale: Scale) -> Findings:
    rng = bench.rng()

    def totals(mdp: tabular.Mdp, methods: dict[str, dict[str, Any]]) -> dict[str, np.ndarray]:
        return {
            name: tabular.sarsa(mdp, _STEPS, discount=_DISCOUNT, runs=scale.runs, seed=rng, **options).rewards.sum(1)
            for name, options in methods.items()
        }

    swimmers = _methods({"rate": 0.25, "epsilon": 0.1}, 0.95, {"rate": 0.005, "epsilon": 0.01})
    rivers = {length: totals(tabular.river_swim(length), swimmers) for length in _LENGTHS}
    arms = totals(tabular.six_arms(), _methods({"rate": 0.1, "epsilon": 0.01}, 0.99, {"rate": 0.465, "epsilon": 0.03}))
    problems, claims = {"RiverSwim": rivers[6], "SixArms": arms}, []
    measures = problems | {f"RiverSwim-{length}": rivers[length] for length in _LENGTHS[1:]}
    for problem, earned in measures.items():
        published, source = _PUBLISHED[problem], "Table 6.1" if problem in problems else "Table 6.2"
        for name in published if problem in problems else ():
            claims.append(
                agrees(f"The {name} bonus earns its total on {problem}", source, published[name], earned[name])
            )
        claim, size = f"The FR bonus beats the SR's on {problem}", published["FR"][0] - published["SR"][0]
        claims.append(effect(claim, source, earned["FR"], earned["SR"], size=size))
    optimal = _optimal_totals(tabular.river_swim(), scale.runs, rng)
    controls = [effect("The optimal policy beats the SR bonus on RiverSwim", "Table 6.1", optimal, rivers[6]["SR"])]
    by_length = {
        name: Band(np.array(_LENGTHS), np.transpose([totals[name] for totals in rivers.values()])) for name in arms
    }
    return Findings(
        measures,
        claims,
        controls,
        [
            *(Bars(problem, "total reward", totals) for problem, totals in problems.items()),
            Panel("longer rivers", "states", "total reward", by_length),
        ],
    )


def _methods(settings: dict[str, float], discount: float, plain: dict[str, float]) -> dict[str, dict[str, Any]]:
    """`discount` is that of the representations. Plain Sarsa's settings are not published with the table."""
    first = tabular.Bonus("first_occupancy", 50, discount=discount)
    return {
        "no bonus": plain,
        "SR": {**settings, "bonus": tabular.Bonus("successor", 100, discount=discount)},
        "FR": {**settings, "bonus": first},
        "FR on arrival": {**settings, "bonus": replace(first, on_arrival=True)},
        "optimistic": {**settings, "initial": _OPTIMISM},
        "optimistic, FR": {**settings, "initial": _OPTIMISM, "bonus": first},
    }


def _optimal_totals(mdp: tabular.Mdp, runs: int, rng: np.random.Generator) -> np.ndarray:
    policy, states, totals = tabular.value_iteration(mdp, _DISCOUNT).policy, mdp.reset(runs, rng), np.zeros(runs)
    for _ in range(_STEPS):
        states, rewards = mdp.step(states, policy[states], rng)
        totals += rewards
    return totals
