"""On a drifting bandit, MDL-C repeats its choices whatever they paid (Fig. 5.4A)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from habitus.actors.probes import Probe
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, effect
from habitus.studies.dual_process import agents
from habitus.studies.dual_process.agents import MDLC, NO_DEFAULT, THESIS, Design, by_seed, stacked
from habitus.studies.dual_process.behaviour import bandit_regressors, lagged_weights
from habitus.studies.dual_process.synthetic import bandit_sessions
from habitus.studies.findings import Findings

_PLAYED = 10_000


@dataclass(frozen=True)
class Scale(agents.Scale):
    trials: int = 20
    lags: int = 5


QUICK, DECISIVE = Scale(250, 16, 5, 2e-2, 4, thesis_share=0.1), Scale(250, 16, 5, 2e-2, seeds=12)
FULL = Scale(250, 16, 5, 2e-2, seeds=32, lags=10)


def run(bench: Bench, scale: Scale) -> Findings:
    design, thesis = (
        Design(scale, scale.trials, discount=0.5),
        Design.of_thesis(scale, 3000, 5 * scale.trials, memory=5),
    )
    tuned = {MDLC: design.default(0.1, 10, "kl.direction=reverse"), NO_DEFAULT: []}
    published = {f"5.1, {MDLC}": thesis.thesis_default(), f"5.1, {NO_DEFAULT}": []}
    found = {}
    for name, its, variants in ("bandit", design, tuned), ("thesis", thesis, published):
        config = its.config(its.phase("DriftingBandit", trials=its.unroll))
        for variant in bench.compare(name, config, variants, scale.seeds).variants:
            found[variant.name] = by_seed(variant, partial(_weights, scale.lags, its.unroll))
    for name, stickiness in {"sticky": 1, "not sticky": 0}.items():
        played = (bandit_sessions(stickiness, _PLAYED // 100, 100, seed) for seed in bench.seeds(scale.seeds))
        found[name] = stacked([lagged_weights(sessions, bandit_regressors, scale.lags) for sessions in played])
    totals = {key: {name: results[key].sum(1) for name, results in found.items()} for key in found[MDLC]}
    repeats, seeks = totals["perseveration"], totals["reward seeking"]
    # A surer policy has larger weights of every kind.
    relative = {name: repeats[name] / (abs(repeats[name]) + abs(seeks[name])) for name in found}
    share = "perseveration is more of what moves its choices than"
    # An agent that has learned nothing has weights near 0, so a simulated one's give the scale.
    repeating, seeking = (float(weights["sticky"].mean()) for weights in (repeats, seeks))
    claims = [
        effect("MDL-C perseverates more than with no default", "Fig. 5.4A", repeats[MDLC], repeats[NO_DEFAULT]),
        effect(f"{share.capitalize()} with no default", "ours", relative[MDLC], relative[NO_DEFAULT], scale=1),
        effect(f"{THESIS}, it seeks reward", "Fig. 5.4A", seeks[f"5.1, {MDLC}"], scale=seeking),
        effect(
            f"{THESIS}, it perseverates more than with no default",
            "Fig. 5.4A",
            *map(repeats.__getitem__, published),
            scale=repeating,
        ),
    ]
    controls = [
        effect(
            "A sticky agent perseverates more than one that is not",
            "Fig. 5.4A",
            repeats["sticky"],
            repeats["not sticky"],
        ),
        effect("MDL-C seeks reward", "Fig. 5.4A", seeks[MDLC]),
    ]
    measures: dict[str, BySeed] = {f"{key}, summed over lags": total for key, total in totals.items()}
    titles = ["Reward seeking: choice × reward", "Perseveration: choice alone", "Reward alone"]
    lags = np.arange(1, scale.lags + 1)
    panels = [
        Panel(
            title,
            "trials ago",
            "weight on the next choice",
            {n: Band(lags, results[key]) for n, results in found.items()},
        )
        for title, key in zip(titles, totals, strict=True)
    ]
    return Findings(
        measures | {"perseveration, as a share of it and reward seeking": relative}, claims, controls, panels
    )


def _weights(lags: int, trials: int, probe: Probe) -> Mapping[str, np.ndarray]:
    sessions = [trace.infos for trace in probe.play(_PLAYED // trials)]
    return lagged_weights(sessions, bandit_regressors, lags)
