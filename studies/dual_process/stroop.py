"""Four Stroop experiments: conflict, the reversal with practice, zero-shot, and demand avoidance (Figs 5.2, 5.6)."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from habitus.actors.probes import Probe
from habitus.analysis.figures import Bars
from habitus.studies.bench import Bench
from habitus.studies.dual_process.agents import MDLC, NO_DEFAULT, NO_DROPOUT, Design, Scale, by_seed, gates
from habitus.studies.findings import Findings, effect
from habitus.tasks.cognitive.stroop import NAME_COLOUR, READ_WORD, stimulus

QUICK, FULL = Scale(300, 16, 16, 1e-2), Scale(15_000, 1, 48, 7e-4)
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
    design = Design(scale, unroll=1)
    return Findings.join([part(bench, design) for part in (_conflict, _practice, _zero_shot, _demand)])


def _conflict(bench: Bench, design: Design) -> Findings:
    variants = {MDLC: design.default(_WEIGHT, _BETA), NO_DROPOUT: design.default(_WEIGHT, None)}
    mdlc, ablated = bench.compare(
        "conflict", design.config(design.phase("Stroop")), variants, design.scale.seeds
    ).variants
    right = by_seed(mdlc, lambda probe: {name: _right(probe.read(trials).default) for name, trials in _TRIALS.items()})
    kl, ablated_kl = (by_seed(variant, _kl) for variant in (mdlc, ablated))
    times, ablated_times = (by_seed(variant, _reaction_times) for variant in (mdlc, ablated))
    gate = by_seed(mdlc, gates)
    claims = [
        effect("Asked for the colour, the default reads the word", "Fig. 5.2A", 1 - right[_NAME_CONFLICT], 0.5),
        effect(
            "It gates out the colour and the task", "Fig. 5.2B", gate["word"], np.maximum(gate["colour"], gate["task"])
        ),
        effect("Conflict raises the KL in colour naming", "Fig. 5.2C", kl[_NAME_CONFLICT], kl[_NAME]),
        effect("Conflict slows colour naming", "Fig. 5.2C", times[_NAME_CONFLICT], times[_NAME]),
        effect("It does so more than without dropout", "ours", times[_NAME_CONFLICT], ablated_times[_NAME_CONFLICT]),
    ]
    ablation = f"{_NAME_CONFLICT},\n{NO_DROPOUT}"
    return Findings.of_bars(
        claims,
        Bars("The default's answers, by trial", "chance of being right", right),
        Bars("The default's input gates", "share let in", gate),
        Bars("Cost of control, by trial", "KL(control ‖ default), nats", kl | {ablation: ablated_kl[_NAME_CONFLICT]}),
        Bars("Reaction time, by trial", "passes, up to 5", times | {ablation: ablated_times[_NAME_CONFLICT]}),
    )


def _practice(bench: Bench, design: Design) -> Findings:
    """Four trials in five ask for the colour, and then four in five for the word."""
    phases = design.phase("Stroop", "colour", colour_naming=0.8), design.phase("Stroop", "word", 1.5, colour_naming=0.2)
    variants = {MDLC: design.default(_WEIGHT, _BETA), NO_DEFAULT: []}
    found = {}
    for variant in bench.compare("practice", design.config(*phases), variants, design.scale.seeds).variants:
        delays = {}
        for phase, when in enumerate(["before", "after"]):
            times = by_seed(variant, _reaction_times, phase)
            delays[f"word, {when}"] = times[_READ_CONFLICT] - times[_READ]
            delays[f"colour, {when}"] = times[_NAME_CONFLICT] - times[_NAME]
        found[variant.name] = delays
    guided, ablated = found[MDLC], {f"the most of these,\n{NO_DEFAULT}": np.max([*found[NO_DEFAULT].values()], axis=0)}
    claims = [
        effect(claim, f"Fig. 5.6A: {published}", guided[slower], guided[faster], stats.f_oneway)
        for claim, published, slower, faster in [
            ("Before practice at words, conflict slows them more", "p = 0.005", "word, before", "colour, before"),
            ("After it, conflict slows colours more", "p = 0.002", "colour, after", "word, after"),
        ]
    ]
    title = "Slowing, before and after\npractice at words"
    return Findings.of_bars(claims, Bars(title, "passes that conflict adds", guided | ablated))


def _zero_shot(bench: Bench, design: Design) -> Findings:
    config = design.config(design.phase("Stroop", colour_naming=0.5, neutral=True))
    variants = bench.compare(
        "zero-shot", config, {MDLC: design.default(_WEIGHT, _BETA), NO_DEFAULT: []}, design.scale.seeds
    ).variants
    found = {variant.name: by_seed(variant, _distraction) for variant in variants}
    right, shift = ({name: results[key] for name, results in found.items()} for key in ("right", "shift"))
    claims = [
        effect("Never having met conflict, MDL-C is right more often", "Fig. 5.6B", right[MDLC], right[NO_DEFAULT]),
        effect("The word moves its policy less", "Fig. 5.6B", shift[NO_DEFAULT], shift[MDLC]),
    ]
    return Findings.of_bars(
        claims,
        Bars("Zero-shot: colour naming\nin conflict", "chance of being right", right),
        Bars("Zero-shot: how far a word\nmoves the policy", "KL, nats", shift),
    )


def _demand(bench: Bench, plain: Design) -> Findings:
    design, free = Design(plain.scale, unroll=2), "KL not in the return"
    # This direction of the KL costs almost no errors, which would be another reason to avoid conflict.
    default = design.default(0.2, 30, "kl.direction=reverse")
    variants = {MDLC: [*default, "default_policy.kl.in_return=true"], free: default, NO_DEFAULT: []}
    experiment = bench.compare(
        "demand", design.config(design.phase("Stroop", demand=True)), variants, design.scale.seeds
    )
    offer = [stimulus(NAME_COLOUR, 0, 0)]
    easy = {v.name: by_seed(v, lambda probe: {"": probe.read(offer).control[0, 0]})[""] for v in experiment.variants}
    claims = [
        effect("MDL-C chooses the trials with less conflict", "Fig. 5.2D", easy[MDLC], 0.5),
        effect("It does so more than with the KL not in the return", "ours", easy[MDLC], easy[free]),
        effect("And more than with no default", "ours", easy[MDLC], easy[NO_DEFAULT]),
    ]
    return Findings.of_bars(claims, Bars("Demand avoidance", "chance of choosing less conflict", easy))


def _right(probabilities: np.ndarray) -> float:
    return float(probabilities.diagonal().mean())


def _kl(probe: Probe) -> Mapping[str, float]:
    return {name: probe.read(trials).kl.mean() for name, trials in _TRIALS.items()}


def _reaction_times(probe: Probe) -> Mapping[str, float]:
    return {name: probe.reaction_times(trials).mean() for name, trials in _TRIALS.items()}


def _distraction(probe: Probe) -> Mapping[str, float]:
    conflict = probe.read(_TRIALS[_NAME_CONFLICT]).control
    neutral = probe.read([stimulus(NAME_COLOUR, answer, 0) for answer in (-1, 1)]).control
    return {"right": _right(conflict), "shift": stats.entropy(neutral, conflict, axis=1).mean()}
