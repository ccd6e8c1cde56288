"""Without its control, an agent goes to the familiar goal, whichever is cued (Fig. 5.1)."""

from typing import Any

import numpy as np

from habitus.actors.probes import Probe, Trace
from habitus.analysis.figures import Bars, Map, Picture
from habitus.analysis.panels import scalar_panel
from habitus.studies.bench import Bench
from habitus.studies.dual_process.agents import MDLC, NO_DROPOUT, Design, Scale, by_seed, gates
from habitus.studies.findings import Findings, effect
from habitus.tasks.cognitive.navigation import FREQUENT, GOALS, RARE
from habitus.tasks.four_rooms import WALLS, Cell

QUICK, FULL = Scale(600, 32, 32, 1e-2), Scale(60_000, 1, 48, 7e-4)
_AGENTS = {"intact": "control", "lesioned": "default"}


def run(bench: Bench, scale: Scale) -> Findings:
    design = Design(scale, unroll=8, discount=0.95)
    variants = {MDLC: design.default(1, beta=150), NO_DROPOUT: design.default(1, beta=None)}
    experiment = bench.compare("rooms", design.config(design.phase("Navigation")), variants, scale.seeds)
    found = {variant.name: by_seed(variant, _measure) for variant in experiment.variants}
    frequent, rare = (
        {f"{name}, {agent}": results[agent, goal] for name, results in found.items() for agent in _AGENTS}
        for goal in GOALS
    )
    gate = {name: results["gate"] for name, results in found.items()}
    intact, lesioned = (f"{MDLC}, {agent}" for agent in _AGENTS)
    claims = [
        effect("Cued to the rare goal, the intact agent goes there", "Fig. 5.1B", rare[intact], frequent[intact]),
        effect("The lesioned agent goes to the frequent goal", "Fig. 5.1B", frequent[lesioned], rare[lesioned]),
        effect("It does so more than without dropout", "ours", frequent[lesioned], frequent[f"{NO_DROPOUT}, lesioned"]),
        effect("Dropout lowers the gate on the goal cue", "Fig. 5.1C", gate[NO_DROPOUT], gate[MDLC]),
    ]
    panels: list[Picture] = [
        Bars("Rare goal cued,\nand reached first", "share of episodes", rare),
        Bars("Rare goal cued,\nfrequent one reached first", "share of episodes", frequent),
        scalar_panel(experiment, "default_policy/gates/goal", "The default's gate\non the goal cue"),
    ]
    panels += [
        Map(
            f"{name}, {agent}\nCued to the bottom right:\nchance of visiting a cell",
            np.where(WALLS, np.nan, found[name][agent, "visits"].mean(0)),
        )
        for name, agent in [(MDLC, "intact"), (MDLC, "lesioned"), (NO_DROPOUT, "lesioned")]
    ]
    measures = {"rare goal first": rare, "frequent goal first": frequent, "gate on the goal cue": gate}
    return Findings(measures, claims, panels)


def _measure(probe: Probe) -> dict[Any, Any]:
    found: dict[Any, Any] = {"gate": gates(probe)["goal"]}
    for agent, policy in _AGENTS.items():
        traces = [trace for trace in probe.play(256, policy=policy) if GOALS[trace.observations[0]["goal"]] == RARE]
        found |= {(agent, goal): np.mean([_first_goal(trace) == goal for trace in traces]) for goal in (FREQUENT, RARE)}
        found[agent, "visits"] = np.zeros(WALLS.shape)
        for trace in traces:
            found[agent, "visits"][*np.transpose([info["cell"] for info in trace.infos])] += 1 / len(traces)
    return found


def _first_goal(trace: Trace) -> Cell | None:
    return next((info["cell"] for info in trace.infos if info["cell"] in GOALS), None)
