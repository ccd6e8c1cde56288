"""The longer a lever has paid, the longer it is pressed once that is of no use (Fig. 5.4B)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from habitus.actors.probes import Probe
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.dual_process import agents
from habitus.studies.dual_process.agents import MDLC, NO_DEFAULT, Design, by_seed
from habitus.studies.findings import BySeed, Findings, effect
from habitus.tasks.cognitive.bandits import PRESS
from habitus.tasks.cognitive.parts import show

_WEIGHT = 0.2
_UNIFORM = "uniform default"
_TITLES = {"omission": "Omission: food only for resting", "degradation": "Degradation: food either way"}


@dataclass(frozen=True)
class Scale(agents.Scale):
    """Its `updates` are those after the change."""

    trainings: Sequence[int] = (15, 45, 120)
    """The updates before it."""


QUICK, FULL = Scale(60, 8, 5, 1e-2), Scale(750, 1, 5, 7e-4, trainings=tuple(range(100, 2001, 100)))


def run(bench: Bench, scale: Scale) -> Findings:
    design = Design(scale, unroll=1, discount=0, replayed=1000 // scale.batch)
    agents = {MDLC: design.default(_WEIGHT, 1), _UNIFORM: [f"control.entropy_weight={_WEIGHT}"], NO_DEFAULT: []}
    trials = [updates * scale.batch for updates in scale.trainings]
    variants = {
        f"{name}, {n}": [*agent_overrides, f"phases.0.steps={n}"]
        for name, agent_overrides in agents.items()
        for n in trials
    }
    measures: dict[str, BySeed] = {}
    claims, panels = [], []
    for schedule, title in _TITLES.items():
        config = design.config(design.phase("Lever", "training"), design.phase("Lever", schedule, schedule=schedule))
        experiment = bench.compare(schedule, config, variants, scale.seeds)
        pressing = {variant.name: by_seed(variant, _pressing)["press"] for variant in experiment.variants}
        curves = {name: np.transpose([pressing[f"{name}, {n}"] for n in trials]) for name in agents}
        longest = {name: curve[:, -1] for name, curve in curves.items()}
        measures[f"chance of pressing after {schedule}, by trials of training"] = pressing
        claims += [
            effect(f"Longer training resists {schedule}", "Fig. 5.4B", longest[MDLC], curves[MDLC][:, 0]),
            effect(f"A {_UNIFORM} resists {schedule} less", "Fig. 5.4B", longest[MDLC], longest[_UNIFORM]),
            effect(f"An agent with none resists {schedule} less", "Fig. 5.4B", longest[MDLC], longest[NO_DEFAULT]),
        ]
        bands = {name: Band(np.array(trials), curve) for name, curve in curves.items()}
        later = f"chance of pressing, {scale.updates * scale.batch} trials later"
        panels.append(Panel(title, "trials in which pressing paid", later, bands))
    return Findings(measures, claims, panels)


def _pressing(probe: Probe) -> Mapping[str, float]:
    return {"press": probe.read([show(lever=1)]).control[0, PRESS]}
