"""Sarsa with bonuses from the SR and the FR, on RiverSwim and SixArms, with optimistic values as a control."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from habitus import tabular
from habitus.analysis.figures import Bars, Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.findings import Findings, agrees, judge

_STEPS, _DISCOUNT, _OPTIMISM = 5000, 0.95, 6000
_LENGTHS = (6, 12, 24)
_PUBLISHED = {
    "RiverSwim": {"SR": (1_197_075, 36_999), "FR": (1_547_243, 34_050)},
    "SixArms": {"SR": (1_025_750, 49_095), "FR": (1_191_490, 42_942)},
}


@dataclass(frozen=True)
class Scale:
    runs: int


QUICK, FULL = Scale(100), Scale(1000)


def run(bench: Bench, scale: Scale) -> Findings:
    rng = np.random.default_rng(1)

    def totals(mdp: tabular.Mdp, methods: dict[str, dict[str, Any]]) -> dict[str, np.ndarray]:
        return {
            name: tabular.sarsa(mdp, _STEPS, discount=_DISCOUNT, runs=scale.runs, seed=rng, **options).rewards.sum(1)
            for name, options in methods.items()
        }

    swimmers = _methods({"rate": 0.25, "epsilon": 0.1}, 0.95, {"rate": 0.005, "epsilon": 0.01})
    rivers = {length: totals(tabular.river_swim(length), swimmers) for length in _LENGTHS}
    arms = totals(tabular.six_arms(), _methods({"rate": 0.1, "epsilon": 0.01}, 0.99, {"rate": 0.465, "epsilon": 0.03}))
    problems, claims = {"RiverSwim": rivers[6], "SixArms": arms}, []
    for problem, by_method in problems.items():
        for name, published in _PUBLISHED[problem].items():
            claims.append(
                agrees(f"The {name} bonus earns its total on {problem}", "Table 6.1", published, by_method[name])
            )
        claims += [
            judge(f"The FR bonus beats the SR's on {problem}", "Table 6.1", by_method, ["FR"], ["SR"]),
            judge(
                f"It adds to optimistic values on {problem}",
                "not published",
                by_method,
                ["optimistic, FR"],
                ["optimistic"],
            ),
        ]
    claims.append(judge("The FR bonus beats the SR's in a river of 24 states", "Table 6.2", rivers[24], ["FR"], ["SR"]))
    by_length = {
        name: Band(np.array(_LENGTHS), np.transpose([totals[name] for totals in rivers.values()])) for name in arms
    }
    return Findings(
        {**problems, **{f"RiverSwim-{length}": rivers[length] for length in _LENGTHS[1:]}},
        claims,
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
