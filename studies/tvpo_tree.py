"""Tabular TVPO against fixed and distilled default policies, on five tree tasks in a row."""

from dataclasses import dataclass, replace

import numpy as np

from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.studies.bench import Bench
from habitus.studies.claims import beats, effect
from habitus.studies.findings import Findings
from habitus.tabular import tree
from habitus.tabular.policy_gradient import Agents, Method

_WEIGHT, _TASKS, _POINTS = 0.2, 5, 20
_TVPO, _REVERSE = Method("habit", forward=_WEIGHT), Method("distilled", reverse=_WEIGHT)
_DELAYS = (0.0, 0.25, 0.5, 0.75, 0.95)
_FIXED = {"TVPO": _TVPO, "log-barrier": Method(forward=_WEIGHT), "entropy": Method(entropy=_WEIGHT), "none": Method()}
_LEARNED = {
    "TVPO": _TVPO,
    "Distral": Method("distilled", reverse=_WEIGHT, entropy=_WEIGHT),
    "forward KL": Method("distilled", forward=_WEIGHT),
    "reverse KL": _REVERSE,
}
_DELAYED = {f"after {delay:.0%}": replace(_REVERSE, delay=delay) for delay in _DELAYS}
_WEAKER = {name: replace(m, forward=m.forward / 4, entropy=m.entropy / 4) for name, m in _FIXED.items()}
"""Not in the paper, whose code divides the weight by a batch size that is not published."""
_OTHERS = {"exact default": Method("given", forward=_WEIGHT), "weighted habit": replace(_TVPO, recency=0.5)}
_S1, _S7 = 0, 6

_ByMethod = dict[str, np.ndarray]


@dataclass(frozen=True)
class Scale:
    steps_a_task: int
    seeds: int


QUICK, DECISIVE, FULL = Scale(40_000, 10), Scale(80_000, 60), Scale(80_000, 20)


def run(bench: Bench, scale: Scale) -> Findings:
    groups = [(_FIXED, 0.5), (_LEARNED, 0.7), (_DELAYED, 0.7), (_WEAKER, 0.5), (_OTHERS, 0.5)]
    (fixed, learned, late, weaker, others), defaults = _train(groups, scale, bench.rng())
    measures = {
        "final return, fixed defaults": _final(fixed | others),
        "final return, learned defaults": _final(learned),
        "final return, by delay": _final(late),
        "default's chance of going right at s1": {
            name: probabilities[:, _S1, 1] for name, probabilities in defaults[1].items()
        },
        "default's chance of going right at s7": {
            name: probabilities[:, _S7, 1] for name, probabilities in defaults[1].items()
        },
        "mean return after the first task, weaker": {name: gains[:, 1:].mean((1, 2)) for name, gains in weaker.items()},
    }
    first, second, delayed, at_s1, at_s7, speed = measures.values()
    leaning = {"s1": np.mean([*at_s1.values()], axis=0), "s7": np.mean([*at_s7.values()], axis=0)}
    claims = [
        *beats("TVPO ends tasks above the fixed default {}", "Fig. 3.3", first, "TVPO", [*_FIXED][1:]),
        *beats("TVPO ends tasks above {}", "Fig. 3.4", second, "TVPO"),
        *beats("TVPO's default is surer of going right at s1 than that of {}", "Fig. 3.5", at_s1, "TVPO"),
        effect("Learned defaults lean right at s1, more than at s7", "Fig. 3.5", leaning["s1"], leaning["s7"]),
        effect("A delay before distilling helps", "Fig. 3.6", delayed["after 50%"], delayed["after 0%"]),
        *beats("At a quarter of the weight, TVPO learns later tasks faster than {}", "ours", speed, "TVPO"),
    ]
    controls = beats("The exact default ends tasks above {}", "Fig. 3.3", first, "exact default", ["log-barrier"])

    steps = np.arange(1, _TASKS * _POINTS + 1) * scale.steps_a_task // _POINTS
    ends = steps[_POINTS - 1 : -1 : _POINTS].tolist()
    titled = {"fixed defaults": fixed, "learned defaults": learned, "a quarter of the weight": weaker}
    panels = [
        Panel(
            title,
            "steps",
            "expected return",
            {n: Band(steps, c.reshape(len(c), -1)) for n, c in by_method.items()},
            ends,
        )
        for title, by_method in titled.items()
    ]
    by_delay = Band(np.multiply(_DELAYS, scale.steps_a_task), np.transpose([*delayed.values()]))
    panels.append(Panel("the delay", "steps before distilling", "final return", {"reverse KL": by_delay}))
    return Findings(measures, claims, controls, panels)


def _train(
    groups: list[tuple[dict[str, Method], float]], scale: Scale, rng: np.random.Generator
) -> tuple[list[_ByMethod], list[_ByMethod]]:
    """For each group of methods and its sparsity: [seeds, tasks, points] of returns, and the final defaults."""
    best = np.zeros(tree.SUCCESSORS.shape)
    best[[*tree.SHARED], [*tree.SHARED.values()]] = 10
    cells = [(method, sparsity) for methods, sparsity in groups for method in methods.values()]
    agents = Agents(tree.SUCCESSORS, [method for method, _ in cells for _ in range(scale.seeds)], rng, given=best)
    curves = []
    for _ in range(_TASKS):
        tasks = {p: [tree.rewards(tree.draw_leaves(rng, p)) for _ in range(scale.seeds)] for _, p in groups}
        curves.append(agents.learn(np.concatenate([tasks[p] for _, p in cells]), scale.steps_a_task, _POINTS))

    def by_method(table: np.ndarray) -> list[_ByMethod]:
        parts = iter(np.split(table, len(cells)))
        return [{name: next(parts) for name in methods} for methods, _ in groups]

    return by_method(np.stack(curves, axis=1)), by_method(agents.defaults)


def _final(curves: _ByMethod) -> _ByMethod:
    return {name: curve[:, :, -1].mean(1) for name, curve in curves.items()}
