"""MDL-C with the thesis's rule, on the tasks of walker and of cartpole one after another, in several orders."""

import itertools
import math
from dataclasses import replace
from functools import partial

from habitus.analysis.curves import EMPTY, Curve
from habitus.analysis.experiments import Variant
from habitus.analysis.figures import Panel
from habitus.analysis.records import Record
from habitus.orchestration.sweeps.comparison import Variants
from habitus.studies.bench import Bench, default_policy
from habitus.studies.claims import beats, effect
from habitus.studies.control_suite import DOMAINS, IN_PLACE_OF_ENTROPY, Scale, config, regret, training_curve
from habitus.studies.findings import Findings

_LEARNED = f"kl={{rule: learned, direction: forward, weight: 0.1, target: 0.2, {IN_PLACE_OF_ENTROPY}}}"
_LATE = (_LEARNED, "learning_rate=3e-4", "trial=false", "distill_after=0.5", "final_states=0", "final_updates=0")
"""The rate is Table 4.2's. At the usual one, the KL weight often runs to its limit."""
_METHODS = {"MDL-C": default_policy("mdlc", *_LATE, "beta=1"), "RPO": default_policy("rpo", *_LATE)}
"""The KL is to MDL-C's mean weights. The spread of its samples alone would be above the target."""
_AS_PUBLISHED = {
    "MDL-C": default_policy("mdlc", *_LATE, "beta=1", "dropout_learning_rate=3e-4"),
    "VDO-SAC": default_policy("vdo"),
    "TVPO": default_policy("tvpo", *_LATE),
    "Distral": default_policy("distral"),
}
_PUBLISHED: dict[str, dict[str, float]] = {
    "walker": {"MDL-C": 51.1, "SAC": 342, "RPO": 104},
    "cartpole": {"MDL-C": 108, "SAC": 125, "RPO": 177},
}
"""The regrets of Table 4.4."""
_TEACHERS = {"walker": "dmc/walker-run", "cartpole": "dmc/cartpole-swingup"}
"""Tasks with the hardest one's optimal policy, that SAC can learn by itself."""
_KNOWING = "RPO, after the same skill"

QUICK = Scale({"walker": 30_000, "cartpole": 20_000}, dict.fromkeys(DOMAINS, 2), as_published=False)
DECISIVE = Scale(dict.fromkeys(DOMAINS, 200_000), {"walker": 10, "cartpole": 18}, as_published=False)
FULL = Scale(dict.fromkeys(DOMAINS, 500_000), dict.fromkeys(DOMAINS, 12), as_published=True)


def run(bench: Bench, scale: Scale) -> Findings:
    return Findings.join([_domain(bench, scale, domain) for domain in DOMAINS])


def _domain(bench: Bench, scale: Scale, domain: str) -> Findings:
    hardest, seeds = DOMAINS[domain][-1], scale.seeds[domain]
    (alone,) = bench.compare(f"{domain}-alone", config([[hardest]], domain, scale), {"SAC": []}, seeds).variants
    taught = config([[_TEACHERS[domain]], [hardest]], domain, scale)
    (knowing,) = bench.compare(f"{domain}-taught", taught, {_KNOWING: _METHODS["RPO"]}, seeds).variants
    last = _in_turns(bench, scale, domain, _METHODS | _AS_PUBLISHED if scale.as_published else _METHODS)
    regrets = {variant.name: variant.by_seed(partial(regret, phase=-1)) for variant in (alone, *last, knowing)}
    # Its logarithm is what is learned. The weights themselves differ a hundredfold between seeds.
    weights = {
        name: [math.log(_weight(record).at(int(share * scale.steps[domain]))) for record in last[0].records]
        for name, share in {"a quarter in": 0.25, "at the end": 1}.items()
    }
    published = _PUBLISHED[domain]
    shares = {rival: 1 - published["MDL-C"] / published[rival] for rival in ("SAC", "RPO")}
    claims = [
        *beats(
            f"On {hardest}, last, MDL-C has less regret than {{}}", "Table 4.4", regrets, "MDL-C", shares, lowest=True
        ),
        effect(f"The logarithm of its KL weight falls on {hardest}", "Fig. 4.7", *weights.values(), scale=1),
    ]
    control = f"A default that has the skill of {hardest} has less regret on it than {{}}"
    bands = {variant.name: variant.band(partial(training_curve, phase=-1)) for variant in (alone, *last, knowing)}
    return Findings(
        {f"regret of an episode of {hardest}": regrets, f"log of MDL-C's KL weight on {hardest}": weights},
        claims,
        beats(control, "Table 4.4", regrets, _KNOWING, ["SAC"], lowest=True),
        [
            Panel(f"{hardest}, last", "steps", "return in training", bands),
            Panel("its KL weight", "steps", "", {variant.name: variant.band(_weight) for variant in last[:2]}),
        ],
    )


def _in_turns(bench: Bench, scale: Scale, domain: str, methods: Variants) -> list[Variant]:
    """The hardest task is last. The seeds are shared out among the orders of the others."""
    *easier, hardest = DOMAINS[domain]
    orders, done = list(itertools.permutations(easier))[: scale.seeds[domain]], 0
    seeds: dict[str, list[list[Record]]] = {name: [] for name in methods}
    for at, order in enumerate(orders):
        count, sequence = (
            len(range(at, scale.seeds[domain], len(orders))),
            config([[task] for task in (*order, hardest)], domain, scale),
        )
        for variant in (
            replace(bench, offset=bench.offset + done).compare(f"{domain}-{at}", sequence, methods, count).variants
        ):
            seeds[variant.name] += [[record] for record in variant.records]
        done += count
    return [Variant(name, records) for name, records in seeds.items()]


def _weight(record: Record) -> Curve:
    return record.scalars.get("default_policy/kl_weight", EMPTY).during(record.phases[-1])
