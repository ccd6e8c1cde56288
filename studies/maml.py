"""MAML on 2D navigation: the return on new goals after a few steps of the policy gradient."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, at_least, effect, exact
from habitus.studies.findings import Findings

_PUBLISHED = -40.4, -11.7, -3.3
_SOURCE = "Finn et al. (2017), Fig. 4"
_LENGTH, _TEST_ROUNDS = 100, 4
_LATER_STEPS = 0.2


@dataclass(frozen=True)
class Scale:
    iterations: int
    seeds: int
    tasks: int = 40
    episodes: int = 20


QUICK, DECISIVE, FULL = Scale(20, 2, tasks=20), Scale(100, 4), Scale(100, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    returns = {}
    for name, iterations in {"MAML": scale.iterations, "random start": 0}.items():
        (variant,) = bench.compare(name.replace(" ", "-"), config(scale, iterations), {name: []}, scale.seeds).variants
        returns[name] = np.array([by_round(record, scale) for record in variant.records])
    measures: dict[str, BySeed] = {
        f"mean return on new goals after {steps} steps": {name: its[:, steps] for name, its in returns.items()}
        for steps in range(_TEST_ROUNDS)
    }
    ours = returns["MAML"].T
    claims = [
        effect("One step improves MAML's policy", _SOURCE, ours[1], ours[0], size=_PUBLISHED[1] - _PUBLISHED[0]),
        effect("It then does better than a random start", _SOURCE, ours[1], returns["random start"][:, 1]),
        *(
            at_least(
                f"After {steps}, it earns within a quarter of the published {mean}", _SOURCE, ours[steps], 1.25 * mean
            )
            for steps, mean in enumerate(_PUBLISHED)
            if steps
        ),
    ]
    best = float(np.mean([_straight_to(goal) for goal in _goals(scale)[1]]))
    bound = 1.25 * _PUBLISHED[-1]
    controls = [
        exact(
            "A point that goes straight to the goal earns that",
            _SOURCE,
            f"{best:.3g}, against {bound:.3g}",
            best >= bound,
        )
    ]
    bands = {name: Band(np.arange(_TEST_ROUNDS), its) for name, its in returns.items()}
    return Findings(measures, claims, controls, [Panel("New goals", "gradient steps", "return", bands)])


def by_round(record: Record, scale: Scale) -> list[float]:
    """In each round of the last phase, the mean over its goals of their episodes' mean return."""
    phase, steps = record.phases[-1], scale.tasks * scale.episodes * _LENGTH

    def mean(task: str, start: int) -> float:
        return float(np.mean([total for step, total in record.episodes[task] if start < step <= start + steps]))

    return [
        float(np.mean([mean(task, start) for task in phase.tasks])) for start in range(phase.start, phase.stop, steps)
    ]


def _goals(scale: Scale) -> np.ndarray:
    """Those that are known, and those that are new."""
    return np.random.default_rng(1).uniform(-0.5, 0.5, (2, scale.tasks, 2)).round(3)


def _straight_to(goal: np.ndarray) -> float:
    env, total = gymnasium.make("habitus/PointGoal-v0", goal=goal.tolist()), 0.0
    position, _ = env.reset()
    for _ in range(_LENGTH):
        position, reward, arrived, *_ = env.step((goal - position).clip(-0.1, 0.1))
        total += float(reward)
        if arrived:
            break
    return total


def config(scale: Scale, iterations: int) -> dict[str, Any]:
    known, new = (
        [
            {"id": "gym/habitus/PointGoal-v0", "name": f"{name} {at}", "kwargs": {"goal": goal}}
            for at, goal in enumerate(its)
        ]
        for name, its in zip(("known", "new"), _goals(scale).tolist(), strict=True)
    )
    steps = scale.tasks * scale.episodes * _LENGTH
    adapting = {"control.meta_learn": False, "control.later_steps": _LATER_STEPS}
    return {
        "seed": 101,
        "phases": [
            *[{"tasks": known, "steps": 2 * iterations * steps}] * bool(iterations),
            {"tasks": new, "steps": _TEST_ROUNDS * steps, "settings": adapting},
        ],
        "control": {"kind": "maml", "batch_size": scale.episodes},
        "actors": {"backend": "vector", "envs": scale.episodes},
        "replay": {"shards": 1},
        "evaluation": {"every": None, "episodes": 1},
    }
