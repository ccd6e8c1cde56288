"""GPI over four policies, one for each room, when three rewards halve at each visit."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from habitus import tabular
from habitus.analysis.figures import Bars
from habitus.studies import offline
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, beats, effect
from habitus.studies.findings import Findings
from habitus.studies.foragers import Choose, at_random, discounted, forage, optimal
from habitus.studies.pixel_gpi import Pictures

_GOALS = {(7, 3): 5, (2, 2): 10, (3, 8): 5, (8, 7): 0}
_DISCOUNT, _TRUE, _STEPS = 0.97, 0.5, 40
_DECAYS = {f"λ = {decay}": decay for decay in (0, _TRUE, 1)}


@dataclass(frozen=True)
class Scale:
    episodes: int
    updates: int
    """In each iteration of a fit."""
    seeds: int
    """Of the networks."""


QUICK, DECISIVE, FULL = Scale(200, 30, 3), Scale(1000, 100, 10), Scale(1000, 1000, 10)

_GRID, _NOISY = (tabular.Grid(tabular.FOUR_ROOMS, moves="o^>v<", slip=slip) for slip in (0, 0.2))
_REWARDS = np.array([_GOALS.get(cell, 0.0) for cell in _GRID.cells])


def run(bench: Bench, scale: Scale) -> Findings:
    policies = [
        tabular.value_iteration(tabular.Mdp(_GRID.transitions, np.eye(_GRID.states)[_GRID.state(*goal)]), 0.9).policy
        for goal in _GOALS
    ]
    first = np.tile(_REWARDS, (scale.episodes, 1))

    def play(choose: Choose, grid: tabular.Grid = _GRID) -> np.ndarray:
        return discounted(forage(grid, choose, first, _TRUE, _STEPS)[1], _DISCOUNT)

    def exactly(grid: tabular.Grid, decay: float) -> np.ndarray:
        tables = [tabular.lambda_representation(grid.chain(policy), _DISCOUNT, decay) for policy in policies]
        return play(partial(_gpi, grid, np.array(tables)), grid)

    def from_pixels(indicators: bool, seed: int) -> list[float]:
        with offline.seeded(seed) as rng:
            pictures = Pictures(_GRID, _REWARDS, policies, indicators, scale.updates, rng)
            return [play(pictures.learn(_DISCOUNT, decay)).mean() for decay in _DECAYS.values()]

    measures: dict[str, BySeed] = {
        setting: {name: exactly(grid, decay) for name, decay in _DECAYS.items()}
        for setting, grid in {"tabular": _GRID, "noisy": _NOISY}.items()
    }
    for setting, indicators in {"from pixels": False, "from pixels, with indicators": True}.items():
        returns = np.transpose([from_pixels(indicators, seed) for seed in bench.seeds(scale.seeds)])
        measures[setting] = dict(zip(_DECAYS, returns, strict=True))
    claims = [
        claim
        for (setting, returns), figure in zip(
            measures.items(), ("Fig. 7.5", "Fig. 7.12", "Fig. 7.6", "ours"), strict=True
        )
        for claim in beats(f"The true λ earns more than {{}}, {setting}", figure, returns, f"λ = {_TRUE}")
    ]
    best = play(optimal(_GRID, first, _TRUE, _DISCOUNT))
    controls = [effect("The optimal forager earns more than λ = 1", "Fig. 7.5", best, measures["tabular"]["λ = 1"])]
    random = play(at_random(_GRID)).mean()
    controls += [effect(f"λ = 1 beats chance, {name}", "", measures[name]["λ = 1"], random) for name in [*measures][2:]]
    return Findings.of_bars(claims, controls, *(Bars(name, "discounted return", its) for name, its in measures.items()))


def _gpi(grid: tabular.Grid, representations: np.ndarray, states: np.ndarray, left: np.ndarray) -> np.ndarray:
    return np.array(
        [tabular.gpi(grid, representations, rewards)[state] for state, rewards in zip(states, left, strict=True)]
    )
