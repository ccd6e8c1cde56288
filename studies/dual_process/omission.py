"""The longer a lever has paid, the longer it is pressed once that is of no use (Fig. 5.4B)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from habitus.actors.probes import Probe
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.claims import beats, effect
from habitus.studies.dual_process import agents
from habitus.studies.dual_process.agents import MDLC, NO_DEFAULT, THESIS, Design, by_seed
from habitus.studies.findings import Findings
from habitus.tasks.cognitive.bandits import PRESS
from habitus.tasks.cognitive.parts import show

_WEIGHT = 0.2
_UNIFORM = "a uniform default"
_TITLES = {
    "omission": "Omission: food only for resting",
    "degradation": "Degradation: food either way",
    "extinction": "Extinction: no food",
}


@dataclass(frozen=True)
class Scale(agents.Scale):
    """Its `updates` are those after the change."""

    trainings: Sequence[int] = (15, 45, 120)
    """The updates before it."""


QUICK, DECISIVE = Scale(60, 8, 5, 1e-2, 4, thesis_share=0.1, trainings=(15, 120)), Scale(60, 8, 5, 1e-2)
FULL = Scale(60, 8, 5, 1e-2, seeds=32)


def run(bench: Bench, scale: Scale) -> Findings:
    design = Design(scale, unroll=1, discount=0, replayed=1000 // scale.batch)
    thesis = replace(Design.of_thesis(scale, 750, unroll=1, memory=5, discount=0), replayed=1000)
    tuned = {MDLC: design.default(_WEIGHT, 1), _UNIFORM: [f"control.entropy_weight={_WEIGHT}"], NO_DEFAULT: []}
    published = {MDLC: thesis.thesis_default(), _UNIFORM: ["control.entropy_weight=0.1"]}
    trials = [updates * scale.batch for updates in scale.trainings]
    parts = [_schedule(bench, "", design, tuned, trials, schedule) for schedule in _TITLES]
    trials = [max(1, round(scale.thesis_share * count)) for count in (100, 2000)]
    # What the thesis calls degradation is extinction here.
    parts += [_schedule(bench, f"{THESIS}: ", thesis, published, trials, its) for its in ("omission", "extinction")]
    return Findings.join(parts)


def _schedule(
    bench: Bench, label: str, design: Design, agents: Mapping[str, Sequence[str]], trials: list[int], schedule: str
) -> Findings:
    variants = {
        f"{name}, {n}": [*overrides, f"phases.0.steps={n}"] for name, overrides in agents.items() for n in trials
    }
    config = design.config(design.phase("Lever", "training"), design.phase("Lever", schedule, schedule=schedule))
    found = bench.compare(schedule + "-thesis" * bool(label), config, variants, design.scale.seeds).variants
    pressing = {variant.name: by_seed(variant, _pressing)["press"] for variant in found}
    curves = {name: np.transpose([pressing[f"{name}, {n}"] for n in trials]) for name in agents}
    gains = {name: curve[:, -1] - curve[:, 0] for name, curve in curves.items()}
    claims = beats(f"{label}Longer training resists {schedule} more than with {{}}", "Fig. 5.4B", gains, MDLC, scale=1)
    controls = []
    if schedule == "omission" and not label:
        trained = by_seed(found[len(trials) - 1], _pressing, phase=0)["press"]
        controls = [
            effect(
                "MDL-C learns to press, and then to press less",
                "Fig. 5.4B",
                trained,
                np.maximum(0.5, curves[MDLC][:, -1]),
            )
        ]
    bands = {name: Band(np.array(trials), curve) for name, curve in curves.items()}
    later = f"chance of pressing, {design.scale.updates * design.scale.batch} trials later"
    title = label.replace(": ", "\n") + _TITLES[schedule]
    measures = {f"{label}chance of pressing after {schedule}, by trials of training": pressing}
    return Findings(measures, claims, controls, [Panel(title, "trials in which pressing paid", later, bands)])


def _pressing(probe: Probe) -> Mapping[str, float]:
    return {"press": probe.read([show(lever=1)]).control[0, PRESS]}
