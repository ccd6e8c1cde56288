"""Without its control, an agent goes to the familiar goal, whichever is cued (Fig. 5.1)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from habitus.actors.probes import Probe, Trace
from habitus.analysis.figures import Bars, Map, Picture
from habitus.analysis.panels import scalar_panel
from habitus.studies.bench import Bench
from habitus.studies.claims import effect
from habitus.studies.dual_process import agents
from habitus.studies.dual_process.agents import MDLC, NO_DROPOUT, THESIS, Design, by_seed, gates, withheld
from habitus.studies.findings import Findings
from habitus.tasks.cognitive.navigation import FREQUENT, GOALS, RARE
from habitus.tasks.four_rooms import WALLS, Cell


@dataclass(frozen=True)
class Scale(agents.Scale):
    thesis_seeds: int = 5
    """A run with the thesis's settings takes five times as long as a tuned one, and its seeds differ less."""


QUICK, DECISIVE = Scale(300, 8, 32, 1e-2, 4, thesis_share=0.01, thesis_seeds=4), Scale(3000, 8, 32, 1e-2, seeds=20)
FULL = Scale(3000, 8, 32, 1e-2, seeds=32, thesis_seeds=16)
_AGENTS = {"intact": "control", "lesioned": "default"}
_EPISODES = 256
_UNROLL, _BLIND = 50, "goal withheld"
"""A shorter unroll would train the default's memory on less than the episodes that it then plays."""


def run(bench: Bench, scale: Scale) -> Findings:
    design, thesis = Design(scale, _UNROLL, discount=0.95), Design.of_thesis(scale, 30_000, _UNROLL)
    variants = {MDLC: design.default(1, beta=150), NO_DROPOUT: design.default(1, beta=None)}
    variants[_BLIND] = withheld(variants[NO_DROPOUT], "goal")
    experiment = bench.compare("rooms", design.config(design.phase("Navigation")), variants, scale.seeds)
    batch = f"batch_size={32 * _UNROLL}"
    variants = {
        f"5.1, {name}": thesis.thesis_default(0.1, beta, batch) for name, beta in {MDLC: 1, NO_DROPOUT: None}.items()
    }
    published = bench.compare("thesis", thesis.config(thesis.phase("Navigation")), variants, scale.thesis_seeds)
    found = {variant.name: by_seed(variant, _measure) for variant in (*experiment.variants, *published.variants)}
    frequent, rare = (
        {f"{name}, {agent}": results[agent, goal] for name, results in found.items() for agent in _AGENTS}
        for goal in GOALS
    )
    gate = {name: results["gate"] for name, results in found.items()}
    # Without the rare goal's share, since a default that only gets lost would lower that too.
    habit = {name: results["lesioned", FREQUENT] for name, results in found.items()}
    lesioned = [shares[f"{MDLC}, lesioned"] for shares in (frequent, rare)]
    lesion, intact = "a lesion turns it to the frequent goal more than without dropout", f"{MDLC}, intact"
    claims = [  # The thesis's lesioned agents "only ever" go to the frequent goal, so the published size is 1.
        effect("Cued to the rare goal, the lesioned agent goes to the frequent one", "Fig. 5.1B", *lesioned, size=1),
        effect(lesion.capitalize(), "Fig. 5.1B", habit[MDLC], habit[NO_DROPOUT], size=1),
        effect("Dropout lowers the gate on the goal cue", "Fig. 5.1C", gate[NO_DROPOUT], gate[MDLC], scale=1),
        effect(f"{THESIS}, {lesion}", "Fig. 5.1B", *(habit[name] for name in variants), size=1),
    ]
    controls = [
        effect("The intact agent goes to the cued goal", "Fig. 5.1B", rare[intact], frequent[intact], scale=1),
        effect(f"With the {_BLIND} from the default, {lesion}", "Fig. 5.1B", habit[_BLIND], habit[NO_DROPOUT], scale=1),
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
    return Findings(measures, claims, controls, panels)


def _measure(probe: Probe) -> dict[Any, Any]:
    found: dict[Any, Any] = {"gate": gates(probe)["goal"]}
    for agent, policy in _AGENTS.items():
        traces = [
            trace for trace in probe.play(_EPISODES, policy=policy) if GOALS[trace.observations[0]["goal"]] == RARE
        ]
        found |= {(agent, goal): np.mean([_first_goal(trace) == goal for trace in traces]) for goal in (FREQUENT, RARE)}
        found[agent, "visits"] = np.zeros(WALLS.shape)
        for trace in traces:
            found[agent, "visits"][*np.transpose([info["cell"] for info in trace.infos])] += 1 / len(traces)
    return found


def _first_goal(trace: Trace) -> Cell | None:
    return next((info["cell"] for info in trace.infos if info["cell"] in GOALS), None)
