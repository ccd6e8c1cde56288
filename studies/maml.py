"""MAML on 2D navigation: the return on new goals after a few steps of the policy gradient."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.studies.bench import Bench
from habitus.studies.findings import BySeed, Findings, at_least, judge

_PUBLISHED = -40.4, -11.7, -3.3
_SOURCE = "Finn et al. (2017), Fig. 4"
_LENGTH, _TEST_ROUNDS = 100, 4
_RATE, _TEST_RATE = 0.1, 0.1


@dataclass(frozen=True)
class Scale:
    iterations: int
    seeds: int
    tasks: int = 40
    episodes: int = 20


QUICK, FULL = Scale(100, 4), Scale(100, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    returns = {}
    for name, iterations in {"MAML": scale.iterations, "random start": 0}.items():
        (variant,) = bench.compare(name.replace(" ", "-"), config(scale, iterations), {name: []}, scale.seeds).variants
        returns[name] = np.array([by_round(record, scale) for record in variant.records])
    measures: dict[str, BySeed] = {
        f"mean return on new goals after {steps} steps": {name: its[:, steps] for name, its in returns.items()}
        for steps in range(_TEST_ROUNDS)
    }
    ours = {f"after {steps}": returns["MAML"][:, steps] for steps in range(_TEST_ROUNDS)}
    claims = [
        judge("One step improves MAML's policy", _SOURCE, ours, ["after 1"], ["after 0"]),
        judge("It then does better than a random start", _SOURCE, [*measures.values()][1], ["MAML"], ["random start"]),
        *(
            replace(
                at_least(f"After {steps}, it earns the published {mean}", ours[f"after {steps}"], mean),
                published=_SOURCE,
            )
            for steps, mean in enumerate(_PUBLISHED)
            if steps
        ),
    ]
    bands = {name: Band(np.arange(_TEST_ROUNDS), its) for name, its in returns.items()}
    return Findings(measures, claims, [Panel("New goals", "gradient steps", "return", bands)])


def by_round(record: Record, scale: Scale) -> list[float]:
    """In each round of the last phase, the mean over its goals of their episodes' mean return."""
    phase, steps = record.phases[-1], scale.tasks * scale.episodes * _LENGTH

    def mean(task: str, start: int) -> float:
        return float(np.mean([total for step, total in record.episodes[task] if start < step <= start + steps]))

    return [
        float(np.mean([mean(task, start) for task in phase.tasks])) for start in range(phase.start, phase.stop, steps)
    ]


def config(scale: Scale, iterations: int, goals_seed: int = 1) -> dict[str, Any]:
    goals = np.random.default_rng(goals_seed).uniform(-0.5, 0.5, (2, scale.tasks, 2)).round(3).tolist()
    known, new = (
        [
            {"id": "gym/habitus/PointGoal-v0", "name": f"{name} {at}", "kwargs": {"goal": goal}}
            for at, goal in enumerate(its)
        ]
        for name, its in zip(("known", "new"), goals, strict=True)
    )
    steps = scale.tasks * scale.episodes * _LENGTH
    adapting = {"control.meta_learn": False, "control.learning_rate": _TEST_RATE}
    return {
        "seed": 101,
        "phases": [
            *[{"tasks": known, "steps": 2 * iterations * steps}] * bool(iterations),
            {"tasks": new, "steps": _TEST_ROUNDS * steps, "settings": adapting},
        ],
        "control": {"kind": "maml", "batch_size": scale.episodes, "learning_rate": _RATE},
        "actors": {"backend": "vector", "envs": scale.episodes},
        "replay": {"shards": 1},
        "evaluation": {"every": None, "episodes": 1},
    }
