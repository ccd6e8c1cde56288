"""MDL-C with the thesis's rule, on all tasks of walker at once, and of cartpole."""

import json
from functools import partial

import numpy as np

from habitus.analysis.experiments import Variant
from habitus.analysis.figures import Panel
from habitus.analysis.records import Record
from habitus.networks.policies import Policy
from habitus.networks.snapshots import deserialise
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.studies.bench import Bench, default_policy
from habitus.studies.claims import beats, effect
from habitus.studies.control_suite import DOMAINS, IN_PLACE_OF_ENTROPY, Scale, config, regret, training_curve
from habitus.studies.findings import Findings

_FIXED = (
    f"kl={{rule: fixed, weight: 0.1, direction: reverse, {IN_PLACE_OF_ENTROPY}}}",
    "learning_rate=3e-4",
    "final_updates=0",
    "trial=false",
)
_METHODS = {
    "SAC": [],
    "RPO": default_policy("rpo", *_FIXED),
    "ManualIA": default_policy("manual_ia", *_FIXED),
    "MDL-C": default_policy("mdlc", *_FIXED, "sample_weights=true", "beta=1"),
}
_MORE_METHODS = {"Distral": default_policy("distral")}
_AT_THE_END = ("return_threshold=null", "distill_after=1", "guide_after=null")
"""Such a default learns every task from plain SAC. One that guides may keep its own control from learning some."""
_PUBLISHED: dict[str, dict[str, float]] = {
    "walker": {"MDL-C": 131, "SAC": 146, "ManualIA": 150},
    "cartpole": {"MDL-C": 94.7, "SAC": 101, "ManualIA": 99},
}
"""The regrets of Table 4.5. It has none for RPO, whose effect is taken to be as large as ManualIA's."""
_SHUT, _KNOWING = 0.1, "a default that knows them"

QUICK = Scale({"walker": 90_000, "cartpole": 60_000}, dict.fromkeys(DOMAINS, 2), as_published=False)
DECISIVE = Scale({"walker": 500_000, "cartpole": 250_000}, {"walker": 10, "cartpole": 16}, as_published=False)
FULL = Scale(dict.fromkeys(DOMAINS, 500_000), dict.fromkeys(DOMAINS, 8), as_published=True)


def run(bench: Bench, scale: Scale) -> Findings:
    return Findings.join([_domain(bench, scale, domain) for domain in DOMAINS])


def _domain(bench: Bench, scale: Scale, domain: str) -> Findings:
    together = config([DOMAINS[domain]], domain, scale)
    compare = partial(bench.compare, domain, together, seeds=scale.seeds[domain])
    variants = {v.name: v for v in compare(_METHODS | _MORE_METHODS if scale.as_published else _METHODS).variants}
    gates = _gates(variants["MDL-C"])
    shut = [f"{part}.{at}" for part, openness in gates.items() for at in np.flatnonzero(openness.mean(0) < _SHUT)]
    (teacher,) = bench.compare(f"{domain}-teacher", together, {"": default_policy("rpo", *_AT_THE_END)}, 1).records
    inherited = f"start_from={json.dumps(str(teacher.path))}"
    more = {_KNOWING: default_policy("rpo", *_FIXED, *_AT_THE_END, "final_states=0", inherited)}
    if domain == "walker" and any(not name.startswith("task_id") for name in shut):
        more["ManualIA+"] = default_policy("manual_ia", *_FIXED, f"hide=[{', '.join(['task_id', *shut])}]")
    variants |= {v.name: v for v in compare(more).variants}

    regrets = {name: variant.by_seed(partial(regret, phase=0)) for name, variant in variants.items()}
    published = _PUBLISHED[domain] | {"RPO": _PUBLISHED[domain]["ManualIA"]}
    shares = {rival: 1 - published["MDL-C"] / published[rival] for rival in ("SAC", "RPO", "ManualIA")}
    claims = beats(f"On {domain}, MDL-C has less regret than {{}}", "Table 4.5", regrets, "MDL-C", shares, lowest=True)
    openness = {part: its.mean(1) for part, its in gates.items()}
    # The gate of a task that is never distilled stays half open, with or without dropout.
    shut_more = (variants[name].by_seed(_id_shut_by) for name in ("MDL-C", "RPO"))
    claims.append(effect(f"On {domain}, it gates out the task ID more than RPO does", "Fig. 4.3d", *shut_more, scale=1))
    if "ManualIA+" in regrets:
        claim = "MDL-C has less regret than {}, which is not shown what it gates out"
        claims += beats(claim, "Fig. 4.4", regrets, "MDL-C", {"ManualIA+": shares["ManualIA"]}, lowest=True)
    control = f"On {domain}, a default from a finished run has less regret than SAC"
    bands = {name: variant.band(partial(training_curve, phase=0)) for name, variant in variants.items()}
    return Findings(
        {f"regret of an episode of {domain}": regrets, f"MDL-C's gates on {domain}": openness},
        claims,
        [effect(control, "Table 4.5", regrets["SAC"], regrets[_KNOWING])],
        [Panel(domain, "steps", "return in training", bands)],
    )


def _gates(variant: Variant) -> dict[str, np.ndarray]:
    """By part of the input, [seeds, inputs]. A seed with no episode above the threshold has no default."""
    found = [run_gates for run_gates in map(_final_gates, variant.records) if run_gates]
    return {part: np.array([run_gates[part] for run_gates in found]) for part in found[0]} if found else {}


def _final_gates(record: Record) -> dict[str, np.ndarray]:
    if not (snapshot := RunDirectory(record.path).load_policies(None).policies.get("default")):
        return {}
    default = deserialise(snapshot, Policy)
    return {part: default.openness()[at].numpy() for part, at in default.spec.inputs.groups().items()}


def _id_shut_by(record: Record) -> float:
    """How much less open the task ID's gates are than those of any other part."""
    openness = {part: float(its.mean()) for part, its in _final_gates(record).items()}
    return -openness.pop("task_id") + min(openness.values()) if openness else np.nan
