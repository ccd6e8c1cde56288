"""Forward-backward agents forage among patches that they deplete, with λ right, wrong or learned."""

from dataclasses import dataclass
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
from habitus.studies.claims import BySeed, at_least, effect, exact
from habitus.studies.findings import Findings
from habitus.studies.foragers import Choose, at_random, forage, optimal, undiminished

_MOVES, _STEPS, _EPISODES, _TRUE = "o^>v<", 50, 50, 0.5
_ROOMS = tabular.FOUR_ROOMS.replace("#.........#", "#.A.......#").split()
_STRIP = ["A....S....."]
_FIELD = tabular.Grid(_STRIP, moves=_MOVES)
_ASYMMETRIC = np.array([[10, 0, 0, 0, 0, 0, 0, 5, 5, 5, 5.0]])
_GAPS, _IMPATIENT = (2, 4, 6), 0.85
_EPSILON = 0.05
"""Without a few random actions, any loop away from the rewards would last for ever."""


@dataclass(frozen=True)
class Scale:
    steps: int
    seeds: int


QUICK, DECISIVE, FULL = Scale(40_000, 3), Scale(200_000, 24), Scale(500_000, 24)


def run(bench: Bench, scale: Scale) -> Findings:
    def train(name: str, layout: list[str], discount: float, decays: tuple[Any, ...]) -> dict[str, Variant]:
        config = _config(layout, scale.steps, discount)
        methods = {f"λ = {decay}": [f"representation.decay={decay}"] for decay in decays}
        return {variant.name: variant for variant in bench.compare(name, config, methods, scale.seeds).variants}

    rooms = train("rooms", _ROOMS, 0.95, (0.5, 1, "learned"))
    # With a low λ, to wait a step costs only the discount. At 0.95 that is less than the networks' error.
    strip = train("strip", _STRIP, _IMPATIENT, (0.1, 0.5, 1))
    grid = tabular.Grid(_ROOMS, moves=_MOVES)
    two_goals = np.random.default_rng(0).permuted(np.tile(np.arange(grid.states) < 2, (_EPISODES, 1)), axis=1) * 10.0

    def earned(choose: Choose, true: float) -> float:
        return float(forage(grid, choose, two_goals, true, _STEPS)[1].sum(1).mean())

    halving, lasting = (
        {name: [earned(_agent(record, _EPSILON), true) for record in v.records] for name, v in rooms.items()}
        for true in (_TRUE, 1)
    )
    learned = rooms["λ = learned"].by_seed(lambda record: float(record.scalars["representation/decay"].values[-1]))
    decays = {"λ = 0.1": 0.1, "λ = 1": 1}
    visits = {name: np.array([_visits(_agent(r), its) for r in strip[name].records]) for name, its in decays.items()}
    small = _ASYMMETRIC[0] == 5
    at_small = {name: counts[:, small].sum(1) for name, counts in visits.items()}
    patches = {gap: 10.0 * np.isin([range(_ASYMMETRIC.size)], [4, 4 + gap]) for gap in _GAPS}
    stays = {gap: np.array([_stay(_agent(r), its) for r in strip["λ = 0.5"].records]) for gap, its in patches.items()}
    # The marginal value theorem approximates the optimal stays, of 2, 3 and 4 steps. The thesis's form is 2 off here.
    best_stays = {gap: _stay(optimal(_FIELD, its, _TRUE, _IMPATIENT), its) for gap, its in patches.items()}
    late = {f"{gap} apart": stays[gap] - best_stays[gap] for gap in _GAPS}
    measures: dict[str, BySeed] = {
        "return when rewards halve": halving,
        "return when they last": lasting,
        "λ at the end": {"learned": learned},
        "share of steps at the small rewards": at_small,
        "steps past the optimal time to leave": late,
    }
    spare, near, far = 1 - np.abs([*late.values()]).mean(0), min(_GAPS), max(_GAPS)
    longer = best_stays[far] - best_stays[near]
    claims = [
        effect("When rewards halve, the true λ beats 1", "Fig. 7.14", halving["λ = 0.5"], halving["λ = 1"]),
        effect("When they last, 1 beats 0.5", "Fig. 7.14", lasting["λ = 1"], lasting["λ = 0.5"]),
        effect("A learned λ beats 1 when they halve", "Fig. 7.7", halving["λ = learned"], halving["λ = 1"]),
        effect("A low λ goes for many small rewards, not one large", "Fig. 7.7", *at_small.values(), scale=1),
        at_least("It leaves a patch within a step of the optimal time: steps to spare", "Fig. 7.15", spare, 0),
        effect("It stays longer if the next patch is further", "Fig. 7.15", stays[far], stays[near], size=longer),
    ]
    best, unaware = earned(optimal(grid, two_goals, _TRUE, 0.95), _TRUE), earned(undiminished(grid, 0.95), _TRUE)
    low, high = (_visits(optimal(_FIELD, _ASYMMETRIC, its, _IMPATIENT), its)[small].sum() for its in decays.values())
    controls = [
        effect("When rewards halve, the optimal forager beats λ = 1", "Fig. 7.14", best, halving["λ = 1"]),
        exact("It beats the exact agent with λ = 1", "Fig. 7.14", f"{best:.1f} against {unaware:.1f}", best > unaware),
        effect("The agent with λ = 1 beats chance", "", lasting["λ = 1"], earned(at_random(grid), 1)),
        exact("With a low λ it goes for the small rewards", "Fig. 7.7", f"{low:.2f} against {high:.2f}", low > high),
    ]
    panels: list[Picture] = [
        Bars("rewards halve", "return", halving),
        Bars("rewards last", "return", lasting),
        Bars("leaving a patch", "steps past the optimal time", late),
        *(
            Map(f"time by cell, {name}\n10 at left, 5s at right", counts.mean(0)[None])
            for name, counts in visits.items()
        ),
    ]
    return Findings(measures, claims, controls, panels)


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
            "updates_per_step": 0.0625,
        },
        "representation": {"kind": "forward_backward", "width": 100, "batch_size": 256},
        "evaluation": {"every": None, "episodes": 1},
    }


def _agent(record: Record, epsilon: float = 0) -> Choose:
    network = deserialise(RunDirectory(record.path).load_policies(None).policies["forward_backward"], ForwardBackward)
    seen, rng = torch.eye(network.spec.inputs.width), np.random.default_rng(0)

    def choose(states: np.ndarray, left: np.ndarray) -> np.ndarray:
        # A random walk on a grid is in each cell equally often.
        goal = torch.tensor(left).float() @ network.embed(seen)
        best = network.best(network.futures(seen[states], goal), goal, seen[states]).numpy()
        return np.where(rng.random(len(best)) < epsilon, rng.integers(len(_MOVES), size=len(best)), best)

    return choose


def _visits(choose: Choose, decay: float) -> np.ndarray:
    """The share of the first 12 steps in each cell, where rewards diminish as the agent assumes."""
    reached, _ = forage(_FIELD, choose, _ASYMMETRIC, decay, 12)
    return np.bincount(reached[0], minlength=_ASYMMETRIC.size) / reached.size


def _stay(choose: Choose, rewards: np.ndarray) -> float:
    """The steps at its first patch, or 0 if it reaches none."""
    (reached,), (paid,) = forage(_FIELD, choose, rewards, _TRUE, _STEPS)
    arrival = int(np.argmax(paid > 0))
    return float(paid.any() * np.argmax(np.append(reached[arrival:] != reached[arrival], True)))
