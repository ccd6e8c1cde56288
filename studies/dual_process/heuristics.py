"""The default decides by one reason, and the control may weigh the others at a cost (Fig. 5.5)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from habitus.actors.probes import Probe, Trace
from habitus.analysis.figures import Bars, Panel, Picture
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, effect, exact
from habitus.studies.dual_process import posterior
from habitus.studies.dual_process.agents import NO_DROPOUT, THESIS, Design, Scale, by_seed
from habitus.studies.dual_process.behaviour import gini, logistic_weights
from habitus.studies.findings import Findings
from habitus.tasks.cognitive.parts import show

QUICK, DECISIVE = Scale(500, 32, 32, 2e-2, 3, thesis_share=0.002), Scale(500, 32, 32, 2e-2, 6, thesis_share=0.02)
FULL = Scale(500, 32, 32, 2e-2, seeds=16)
_TRIALS, _CUES, _BETA = 10, 4, 2
_NARROWEST = 1 - 1 / _CUES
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
    last |= _supervised(bench, scale)
    conflict = {name: results[_DEPARTS] - results[_FOLLOWS] for name, results in found.items()}
    claims = [
        effect(claim, published, last[higher], last[lower], scale=_NARROWEST)
        for claim, published, higher, lower in [
            ("Dropout narrows the default", "Fig. 5.5B", f"{_USUAL}: default", f"{NO_DROPOUT}: default"),
            ("That narrows the control", "Fig. 5.5B", f"{_USUAL}: control", f"{NO_DROPOUT}: control"),
            ("A cheaper KL widens the control", "Fig. 5.5C", f"{_USUAL}: control", f"{_CHEAP}: control"),
            ("The default then stays narrower", "Fig. 5.5C", f"{_CHEAP}: default", f"{_CHEAP}: control"),
            (f"{THESIS}, dropout narrows the default", "Fig. 5.5B", "5.1: default", f"5.1, {NO_DROPOUT}: default"),
        ]
    ]
    claims.append(
        effect(
            "Going against the heuristic costs more KL than without dropout",
            "Fig. 5.5D",
            conflict[_USUAL],
            conflict[NO_DROPOUT],
        )
    )
    cues = _other_cues(0)
    one, every = (
        gini(logistic_weights(cues, special.expit(cues @ weights))) for weights in ([1, 0, 0, 0], [1] * _CUES)
    )
    told_apart = one > 0.95 * _NARROWEST and every < 0.05 * _NARROWEST
    controls = [
        exact(
            "Taking the best cue is narrow, and tallying is not",
            "Fig. 5.5B",
            f"{one:.2f} against {every:.2f}",
            told_apart,
        )
    ]
    measures: dict[str, BySeed] = {
        "Gini coefficient at the last trial": last,
        "KL that a choice against the first cue adds": conflict,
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
    panels.append(Bars("What a choice against\nthe first cue adds", "KL(control ‖ default), nats", conflict))
    return Findings(measures, claims, controls, panels)


def _supervised(bench: Bench, scale: Scale) -> dict[str, np.ndarray]:
    """The thesis's own agent, whose weights are the means of its posterior."""
    design = Design.of_thesis(scale, 100_000, _TRIALS)
    design = replace(design, scale=replace(design.scale, batch=32, memory=128, learning_rate=3e-4), replayed=3000)
    config = design.config(design.phase("PairedComparison", weighing=True))
    kept = "hidden", "lstm_size", "learning_rate", "batch_size", "unroll"
    config["control"] = {
        "kind": f"{posterior.__name__}:PosteriorConfig",
        **{key: config["control"][key] for key in kept},
    }
    variants = {"5.1": design.thesis_default(), f"5.1, {NO_DROPOUT}": design.thesis_default(0.1, None)}
    return {
        f"{variant.name}: {policy}": values
        for variant in bench.compare("thesis", config, variants, scale.seeds).variants
        for policy, values in by_seed(variant, _posterior_ginis).items()
    }


def _posterior_ginis(probe: Probe) -> Mapping[str, float]:
    squashed = {policy: np.array([getattr(trace, policy)[-1] for trace in probe.play(128)]) for policy in _POLICIES}
    return {
        policy: float(np.mean([*map(gini, np.arctanh(its.clip(-1 + 1e-6, 1 - 1e-6)))]))
        for policy, its in squashed.items()
    }


def _other_cues(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, 2**0.5, (64, _CUES))


def ginis(probe: Probe, trace: Trace, trial: int) -> list[float]:
    """Of the weights that each policy gives the cues at a trial of that episode, found by showing it other cues."""
    cues = _other_cues(trial)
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
