"""HyperCRL on poles of three lengths, against fine-tuning one model and keeping one for each task."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from habitus.analysis.figures import Bars
from habitus.studies.bench import Bench
from habitus.studies.claims import at_least, beats, less_by
from habitus.studies.findings import Findings
from habitus.studies.retention import return_after

_MODELS = {"HyperCRL": "hypernetwork", "fine-tuning": "shared", "a model for each": "separate"}
_LENGTHS = 0.4, 1.2, 0.7
_SOURCE = "Huang et al. (2021)"


@dataclass(frozen=True)
class Scale:
    steps: int
    """Of each phase, after its random ones."""
    seeds: int
    episodes: int = 4


QUICK, DECISIVE, FULL = Scale(3000, 2), Scale(3000, 5), Scale(3000, 20)


def run(bench: Bench, scale: Scale) -> Findings:
    variants = {name: [f"control.models={models}"] for name, models in _MODELS.items()}
    experiment = bench.compare("poles", config(scale, _LENGTHS), variants, scale.seeds)
    tasks, last = experiment.tasks, len(_LENGTHS) - 1
    learned, final = (
        {
            v.name: np.array([[return_after(r, phase(at), t) for at, t in enumerate(tasks)] for r in v.records])
            for v in experiment.variants
        }
        for phase in (lambda at: at, lambda at: last)
    )
    earlier = {name: its[:, :-1].mean(1) for name, its in final.items()}
    kept = {name: earlier[name] / its[:, :-1].mean(1) for name, its in learned.items()}
    bars = [
        Bars("Each task, as its phase ends", "mean return", {name: its.mean(1) for name, its in learned.items()}),
        Bars("The earlier tasks, at the end", "mean return", earlier),
        Bars("The earlier tasks", "share of the return that is kept", kept),
    ]
    every = {name: its.mean(1) for name, its in final.items()}
    separate = "a model for each"
    claims = [
        *beats("HyperCRL does better on earlier tasks than {}", _SOURCE, earlier, "HyperCRL", ["fine-tuning"]),
        at_least("It keeps 90% of their return", "our aim", kept["HyperCRL"], 0.9),
        at_least(
            "At the end, it has 90% of the return of a model for each task",
            "our aim",
            every["HyperCRL"],
            less_by(0.1, every[separate]),
        ),
    ]
    controls = beats(
        "A model for each task does better on earlier ones than {}", _SOURCE, earlier, separate, ["fine-tuning"]
    )
    return Findings.of_bars(claims, controls, *bars)


def config(scale: Scale, lengths: tuple[float, ...]) -> dict[str, Any]:
    tasks = [{"id": "gym/habitus/SwingUp-v0", "name": f"length {its}", "kwargs": {"length": its}} for its in lengths]
    return {
        "seed": 101,
        "phases": [{"tasks": task, "steps": 400 + scale.steps} for task in tasks],
        "control": {"kind": "hypercrl"},
        "actors": {"envs": 1, "unroll": 100},
        "evaluation": {"every": None, "episodes": scale.episodes},
    }
