"""A Jaco arm learns to reach, after pre-training without rewards by APS, APF, DDLUS or DDLUS-G."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from habitus.analysis.figures import Panel
from habitus.studies.bench import Bench
from habitus.studies.claims import at_least, beats
from habitus.studies.control_suite import training_curve
from habitus.studies.findings import Findings

_TASK, _BEST = {"id": "dmc/jaco-reach_duplo", "kwargs": {"brick": [-0.09, 0.09]}}, 250
_METHODS = {"APF": "apf", "APS": "aps", "DDLUS": "ddlus", "DDLUS-G": "ddlus_g"}
_PUBLISHED = {
    "hidden": [1024, 1024],
    "batch_size": 1024,
    "learning_rate": 1e-4,
    "polyak": 0.01,
    "updates_per_step": 0.5,
}


@dataclass(frozen=True)
class Scale:
    steps: int
    """Of pre-training, and again with rewards."""
    seeds: int
    as_published: bool


QUICK, DECISIVE = Scale(2000, 2, as_published=False), Scale(60_000, 4, as_published=False)
FULL = Scale(1_000_000, 10, as_published=True)


def run(bench: Bench, scale: Scale) -> Findings:
    config = {
        "seed": 101,
        "phases": [{"tasks": _TASK, "steps": scale.steps}] * 2,
        "action_repeat": 1,
        "control": {"kind": "ddpg", "reset": False, "noise": 0.2, **(_PUBLISHED if scale.as_published else {})},
        "evaluation": {"every": None, "episodes": 1},
    }
    methods = {name: [f"control.pretraining.method={method}"] for name, method in _METHODS.items()}
    variants = bench.compare("reach", config, methods, scale.seeds).variants
    returns = {v.name: v.by_seed(lambda record: training_curve(record, 1).values.mean()) for v in variants}
    final = (v.by_seed(lambda record: training_curve(record, 1).values[-1]) for v in variants)
    bands = {v.name: v.band(partial(training_curve, phase=1)) for v in variants}
    return Findings(
        {"mean return while learning to reach": returns},
        beats("APF learns to reach sooner than {}", "Fig. 6.4", returns, "APF", ["APS"]),
        [
            at_least(
                "Some method learns to reach, for a tenth of an episode", "Fig. 6.4", np.max([*final], 0), _BEST / 10
            )
        ],
        [Panel("after pre-training", "steps", "return", bands)],
    )
