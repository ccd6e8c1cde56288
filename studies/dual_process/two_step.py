"""A model-based control beside a model-free default, and mixtures of the two (Figs 5.3, 5.7 to 5.9)."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from habitus.actors.probes import Probe
from habitus.analysis.figures import Bars, Panel, Picture
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.dual_process import agents, behaviour
from habitus.studies.dual_process.agents import NO_DROPOUT, Design, by_seed, stacked
from habitus.studies.dual_process.synthetic import two_step_sessions
from habitus.studies.findings import BySeed, Findings, effect

_LAGS = np.arange(1, 6)
_PLAYED = 6000
_BASED, _FREE = "model-based", "model-free"


@dataclass(frozen=True)
class Scale(agents.Scale):
    trials: int = 20
    as_published: bool = False
    """Whether a trial is three steps, and the published grid of settings is run too."""


QUICK, FULL = Scale(300, 16, 24, 1e-2), Scale(16_000, 1, 48, 7e-4, trials=100, as_published=True)
# The KL's weight, β, and the scale of the rewards.
_SETTINGS = {"classic": (0.1, 3, 1), "mixed": (0.2, 0.5, 0.75), NO_DROPOUT: (0.1, None, 1)}
_GRID = (0.05, 0.1, 0.2), (0.1, 1, 3, 5, 10, 100), (0.5, 0.75, 1)


def run(bench: Bench, scale: Scale) -> Findings:
    design = Design(scale, 3 * scale.trials, 0.9) if scale.as_published else Design(scale, scale.trials, discount=0)
    grid = {
        "weight {}, β {}, rewards {}".format(*setting): setting
        for setting in itertools.product(*_GRID)
        if scale.as_published
    }
    variants = {
        name: [*design.default(weight, beta, "kl.direction=reverse"), f"phases.0.tasks.kwargs.reward_scale={rewards}"]
        for name, (weight, beta, rewards) in (_SETTINGS | grid).items()
    }
    config = design.config(design.phase("TwoStep", trials=scale.trials, fixation=scale.as_published))
    found = {
        f"{name} agent": stacked([_analyse(two_step_sessions(name == _BASED, _PLAYED, s)) for s in range(scale.seeds)])
        for name in (_BASED, _FREE)
    }
    for variant in bench.compare("two-step", config, variants, scale.seeds).variants:
        for policy in ("control", "default"):
            found[f"{variant.name}: {policy}"] = by_seed(variant, partial(_play, policy, _PLAYED // scale.trials))
    based, free = ({name: results[key] for name, results in found.items()} for key in (_BASED, _FREE))

    tested = partial(effect, test=stats.wilcoxon)
    control, default, ablated = "classic: control", "classic: default", f"{NO_DROPOUT}: default"
    claims = [
        tested("Classic: the control is more model-based than model-free", "Fig. 5.3C", based[control], free[control]),
        tested("Classic: the default is more model-free than model-based", "Fig. 5.3C", free[default], based[default]),
        tested("Without dropout, the default is more model-based", "ours", based[ablated], based[default]),
        *(
            tested(f"Mixed: the {policy} is partly {name}", "Fig. 5.3D: p = 0.012", signature[f"mixed: {policy}"])
            for policy in ("control", "default")
            for name, signature in {_BASED: based, _FREE: free}.items()
        ),
    ]
    measures: dict[str, BySeed] = {"model-based signature": based, "model-free signature": free}
    measures |= {f"chance of staying, {name}": _stays(results) for name, results in found.items()}
    shown = [name for name in found if name.partition(":")[0] not in grid]
    panels = [figure for name in shown if not name.startswith(NO_DROPOUT) for figure in _pictures(name, found[name])]
    signatures = [
        Bars(title, "difference in the chance of staying", {name: differences[name] for name in shown})
        for title, differences in {"Model-based: reward × transition": based, "Model-free: reward alone": free}.items()
    ]
    return Findings(measures, claims, [*panels, *signatures], columns=4)


def _play(policy: str, episodes: int, probe: Probe) -> Mapping[str, Any]:
    return _analyse([[info for info in trace.infos if info] for trace in probe.play(episodes, policy=policy)])


def _analyse(sessions: Sequence[behaviour.Session]) -> Mapping[str, Any]:
    stays = behaviour.stay_chances(sessions)
    weights = behaviour.lagged_weights(sessions, behaviour.outcome_regressors, len(_LAGS))
    return stays | behaviour.signatures(stays) | {f"weights, {name}": weight for name, weight in weights.items()}


def _stays(found: BySeed) -> BySeed:
    return {outcome: found[outcome] for outcome in behaviour.OUTCOMES}


def _pictures(name: str, found: Mapping[str, np.ndarray]) -> list[Picture]:
    bands = {outcome: Band(_LAGS, found[f"weights, {outcome}"]) for outcome in behaviour.OUTCOMES}
    return [
        Bars(f"{name}: after\neach outcome and transition", "chance of the same choice", _stays(found)),
        Panel(f"{name}:\nregression on past trials", "trials ago", "weight for the same choice", bands),
    ]
