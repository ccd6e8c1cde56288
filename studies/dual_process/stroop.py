"""Four Stroop experiments: conflict, the reversal with practice, zero-shot, and demand avoidance (Figs 5.2, 5.6)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from habitus.actors.probes import Probe
from habitus.analysis.experiments import Variant
from habitus.analysis.figures import Bars
from habitus.studies.bench import Bench
from habitus.studies.claims import effect
from habitus.studies.dual_process import agents
from habitus.studies.dual_process.agents import (
    MDLC,
    NO_DEFAULT,
    NO_DROPOUT,
    THESIS,
    Design,
    by_seed,
    gates,
    withheld,
)
from habitus.studies.findings import Findings
from habitus.tasks.cognitive.stroop import NAME_COLOUR, READ_WORD, stimulus


@dataclass(frozen=True)
class Scale(agents.Scale):
    thesis_seeds: int = 12
    """A run with the thesis's settings takes twenty times as long as a tuned one."""


QUICK, DECISIVE = Scale(300, 16, 16, 1e-2, 4, thesis_share=0.05, thesis_seeds=4), Scale(300, 16, 16, 1e-2, seeds=32)
FULL = Scale(300, 16, 16, 1e-2, seeds=32, thesis_seeds=32)
_PONDER = "control.ponder={passes: 5, entropy: 0.5}"
_MOST_SLOWING, _SOFT = 4, "a uniform default"
_WEIGHT, _BETA = 0.4, 20
_READ, _READ_CONFLICT, _NAME, _NAME_CONFLICT = (
    "word, congruent",
    "word, conflict",
    "colour, congruent",
    "colour, conflict",
)
# For each kind of trial, one stimulus whose answer is blue and one whose answer is red.
_TRIALS = {
    name: [stimulus(task, answer, agreement * answer) for answer in (-1, 1)]
    for name, task, agreement in [
        (_READ, READ_WORD, 1),
        (_READ_CONFLICT, READ_WORD, -1),
        (_NAME, NAME_COLOUR, 1),
        (_NAME_CONFLICT, NAME_COLOUR, -1),
    ]
}


def run(bench: Bench, scale: Scale) -> Findings:
    return Findings.join([part(bench, scale) for part in (_conflict, _practice, _zero_shot, _demand)])


def _compare(
    bench: Bench, name: str, design: Design, variants: Mapping[str, Sequence[str]], *phases: Mapping[str, Any]
) -> dict[str, Variant]:
    return {v.name: v for v in bench.compare(name, design.config(*phases), variants, design.scale.seeds).variants}


def _of_thesis(scale: Scale, updates: int, unroll: int) -> Design:
    return Design.of_thesis(replace(scale, seeds=scale.thesis_seeds), updates, unroll)


def _as_published(design: Design, ablation: str, *settings: str) -> dict[str, Sequence[str]]:
    """In training too, a stimulus is shown until the control is sure."""
    ablated = design.thesis_default(0.1, None) if ablation == NO_DROPOUT else []
    return {
        f"5.1, {MDLC}": [*design.thesis_default(0.1, 1, *settings), _PONDER],
        f"5.1, {ablation}": [*ablated, _PONDER],
    }


