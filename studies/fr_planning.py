"""FR planning over four straight-line policies, against GPI and value iteration, with one goal after another."""

from dataclasses import dataclass

import numpy as np

from habitus import tabular
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.claims import Claim, at_least, beats, less_by
from habitus.studies.findings import Findings

_DISCOUNT, _RATE, _PRIZE, _STEPS = 0.95, 0.05, 50, 75
_REFINEMENTS, _NOISES = np.array([0, 1, 2, 3, 4, 8, 16]), np.array([0, 0.2, 0.4, 0.6, 0.8, 1])
_TOLERANCE = 0.05


@dataclass(frozen=True)
class Scale:
    episodes: int
    visits: int
    """How often each policy is followed from each cell, to learn its FR."""


QUICK, DECISIVE, FULL = Scale(100, 150), Scale(5000, 500), Scale(1000, 500)


def run(bench: Bench, scale: Scale) -> Findings:
    rng, grids = bench.rng(), [tabular.Grid(tabular.FOUR_ROOMS, bump_reward=-1, slip=n) for n in _NOISES]
    known = [_learn(grid, scale.visits, rng) for grid in grids]

    def play(noise: int, refinements: int | None) -> dict[str, np.ndarray]:
        grid, sweeps = grids[noise], None if refinements is None else refinements + 1
        policies = {
            "FRP": [tabular.plan(known[noise], goal, refinements=refinements).policies for goal in range(grid.states)],
            "value iteration": [_solve(grid, goal, sweeps) for goal in range(grid.states)],
        }
        return {name: _play(grid, np.array(policy), scale.episodes) for name, policy in policies.items()}

    by_k, by_noise = [play(0, int(k)) for k in _REFINEMENTS], [play(at, None) for at in range(len(grids))]
    early = {"GPI": by_k[0]["FRP"], "FRP, K = 3": by_k[3]["FRP"], "value iteration, K = 3": by_k[3]["value iteration"]}
    claims = [
        *beats("Three refinements beat {}", "Fig. 6.5", early, "FRP, K = 3"),
        _matches("They match value iteration that has converged", {**by_noise[0], "FRP": early["FRP, K = 3"]}),
        *(_matches(f"FRP matches it with noise of {_NOISES[at]}", by_noise[at]) for at in (1, 3)),
    ]
    known[0] = np.array(
        [
            tabular.first_occupancy_representation(grids[0].chain(grids[0].policy(move)), _DISCOUNT)
            for move in grids[0].moves
        ]
    )
    controls = [_matches("With exact FRs, planning matches value iteration", play(0, None))]
    panels = [
        Panel(
            title,
            x,
            "return",
            {name: Band(steps, np.transpose([results[name] for results in found])) for name in found[0]},
        )
        for title, x, steps, found in [
            ("no noise", "refinements, K", _REFINEMENTS, by_k),
            ("both converged", "chance of a random action", _NOISES, by_noise),
        ]
    ]
    measures = {f"return at K = {k}": returns for k, returns in zip(_REFINEMENTS, by_k, strict=True)}
    measures |= {f"return with noise of {noise}": returns for noise, returns in zip(_NOISES, by_noise, strict=True)}
    return Findings(measures, claims, controls, panels)


def _matches(claim: str, returns: dict[str, np.ndarray]) -> Claim:
    return at_least(claim, "Fig. 6.5", returns["FRP"], less_by(_TOLERANCE, returns["value iteration"]))


def _learn(grid: tabular.Grid, visits: int, rng: np.random.Generator) -> np.ndarray:
    tables, states = np.tile(np.eye(grid.states), (grid.actions, 1, 1)), np.tile(np.arange(grid.states), visits)
    for action, table in enumerate(tables):
        for state, following in zip(states, grid.step(states, np.full_like(states, action), rng)[0], strict=True):
            tabular.update_representation(table, state, following, discount=_DISCOUNT, decay=0, rate=_RATE)
    return tables


def _solve(grid: tabular.Grid, goal: int, sweeps: int | None) -> np.ndarray:
    task = tabular.Mdp(grid.transitions, grid.rewards + _PRIZE * (np.arange(grid.states) == goal), terminal=goal)
    return tabular.value_iteration(task, _DISCOUNT, sweeps=sweeps).policy


def _play(grid: tabular.Grid, policies: np.ndarray, episodes: int) -> np.ndarray:
    """The undiscounted returns of [goal, state] actions. Every method meets the same goals."""
    rng, episode = np.random.default_rng(2), np.arange(episodes)
    state, reached, returns = np.full(episodes, grid.state(9, 1)), np.zeros(episodes, int), np.zeros(episodes)
    goals = (state[:, None] + rng.integers(1, grid.states, (episodes, _STEPS)).cumsum(1)) % grid.states
    for _ in range(_STEPS):
        goal = goals[episode, reached]
        state, reward = grid.step(state, policies[goal, state], rng)
        returns, reached = returns + reward + _PRIZE * (state == goal), reached + (state == goal)
    return returns
