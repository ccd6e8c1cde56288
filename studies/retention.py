"""Each way to retain, on four tasks in three bodies, beside none and beside learning each task alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from habitus.analysis.figures import Bars, Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.analysis.scorecard import memory_bytes
from habitus.orchestration.config.files import presets, read_yaml
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, at_least, effect
from habitus.studies.findings import Findings

_LASTING = "control.reset=false"
NO_RETENTION = ["retention.kind=none", "task_input=true", _LASTING]
_METHODS = {
    "none": NO_RETENTION,
    "EWC": ["retention.kind=ewc"],
    "online EWC": ["retention.kind=ewc", "retention.online=true"],
    "progressive": ["retention.kind=progressive"],
    "CLEAR": ["retention.kind=clear", "retention.bytes=1e6", _LASTING],
    "CLEAR, cloning 0.5": ["retention={kind: clear, bytes: 1e6, policy_cloning: 0.5}", _LASTING],
    "rehearsal": ["retention.kind=rehearsal"],
    "HiPPO, cloning": ["retention.kind=hippo"],
    "HiPPO, transitions": ["retention.kind=hippo", "retention.use=transitions", _LASTING],
}
_CONTENDERS, _JUDGED = ("rehearsal", "HiPPO, cloning"), ("none", "progressive", "HiPPO, transitions")
_ENOUGH = 0.9


@dataclass(frozen=True)
class Scale:
    length: float
    """Of each phase, as a multiple of the preset `retain`'s."""
    episodes: int
    seeds: int
    contender_seeds: int
    """For the two methods that are held to the aims, which they are close to, and for each task alone."""
    others: tuple[str, ...] = tuple(name for name in _METHODS if name not in _CONTENDERS)


QUICK, DECISIVE, FULL = Scale(0.5, 2, 2, 2, _JUDGED), Scale(1, 5, 6, 40), Scale(5, 10, 10, 40)


def run(bench: Bench, scale: Scale) -> Findings:
    phases = [
        phase | {"steps": round(phase["steps"] * scale.length)} for phase in read_yaml(presets()["retain"])["phases"]
    ]
    tasks = [phase["tasks"] for phase in phases]
    alone = np.transpose(
        [
            bench.compare(f"alone-{at}", _config([phase], scale), {"": []}, scale.contender_seeds)
            .variants[0]
            .by_seed(partial(return_after, phase=0, task=phase["tasks"]))
            for at, phase in enumerate(phases)
        ]
    )
    groups = {"others": (scale.others, scale.seeds), "contenders": (_CONTENDERS, scale.contender_seeds)}
    variants = [
        variant
        for group, (names, seeds) in groups.items()
        for variant in bench.compare(group, _config(phases, scale), {n: _METHODS[n] for n in names}, seeds).variants
    ]
    # By method, [seeds, tasks, phases].
    returns = {
        v.name: np.array([[[return_after(r, p, t) for p in range(len(tasks))] for t in tasks] for r in v.records])
        for v in variants
    }
    learned = {name: matrix.diagonal(axis1=1, axis2=2) for name, matrix in returns.items()}
    kept = {name: (matrix[..., -1] / learned[name])[:, :-1] for name, matrix in returns.items()}
    reached = {name: share_of(final, alone[: len(final)]) for name, final in learned.items()}
    least_kept, least_reached = (
        {n: shares[:, shares.mean(0).argmin()] for n, shares in by.items()} for by in (kept, reached)
    )

    measures: dict[str, BySeed] = {
        "share kept, of the task that is kept worst": least_kept,
        "share of the return alone, of the task that is learned worst": least_reached,
        "memory in bytes": {v.name: v.by_seed(memory_bytes) for v in variants},
    }
    for at, task in enumerate(tasks):
        measures[f"{task}, learned"] = {"alone": alone[:, at]} | {name: final[:, at] for name, final in learned.items()}
        measures[f"{task}, at the end"] = {name: matrix[:, at, -1] for name, matrix in returns.items()}
    aims = {"keeps 90% of every task": least_kept, "learns each to 90% of its return alone": least_reached}
    claims = [
        at_least(f"{name}: {aim}", "our aim", shares[name], _ENOUGH)
        for name in _CONTENDERS
        for aim, shares in aims.items()
    ]
    proposal = "HiPPO's transitions keep more than nothing does"
    claims.append(effect(proposal, "Katakam, 2024", least_kept["HiPPO, transitions"], least_kept["none"], scale=1))
    controls = [
        at_least("Frozen policies keep 90% of every task", "our aim", least_kept["progressive"], _ENOUGH),
        effect("They keep more than nothing does", "our aim", least_kept["progressive"], least_kept["none"], scale=1),
    ]
    ends = np.cumsum([phase["steps"] for phase in phases])
    panels = [
        Panel(task, "steps", "return", {n: Band(ends, matrix[:, at]) for n, matrix in returns.items()}, [ends[at]])
        for at, task in enumerate(tasks)
    ]
    bars = [
        Bars("the task kept worst", "share kept", least_kept),
        Bars("the task learned worst", "share of alone", least_reached),
    ]
    return Findings(measures, claims, controls, [*panels, *bars])


def share_of(returns: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """Values by seed, whose mean is the ratio of the two means, and whose spread is that ratio's (the delta method)."""
    ratio = returns.mean(0) / alone.mean(0)
    shares: np.ndarray = ratio + (returns - ratio * alone) / alone.mean(0)
    return shares


def return_after(record: Record, phase: int, task: str) -> float:
    return record.returns[task].at(record.phases[phase].stop)


def _config(phases: list[dict[str, Any]], scale: Scale) -> dict[str, Any]:
    return {"seed": 111, "phases": phases, "evaluation": {"every": None, "episodes": scale.episodes}}
