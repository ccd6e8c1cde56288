"""MDL-C with the thesis's rule, on the tasks of walker and of cartpole one after another, in several orders."""

import itertools
from functools import partial

from habitus.analysis.curves import EMPTY, Curve
from habitus.analysis.experiments import Variant
from habitus.analysis.figures import Panel
from habitus.analysis.records import Record
from habitus.analysis.scorecard import learning_curve, mean_return
from habitus.studies.bench import Bench, default_policy
from habitus.studies.control_suite import DOMAINS, Scale, config
from habitus.studies.findings import BySeed, Findings, judge, others

_LEARNED = "kl={rule: learned, direction: forward, weight: 0.1, target: 0.2}"
_LATE = (_LEARNED, "trial=false", "distill_after=0.5", "final_states=0", "final_updates=0")
_MDLC = default_policy("mdlc", *_LATE, "sample_weights=true", "beta=1")
_BASELINES = {"SAC": [], "RPO": default_policy("rpo", *_LATE)}
_MORE_BASELINES = {
    "VDO-SAC": default_policy("vdo"),
    "TVPO": default_policy("tvpo", *_LATE),
    "Distral": default_policy("distral"),
}

QUICK = Scale({"walker": 20_000, "cartpole": 12_000}, seeds=2, as_published=False)
FULL = Scale(dict.fromkeys(DOMAINS, 500_000), seeds=8, as_published=True)


def run(bench: Bench, scale: Scale) -> Findings:
    measures: dict[str, BySeed] = {}
    claims, panels = [], []
    baselines = _BASELINES | _MORE_BASELINES if scale.as_published else _BASELINES
    orders = itertools.permutations if scale.as_published else None
    for domain, tasks in DOMAINS.items():
        compare = partial(bench.compare, domain, config([[task] for task in tasks], domain, scale), seeds=scale.seeds)
        (mdlc,) = compare({"MDL-C": _MDLC}, orders=orders or _rotations).variants
        variants = [*compare(baselines, orders=orders).variants, mdlc]
        hardest, last = tasks[-1], len(tasks) - 1
        returns = {v.name: v.by_seed(partial(mean_return, phase=last, task=hardest)) for v in variants}
        places = {
            f"k = {at + 1}": mdlc.by_seed(partial(mean_return, phase=at, task=hardest)) for at in range(len(tasks))
        }
        weights = _weights(mdlc, last)
        measures |= {
            f"mean return on {hardest} as the last task": returns,
            f"MDL-C's mean return on {hardest} as task k": places,
            f"MDL-C's KL weight in the last {domain} task": weights,
        }
        claims += [
            judge(
                f"MDL-C learns {hardest} best, as the last task",
                "Fig. 4.3b",
                returns,
                ["MDL-C"],
                others(returns, "MDL-C"),
            ),
            judge(
                f"MDL-C learns {hardest} better last than first", "Fig. 4.3b", places, [f"k = {last + 1}"], ["k = 1"]
            ),
            judge(
                f"The learned KL weight falls within a {domain} task",
                "Fig. 4.7",
                weights,
                ["a quarter in"],
                ["at the end"],
            ),
        ]
        by_method = {v.name: v.band(partial(learning_curve, phase=last, task=hardest)) for v in variants}
        by_place = {name: mdlc.band(partial(learning_curve, phase=at, task=hardest)) for at, name in enumerate(places)}
        panels += [
            Panel(f"{hardest}, last", "steps", "return", by_method),
            Panel("the same, MDL-C, as task k", "steps", "return", by_place),
            Panel("KL weight in the last task", "steps", "", {"MDL-C": mdlc.band(partial(_weight, phase=last))}),
        ]
    return Findings(measures, claims, panels)


def _rotations(phases: range) -> list[list[int]]:
    return [[*phases[first:], *phases[:first]] for first in phases]


def _weight(record: Record, phase: int) -> Curve:
    return record.scalars.get("default_policy/kl_weight", EMPTY).during(record.phases[phase])


def _weights(variant: Variant, phase: int) -> BySeed:
    def weight(record: Record, share: float) -> float:
        return _weight(record, phase).at(int(share * (record.phases[phase].stop - record.phases[phase].start)))

    return {
        name: variant.by_seed(partial(weight, share=s)) for name, s in {"a quarter in": 0.25, "at the end": 1}.items()
    }
