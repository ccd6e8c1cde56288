"""MDL-C with the thesis's rule, on all tasks of walker at once, and of cartpole."""

from functools import partial

import numpy as np

from habitus.analysis.experiments import Experiment, Variant
from habitus.analysis.figures import Panel
from habitus.analysis.panels import learning_panels
from habitus.analysis.records import Record
from habitus.analysis.scorecard import Scorecard
from habitus.networks.policies import Policy
from habitus.networks.snapshots import deserialise
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.studies.bench import Bench, default_policy
from habitus.studies.control_suite import DOMAINS, Scale, config
from habitus.studies.findings import BySeed, Findings, judge, others

_FIXED = ("kl={rule: fixed, weight: 0.1}", "final_updates=0")
_METHODS = {
    "SAC": [],
    "ManualIA": default_policy("manual_ia", *_FIXED),
    "MDL-C": default_policy("mdlc", *_FIXED, "sample_weights=true", "beta=1"),
}
_MORE_METHODS = {"Distral": default_policy("distral")}
_PUBLISHED = {
    "walker": "Table 4.5: MDL-C 1.31e5, SAC 1.46e5, ManualIA 1.50e5",
    "cartpole": "Table 4.5: MDL-C 9.47e4, ManualIA 9.90e4, SAC 1.01e5",
}
_SHUT = 0.1

QUICK = Scale({"walker": 120_000, "cartpole": 60_000}, seeds=2, as_published=False)
FULL = Scale(dict.fromkeys(DOMAINS, 500_000), seeds=8, as_published=True)


def run(bench: Bench, scale: Scale) -> Findings:
    measures: dict[str, BySeed] = {}
    claims, panels = [], list[Panel]()
    for domain, tasks in DOMAINS.items():
        compare = partial(bench.compare, domain, config([tasks], domain, scale), seeds=scale.seeds)
        experiment = compare(_METHODS | _MORE_METHODS if scale.as_published else _METHODS)
        mdlc = next(variant for variant in experiment.variants if variant.name == "MDL-C")
        gates = _gates(mdlc)
        if domain == "walker":
            shut = [
                f"{part}.{at}" for part, openness in gates.items() for at in np.flatnonzero(openness.mean(0) < _SHUT)
            ]
            hidden = default_policy("manual_ia", *_FIXED, f"hide=[{', '.join(['task_id', *shut])}]")
            experiment = Experiment([*experiment.variants, *compare({"ManualIA+": hidden}).variants])
        regret = partial(Scorecard(experiment).phase_regret, phase=0)
        regrets = {variant.name: variant.by_seed(regret) for variant in experiment.variants}
        openness = {part: openness.mean(1) for part, openness in gates.items()}
        measures |= {f"regret on {domain}": regrets, f"MDL-C's gates on {domain}": openness}
        claims.append(
            judge(
                f"MDL-C has the least regret on {domain}", _PUBLISHED[domain], regrets, ["SAC", "ManualIA"], ["MDL-C"]
            )
        )
        if gates:
            claim = f"On {domain}, its gates on the task ID are the most shut"
            claims.append(judge(claim, "Fig. 4.3d", openness, others(openness, "task_id"), ["task_id"]))
        if domain == "walker":
            claims.append(
                judge("Hiding what MDL-C gates out does not match it", "Fig. 4.4", regrets, ["ManualIA+"], ["MDL-C"])
            )
        panels += learning_panels(experiment)
    return Findings(measures, claims, panels)


def _gates(variant: Variant) -> dict[str, np.ndarray]:
    """By part of the input, [seeds, inputs]. A seed with no episode above the threshold has no default."""
    found = [run_gates for run_gates in map(_final_gates, variant.records) if run_gates]
    return {part: np.array([run_gates[part] for run_gates in found]) for part in found[0]} if found else {}


def _final_gates(record: Record) -> dict[str, np.ndarray]:
    if not (snapshot := RunDirectory(record.path).load_policies(None).policies.get("default")):
        return {}
    default = deserialise(snapshot, Policy)
    return {part: default.openness()[at].numpy() for part, at in default.spec.inputs.groups().items()}