def _conflict(bench: Bench, scale: Scale) -> Findings:
    design, thesis, blind = Design(scale, unroll=1), _of_thesis(scale, 15_000, unroll=1), "colour withheld"
    tuned = {MDLC: design.default(_WEIGHT, _BETA), NO_DROPOUT: design.default(_WEIGHT, None)}
    tuned[blind] = withheld(tuned[NO_DROPOUT], "colour", "task")
    published = _as_published(thesis, NO_DROPOUT)
    variants = _compare(bench, "conflict", design, tuned, design.phase("Stroop"))
    variants |= _compare(bench, "conflict-thesis", thesis, published, thesis.phase("Stroop"))
    found = {name: by_seed(variant, _conflict_costs) for name, variant in variants.items()}
    reading, gated, kl, slowing, right = ({name: its[key] for name, its in found.items()} for key in found[MDLC])
    slows, more = "conflict slows colour naming more than without dropout", "more than without dropout"
    claims = [
        effect(
            f"Asked for the colour, the default reads the word {more}",
            "Fig. 5.2A",
            reading[MDLC],
            reading[NO_DROPOUT],
            scale=1,
        ),
        effect(f"It gates out the colour and the task {more}", "Fig. 5.2B", gated[MDLC], gated[NO_DROPOUT], scale=1),
        effect(f"Conflict raises the KL in colour naming {more}", "Fig. 5.2C", kl[MDLC], kl[NO_DROPOUT]),
        effect(slows.capitalize(), "Fig. 5.2C", slowing[MDLC], slowing[NO_DROPOUT], scale=_MOST_SLOWING),
        effect(
            f"{THESIS}, the default reads the word {more}", "Fig. 5.2A", *map(reading.__getitem__, published), scale=1
        ),
        effect(f"{THESIS}, {slows}", "Fig. 5.2C", *map(slowing.__getitem__, published), scale=_MOST_SLOWING),
    ]
    return Findings.of_bars(
        claims,
        [effect(f"With the {blind} from the default, {slows}", "Fig. 5.2C", slowing[blind], slowing[NO_DROPOUT])],
        Bars("Colour naming in conflict:\nthe default", "chance of reading the word", reading),
        Bars("Colour naming in conflict:\nthe control's accuracy", "chance of being right", right),
        Bars("The default's input gates", "share let in", by_seed(variants[MDLC], gates)),
        Bars("What conflict adds to\ncolour naming's cost", "KL(control ‖ default), nats", kl),
        Bars("And to its reaction time", "passes, up to 4", slowing),
    )


def _conflict_costs(probe: Probe) -> Mapping[str, float]:
    conflict, gate, times = probe.read(_TRIALS[_NAME_CONFLICT]), gates(probe), _reaction_times(probe)
    return {
        "reading": 1 - _right(conflict.default),
        "gated": gate["word"] - max(gate["colour"], gate["task"]),
        "kl": conflict.kl.mean() - probe.read(_TRIALS[_NAME]).kl.mean(),
        "slowing": times[_NAME_CONFLICT] - times[_NAME],
        "right": _right(conflict.control),
    }


def _practice(bench: Bench, scale: Scale) -> Findings:
    """Four trials in five ask for the colour, and then four in five for the word. In the thesis, all do."""
    design, thesis = Design(scale, unroll=1), _of_thesis(scale, 30_000, unroll=1)

    def phases(its: Design, share: float) -> list[dict[str, Any]]:
        return [
            its.phase("Stroop", "colour", colour_naming=share),
            its.phase("Stroop", "word", 1.5, colour_naming=1 - share),
        ]

    tuned, published = {MDLC: design.default(_WEIGHT, _BETA), NO_DEFAULT: []}, _as_published(thesis, NO_DEFAULT)
    variants = _compare(bench, "practice", design, tuned, *phases(design, 0.8))
    variants |= _compare(bench, "practice-thesis", thesis, published, *phases(thesis, 1))
    reversal = {}
    for name, variant in variants.items():
        before, after = (
            times[_NAME_CONFLICT] - times[_NAME] - times[_READ_CONFLICT] + times[_READ]
            for times in (by_seed(variant, _reaction_times, phase) for phase in (0, 1))
        )
        reversal[name] = (after - before) / 2
    claim = "practice at words moves the slowing to colours more than with no default"
    claims = [
        effect(words, "Fig. 5.6A", *map(reversal.__getitem__, pair), scale=_MOST_SLOWING, test=stats.f_oneway)
        for words, pair in [(claim.capitalize(), [*tuned]), (f"{THESIS}, {claim}", [*published])]
    ]
    return Findings.of_bars(
        claims, [], Bars("Slowing that practice moves\nfrom words to colours", "passes, up to 4", reversal)
    )


