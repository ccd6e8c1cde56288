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
from habitus.studies.claims import BySeed, effect
from habitus.studies.dual_process import agents, behaviour
from habitus.studies.dual_process.agents import NO_DROPOUT, THESIS, Design, by_seed, stacked
from habitus.studies.dual_process.synthetic import two_step_sessions
from habitus.studies.findings import Findings

_LAGS = np.arange(1, 6)
_PLAYED = 24_000
_BASED, _FREE = "model-based", "model-free"


@dataclass(frozen=True)
class Scale(agents.Scale):
    trials: int = 20
    grid: bool = False
    """Whether the published grid of settings is run too."""


QUICK, DECISIVE = Scale(300, 16, 24, 1e-2, 4, thesis_share=0.005), Scale(300, 16, 24, 1e-2, seeds=10)
FULL = Scale(300, 16, 24, 1e-2, seeds=16, grid=True)
# The KL's weight, β, and the scale of the rewards.
_SETTINGS = {"classic": (0.1, 3, 1), "mixed": (0.2, 0.5, 0.75), NO_DROPOUT: (0.1, None, 1)}
_PUBLISHED = {"5.1, classic": (0.1, 100, 1), f"5.1, {NO_DROPOUT}": (0.1, None, 1)}
_GRID = (0.05, 0.1, 0.2), (0.1, 1, 3, 5, 10, 100), (0.5, 0.75, 1)
_SWITCH = 0.025


def run(bench: Bench, scale: Scale) -> Findings:
    design, thesis = Design(scale, scale.trials, discount=0), Design.of_thesis(scale, 16_000, unroll=15 * scale.trials)
    grid = {"weight {}, β {}, rewards {}".format(*its): its for its in itertools.product(*_GRID) if scale.grid}
    scaled = "phases.0.tasks.kwargs.reward_scale={}".format
    tuned = {
        name: [*design.default(weight, beta, "kl.direction=reverse"), scaled(rewards)]
        for name, (weight, beta, rewards) in _SETTINGS.items()
    }
    # This default learns from each episode as it comes.
    published = {
        name: [*thesis.thesis_default(weight, beta, f"capacity={4 * thesis.unroll}"), scaled(rewards)]
        for name, (weight, beta, rewards) in (_PUBLISHED | grid).items()
    }
    brief, whole = (
        design.phase("TwoStep", trials=scale.trials, fixation=False),
        thesis.phase("TwoStep", trials=5 * scale.trials),
    )
    # Over the first eighth of the training, the rewards begin to switch.
    whole["tasks"]["drift"] = {
        "of": "attribute.reward_switch",
        "at": {0: 0, 1: _SWITCH},
        "lipschitz": 8 * _SWITCH / whole["steps"],
    }
    found = {
        f"{name} agent": stacked([_analyse(two_step_sessions(name == _BASED, _PLAYED, s)) for s in range(scale.seeds)])
        for name in (_BASED, _FREE)
    }
    for name, config, variants, trials in [
        ("two-step", design.config(brief), tuned, scale.trials),
        ("thesis", thesis.config(whole), published, 5 * scale.trials),
    ]:
        for variant in bench.compare(name, config, variants, scale.seeds).variants:
            for policy in ("control", "default"):
                found[f"{variant.name}: {policy}"] = by_seed(variant, partial(_play, policy, _PLAYED // trials))
    based, free = ({name: results[key] for name, results in found.items()} for key in (_BASED, _FREE))
    lean = {name: based[name] - free[name] for name in found}

    tested = partial(effect, test=stats.wilcoxon, scale=float(based[f"{_BASED} agent"].mean()))
    split = "the default leans more to model-free than"
    claims = [
        tested(f"Classic: {split} the control", "Fig. 5.3C", lean["classic: control"], lean["classic: default"]),
        tested(
            f"Classic: {split} without dropout", "Fig. 5.3C", lean[f"{NO_DROPOUT}: default"], lean["classic: default"]
        ),
        *(
            tested(
                f"Mixed: the {policy} is more {name} than a {other} agent",
                "Fig. 5.3D",
                its[f"mixed: {policy}"],
                its[f"{other} agent"],
            )
            for policy in ("control", "default")
            for name, other, its in [(_BASED, _FREE, based), (_FREE, _BASED, free)]
        ),
        tested(
            f"{THESIS}, {split} without dropout",
            "Fig. 5.3C",
            *(lean[f"{name}: default"] for name in reversed(_PUBLISHED)),
        ),
    ]
    # A default that acts at random would lean less than the control too.
    claims += [
        tested(
            f"{label} the default is more model-free than a {_BASED} agent",
            "Fig. 5.3C",
            free[f"{name}: default"],
            free[f"{_BASED} agent"],
        )
        for label, name in [("Classic:", "classic"), (f"{THESIS},", "5.1, classic")]
    ]
    controls = [
        effect(
            f"A {name} agent is more {name} than a {other} one",
            "Fig. 5.3B",
            its[f"{name} agent"],
            its[f"{other} agent"],
        )
        for name, other, its in [(_BASED, _FREE, based), (_FREE, _BASED, free)]
    ]
    measures: dict[str, BySeed] = {"model-based signature": based, "model-free signature": free}
    measures |= {f"chance of staying, {name}": _stays(results) for name, results in found.items()}
    shown = [name for name in found if name.partition(":")[0] not in grid]
    panels = [figure for name in shown if NO_DROPOUT not in name for figure in _pictures(name, found[name])]
    signatures = [
        Bars(title, "difference in the chance of staying", {name: differences[name] for name in shown})
        for title, differences in {"Model-based: reward × transition": based, "Model-free: reward alone": free}.items()
    ]
    return Findings(measures, claims, controls, [*panels, *signatures], columns=4)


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
