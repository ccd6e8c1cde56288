"""On a drifting bandit, MDL-C repeats its choices whatever they paid (Fig. 5.4A)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from habitus.actors.probes import Probe
from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.dual_process import agents
from habitus.studies.dual_process.agents import MDLC, NO_DEFAULT, Design, by_seed
from habitus.studies.dual_process.behaviour import bandit_regressors, lagged_weights
from habitus.studies.findings import BySeed, Findings, effect

_PLAYED = 10_000


@dataclass(frozen=True)
class Scale(agents.Scale):
    trials: int = 20
    lags: int = 5


QUICK, FULL = Scale(250, 16, 5, 2e-2), Scale(3000, 1, 5, 5e-3, trials=100, lags=20)


def run(bench: Bench, scale: Scale) -> Findings:
    design = Design(scale, unroll=scale.trials, discount=0.5)
    variants = {MDLC: design.default(0.1, 10, "kl.direction=reverse"), NO_DEFAULT: []}
    config = design.config(design.phase("DriftingBandit", trials=scale.trials))
    found = {
        v.name: by_seed(v, partial(_weights, scale))
        for v in bench.compare("bandit", config, variants, scale.seeds).variants
    }
    totals = {key: {name: results[key].sum(1) for name, results in found.items()} for key in found[MDLC]}
    repeats, seeks = totals["perseveration"], totals["reward seeking"]
    # A surer policy has larger weights of every kind.
    relative = {name: repeats[name] / seeks[name] for name in found}
    claims = [
        effect("MDL-C seeks reward", "Fig. 5.4A", seeks[MDLC]),
        effect("MDL-C perseverates", "Fig. 5.4A", repeats[MDLC]),
        effect("It perseverates more than with no default", "Fig. 5.4A", repeats[MDLC], repeats[NO_DEFAULT]),
        effect("And more for how much it seeks reward", "ours", relative[MDLC], relative[NO_DEFAULT]),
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
    return Findings(measures | {"perseveration over reward seeking": relative}, claims, panels)


def _weights(scale: Scale, probe: Probe) -> Mapping[str, np.ndarray]:
    sessions = [trace.infos for trace in probe.play(_PLAYED // scale.trials)]
    return lagged_weights(sessions, bandit_regressors, scale.lags)
