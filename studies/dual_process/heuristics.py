"""The default decides by one reason, and the control may weigh the others at a cost (Fig. 5.5)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from habitus.actors.probes import Probe, Trace
from habitus.analysis.figures import Bars, Panel, Picture
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.dual_process.agents import NO_DROPOUT, Design, Scale, by_seed
from habitus.studies.dual_process.behaviour import gini, logistic_weights
from habitus.studies.findings import BySeed, Findings, effect
from habitus.tasks.cognitive.parts import show

QUICK, FULL = Scale(500, 32, 32, 2e-2), Scale(100_000, 32, 128, 3e-4)
_TRIALS, _CUES, _BETA = 10, 4, 2
_MEASURED = np.array([2, 4, 7, 10])
_USUAL, _CHEAP = "KL weight 0.1", "KL weight 0.01"
_POLICIES = ("control", "default")
_FOLLOWS, _DEPARTS = "follows the first cue", "goes against it"


def run(bench: Bench, scale: Scale) -> Findings:
    design = Design(scale, unroll=_TRIALS, discount=0)
    settings = {_USUAL: (0.1, _BETA), _CHEAP: (0.01, _BETA), NO_DROPOUT: (0.1, None)}
    variants = {name: design.default(*setting, "kl.direction=reverse") for name, setting in settings.items()}
    experiment = bench.compare("comparisons", design.config(design.phase("PairedComparison")), variants, scale.seeds)
    found = {variant.name: by_seed(variant, _measure) for variant in experiment.variants}
    last = {f"{name}: {policy}": results[policy][:, -1] for name, results in found.items() for policy in _POLICIES}
    conflict = {choice: found[_CHEAP][choice] for choice in (_FOLLOWS, _DEPARTS)}
    claims = [
        effect(claim, published, last[higher], last[lower])
        for claim, published, higher, lower in [
            ("Dropout narrows the default", "Fig. 5.5B", f"{_USUAL}: default", f"{NO_DROPOUT}: default"),
            ("That narrows the control", "Fig. 5.5B", f"{_USUAL}: control", f"{NO_DROPOUT}: control"),
            ("A cheaper KL widens the control", "Fig. 5.5C", f"{_USUAL}: control", f"{_CHEAP}: control"),
            ("The default then stays narrower", "Fig. 5.5C", f"{_CHEAP}: default", f"{_CHEAP}: control"),
        ]
    ]
    claims.append(
        effect("Going against the heuristic costs more KL", "Fig. 5.5D", conflict[_DEPARTS], conflict[_FOLLOWS])
    )
    measures: dict[str, BySeed] = {
        "Gini coefficient at the last trial": last,
        "KL at a weight of 0.01, when the choice": conflict,
        "share of choices that are right": {name: results["right"] for name, results in found.items()},
    }
    panels: list[Picture] = [
        Panel(
            f"{name}\nHow unequally cues are weighed\n(0: all alike; 0.75: only one counts)",
            "trial",
            "Gini coefficient",
            {policy: Band(_MEASURED, results[policy]) for policy in _POLICIES},
            limits=(0, 0.8),
        )
        for name, results in found.items()
    ]
    panels.append(Bars(f"{_CHEAP}\nConflict, by the choice", "KL(control ‖ default), nats", conflict))
    return Findings(measures, claims, panels)


def ginis(probe: Probe, trace: Trace, trial: int) -> list[float]:
    """Of the weights that each policy gives the cues at a trial of that episode, found by showing it other cues."""
    cues = np.random.default_rng(trial).normal(0, 2**0.5, (64, _CUES))
    *before, shown = trace.observations[:trial]
    reading = probe.read([shown | show(cues=shown_cues) for shown_cues in cues], after=before)
    return [gini(logistic_weights(cues, getattr(reading, policy)[:, 1])) for policy in _POLICIES]


def follows_first_cue(trace: Trace) -> np.ndarray:
    """Whether each choice is that of the first cue alone, read in the direction that the evidence so far favours."""
    cue, evidence = (
        np.array([observation[part][0] for observation in trace.observations]) for part in ("cues", "evidence")
    )
    follows: np.ndarray = (cue * evidence.cumsum() > 0) == trace.actions
    return follows


def _measure(probe: Probe) -> Mapping[str, Any]:
    traces = probe.play(256)
    by_trial = np.mean([[ginis(probe, trace, trial) for trial in _MEASURED] for trace in traces[:24]], axis=0)
    # The first trial has no evidence to go by.
    follows, kl = np.array([*map(follows_first_cue, traces)])[:, 1:], np.array([trace.kl for trace in traces])[:, 1:]
    conflict = {_FOLLOWS: kl[follows].mean(), _DEPARTS: kl[~follows].mean()}
    return dict(zip(_POLICIES, by_trial.T, strict=True)) | conflict | {"right": np.mean([t.rewards for t in traces])}
