"""Learning to forage in two rooms whose rewards halve at each visit, with each assumed λ."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from habitus import tabular
from habitus.analysis.curves import Curve
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, beats, effect
from habitus.studies.findings import Findings
from habitus.studies.foragers import at_random, discounted, forage, optimal

_ROOMS: dict[str, Any] = {
    "layout": "A.......B ......... ......... ......... ####.#### C........ ......... ......... ........S",
    "rewards": {"A": 10, "B": 5, "C": 5},
    "moves": "^>v<o",
}
_TRUE, _STEPS, _POINTS = 0.5, 100, 20
_DISCOUNT = 0.99
"""Of the agents and of their scores, as in the authors' code. Undiscounted, every agent collects nearly everything."""
_DECAYS = {f"λ = {decay}": decay for decay in (0, _TRUE, 1)}
_DEPLETIONS = {"Q_λ-learning": tabular.Depletion(_TRUE), "replenishing": tabular.Depletion(_TRUE, "elapsed", 0.1)}


@dataclass(frozen=True)
class Scale:
    tabular_episodes: int
    tabular_seeds: int
    recurrent_episodes: int
    recurrent_seeds: int
    learning_rate: float = 3e-4
    batch: int = 1
    """Unrolls in an update. With one, an episode has four updates, as in the authors' code."""


QUICK, DECISIVE, FULL = Scale(500, 10, 600, 3, 2e-3, 4), Scale(500, 300, 7500, 14), Scale(500, 300, 7500, 30)


class Discounted(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, discount: float) -> None:
        super().__init__(env)
        self._discount, self._steps = discount, 0

    def reset(self, **arguments: Any) -> Any:
        self._steps = 0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        self._steps += 1
        return observation, float(reward) * self._discount ** (self._steps - 1), *rest


def run(bench: Bench, scale: Scale) -> Findings:
    grid = tabular.Grid(**_ROOMS)
    returns = {
        setting: {
            name: tabular.q_lambda_learning(
                *(grid, grid.cell_rewards, depletion, scale.tabular_episodes, _STEPS),
                decay=decay,
                discount=_DISCOUNT,
                return_discount=_DISCOUNT,
                runs=scale.tabular_seeds,
                seed=bench.rng(),
            ).returns
            for name, decay in _DECAYS.items()
        }
        for setting, depletion in _DEPLETIONS.items()
    }
    variants = {name: [f"representation={{kind: lambda_head, decay: {decay}}}"] for name, decay in _DECAYS.items()}
    recurrent = bench.compare("recurrent", _config(scale), variants, scale.recurrent_seeds).variants
    returns["recurrent A2C"] = {v.name: np.array([*map(_returns, v.records)]) for v in recurrent}

    measures: dict[str, BySeed] = {
        setting: {name: returns[:, -returns.shape[1] // 5 :].mean(1) for name, returns in by_decay.items()}
        for setting, by_decay in returns.items()
    }
    claims = [
        claim
        for (setting, final), figure in zip(measures.items(), ("Fig. 7.4", "Fig. 7.19", "Fig. 7.4"), strict=True)
        for claim in beats(f"{setting}: the true λ ends above {{}}", figure, final, f"λ = {_TRUE}")
    ]
    first = grid.cell_rewards[None]
    (best,) = discounted(forage(grid, optimal(grid, first, _TRUE, _DISCOUNT), first, _TRUE, _STEPS)[1], _DISCOUNT)
    controls = [effect("The optimal forager ends above λ = 1", "Fig. 7.4", best, measures["Q_λ-learning"]["λ = 1"])]
    random = discounted(forage(grid, at_random(grid), first.repeat(1000, 0), _TRUE, _STEPS)[1], _DISCOUNT).mean()
    controls.append(effect("Recurrent A2C with λ = 1 beats chance", "", measures["recurrent A2C"]["λ = 1"], random))
    panels = [
        Panel(setting, "episodes", "discounted return", {name: _band(returns) for name, returns in by_decay.items()})
        for setting, by_decay in returns.items()
    ]
    measures["the optimal forager"] = {"exact": [best]}
    return Findings(
        {f"discounted return, {setting}": its for setting, its in measures.items()}, claims, controls, panels
    )


def _config(scale: Scale) -> dict[str, Any]:
    wrappers = [
        {"id": "habitus.tabular:Diminishing", "kwargs": {"decay": _TRUE}, "part_of_task": True},
        # The logged returns are discounted, and the agent gets the rewards as they were.
        {"id": f"{__name__}:Discounted", "kwargs": {"discount": _DISCOUNT}, "part_of_task": True},
        {"id": f"{__name__}:Discounted", "kwargs": {"discount": 1 / _DISCOUNT}, "part_of_task": False},
    ]
    task = {"id": "gym/habitus/Grid-v0", "name": "rooms", "kwargs": _ROOMS, "wrappers": wrappers, "time_limit": _STEPS}
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": scale.recurrent_episodes * _STEPS}],
        "control": {
            "kind": "impala",
            "synchronous": True,
            "hidden": [],
            "batch_size": scale.batch,
            "unroll": 25,
            "learning_rate": scale.learning_rate,
        },
        "evaluation": {"every": None, "episodes": 1},
    }


def _returns(record: Record) -> list[float]:
    return [earned for _, earned in record.episodes["rooms"]]


def _band(returns: np.ndarray) -> Band:
    size = -(-returns.shape[1] // _POINTS)
    return Band.of(
        [[Curve.of((np.arange(len(seed_returns)) // size + 1) * size, seed_returns)] for seed_returns in returns]
    )