def _zero_shot(bench: Bench, scale: Scale) -> Findings:
    design, thesis = Design(scale, unroll=1), _of_thesis(scale, 8000, unroll=1)
    tuned, published = {MDLC: design.default(_WEIGHT, _BETA), NO_DEFAULT: []}, _as_published(thesis, NO_DEFAULT)
    tuned[_SOFT] = [f"control.entropy_weight={_WEIGHT}"]
    variants: dict[str, Variant] = {}
    for name, its, methods in ("zero-shot", design, tuned), ("zero-shot-thesis", thesis, published):
        variants |= _compare(bench, name, its, methods, its.phase("Stroop", colour_naming=0.5, neutral=True))
    found = {name: by_seed(variant, _distraction) for name, variant in variants.items()}
    right, shift = ({name: results[key] for name, results in found.items()} for key in ("right", "shift"))
    claim = "never having met conflict, MDL-C is right more often than with no default"
    claims = [
        effect(f"N{claim[1:]}", "Fig. 5.6B", right[MDLC], right[NO_DEFAULT], scale=1),
        effect(f"The word moves its policy less than with {_SOFT}", "Fig. 5.6B", shift[_SOFT], shift[MDLC]),
        effect(f"{THESIS}, {claim}", "Fig. 5.6B", *map(right.__getitem__, published), scale=1),
    ]
    return Findings.of_bars(
        claims,
        [],
        Bars("Zero-shot: colour naming\nin conflict", "chance of being right", right),
        Bars("Zero-shot: how far a word\nmoves the policy", "KL, nats", shift),
    )


def _demand(bench: Bench, scale: Scale) -> Findings:
    design, thesis, free = Design(scale, unroll=2), _of_thesis(scale, 9000, unroll=2), "KL not in the return"
    # This direction of the KL costs almost no errors, which would be another reason to avoid conflict.
    default = design.default(0.2, 30, "kl.direction=reverse")
    tuned = {MDLC: [*default, "default_policy.kl.in_return=true"], free: default, NO_DEFAULT: []}
    published = _as_published(thesis, NO_DEFAULT, "kl.in_return=true")
    variants = _compare(bench, "demand", design, tuned, design.phase("Stroop", demand=True))
    variants |= _compare(bench, "demand-thesis", thesis, published, thesis.phase("Stroop", demand=True))
    offer = [stimulus(NAME_COLOUR, 0, 0)]
    easy = {name: by_seed(v, lambda probe: {"": probe.read(offer).control[0, 0]})[""] for name, v in variants.items()}
    claim = "MDL-C chooses the trials with less conflict more than with"
    claims = [
        effect(f"{claim} the {free}", "Fig. 5.2D", easy[MDLC], easy[free], scale=1),
        effect(f"{claim} no default", "Fig. 5.2D", easy[MDLC], easy[NO_DEFAULT], scale=1),
        effect(f"{THESIS}, {claim} no default", "Fig. 5.2D", *map(easy.__getitem__, published), scale=1),
    ]
    return Findings.of_bars(claims, [], Bars("Demand avoidance", "chance of choosing less conflict", easy))


def _right(probabilities: np.ndarray) -> float:
    return float(probabilities.diagonal().mean())


def _reaction_times(probe: Probe) -> Mapping[str, float]:
    return {name: probe.reaction_times(trials).mean() for name, trials in _TRIALS.items()}


def _distraction(probe: Probe) -> Mapping[str, float]:
    conflict = probe.read(_TRIALS[_NAME_CONFLICT]).control
    neutral = probe.read([stimulus(NAME_COLOUR, answer, 0) for answer in (-1, 1)]).control
    return {"right": _right(conflict), "shift": stats.entropy(neutral, conflict, axis=1).mean()}
