"""An agent that has wandered out from its shelter flees back to it, around a barrier, by the FR or by the SR."""

from dataclasses import dataclass

import numpy as np

from habitus import tabular
from habitus.analysis.figures import Bars, Map, Picture
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, effect
from habitus.studies.findings import Findings

_SIZE, _DISCOUNT, _RATE, _LIMIT, _OUTINGS = 23, 0.99, 0.05, 50, 5
_MOVES = "^>v<9317"
_TRIALS = ("first", "second")


@dataclass(frozen=True)
class Scale:
    outing_steps: int
    """Not published, but after five the FRs of the far half of the arena are still incomplete."""
    seeds: int


QUICK, DECISIVE, FULL = Scale(400, 10), Scale(400, 40), Scale(400, 100)


def run(bench: Bench, scale: Scale) -> Findings:
    measures: dict[str, BySeed] = {}
    panels: list[Picture] = []
    for setting in ("open", "barrier"):
        grid, steps = _setting(setting == "barrier"), {}
        for name, decay in ("FR", 0), ("SR", 1):
            paths = [_Mouse(grid, decay, seed).live(scale.outing_steps) for seed in bench.seeds(scale.seeds)]
            for trial, trial_paths in zip(_TRIALS, zip(*paths, strict=True), strict=True):
                steps[f"{name}, {trial}"] = [len(path) for path in trial_paths]
                if setting == "barrier":
                    share = np.mean([np.isin(range(grid.states), path) for path in trial_paths], axis=0)
                    panels.append(Map(f"{name}: cells on the {trial} escape", grid.picture(share)))
        measures[f"steps to the shelter, {setting}"] = steps
        panels.append(Bars(setting, f"steps to the shelter, up to {_LIMIT}", steps))
    claims = [
        effect(
            "With a barrier, the FR escapes sooner than the SR", "Fig. 6.16", steps["SR, second"], steps["FR, second"]
        ),
        effect("Its second escape is quicker than its first", "Fig. 6.6", steps["FR, first"], steps["FR, second"]),
    ]
    shortest = len(_Mouse(grid, 0, seed=0, knows=True).flee())
    controls = [effect("Exact FRs escape sooner than the SR", "Fig. 6.16", steps["SR, second"], shortest)]
    return Findings(measures, claims, controls, panels)


def _setting(barrier: bool) -> tabular.Grid:
    cells, middle = np.full((_SIZE, _SIZE), "."), _SIZE // 2
    cells[0, middle], cells[-1, middle], cells[middle, 5:-5] = "S", "G", "#" if barrier else "."
    return tabular.Grid([*map("".join, cells)], {"G": 1}, moves=_MOVES)


class _Mouse:
    """Each of its policies is one move, and a step teaches it about that policy."""

    def __init__(self, grid: tabular.Grid, decay: int, seed: int, knows: bool = False) -> None:
        self._decay, self._rng, self._next = decay, np.random.default_rng(seed), grid.transitions.argmax(-1)
        self._start, self._shelter = int(grid.start.argmax()), int(grid.cell_rewards.argmax())
        self._tables = np.tile(np.eye(grid.states), (len(_MOVES), 1, 1))
        for table, move in zip(self._tables, _MOVES * knows, strict=False):
            table[:] = tabular.lambda_representation(grid.chain(grid.policy(move)), _DISCOUNT, decay).round(12)

    def live(self, outing_steps: int) -> list[list[int]]:
        paths = []
        for _ in _TRIALS:
            for moves in self._rng.integers(len(_MOVES), size=(_OUTINGS, outing_steps)):
                state = self._shelter
                for move in moves:
                    state = self._step(state, move)
            paths.append(self.flee())
        return paths

    def flee(self) -> list[int]:
        """It plans at the start and after each bump, and where it knows no way, runs from the threat."""
        state, policy, path = self._start, self._plan(), list[int]()
        while state != self._shelter and len(path) < _LIMIT:
            path.append(self._step(state, policy[state]))
            state, policy = path[-1], self._plan() if path[-1] == state else policy
        return path

    def _plan(self) -> np.ndarray:
        if self._decay:  # Total occupancies cannot be multiplied along a way, so the SR can only pick one policy.
            worth = self._tables[:, :, self._shelter]
            policy, known = worth.argmax(0), worth.max(0)
        else:
            plan = tabular.plan(self._tables, self._shelter)
            policy, known = plan.policies, plan.discounts
        return np.where(known > 0, policy, _MOVES.index("v"))

    def _step(self, state: int, move: int) -> int:
        following, table = int(self._next[state, move]), self._tables[move]
        tabular.update_representation(table, state, following, discount=_DISCOUNT, decay=self._decay, rate=_RATE)
        return following
