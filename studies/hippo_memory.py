"""How much of a walk each kind of memory keeps, for its bytes, while a cheetah learns on the same outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from habitus.analysis.figures import Panel
from habitus.analysis.intervals import Band
from habitus.analysis.records import Record
from habitus.analysis.scorecard import memory_bytes
from habitus.studies.bench import Bench
from habitus.studies.claims import BySeed, beats, effect, exact
from habitus.studies.findings import Findings
from habitus.studies.retention import NO_RETENTION, return_after

_OLD, _NEW = "dmc/walker-walk", "dmc/cheetah-run"
_MEMORIES = {
    "reservoir": ["retention.kind=rehearsal"],
    "float16": ["retention.kind=rehearsal", "retention.half_precision=true"],
    "HiPPO": ["retention.kind=hippo"],
    "subsampling": ["retention.kind=hippo", "retention.basis=samples"],
}
_NONE, _FROZEN = "no memory", "a frozen policy"
_ENOUGH = 0.9


@dataclass(frozen=True)
class Scale:
    steps: tuple[int, int]
    budgets: Sequence[int]
    seeds: int
    episodes: int = 10
    """Of each evaluation. A walker now and then fails to get up, which a few episodes would take for forgetting."""


_BUDGETS = (3000, 10_000, 30_000, 100_000, 300_000)
QUICK, DECISIVE = Scale((50_000, 20_000), (3000, 30_000), 2, 3), Scale((80_000, 32_000), _BUDGETS[::2], 20)
FULL = Scale((300_000, 100_000), _BUDGETS, 10)


def run(bench: Bench, scale: Scale) -> Findings:
    variants = {
        f"{name}, {size}": [*memory_overrides, f"retention.bytes={size}"]
        for name, memory_overrides in _MEMORIES.items()
        for size in scale.budgets
    }
    config = {
        "seed": 111,
        "action_repeat": 2,
        "phases": [{"tasks": task, "steps": steps} for task, steps in zip((_OLD, _NEW), scale.steps, strict=True)],
        # Each shard would round its share down to whole trajectories.
        "replay": {"shards": 1},
        "evaluation": {"every": None, "episodes": scale.episodes},
    }
    variants |= {_NONE: NO_RETENTION, _FROZEN: ["retention.kind=progressive"]}
    found = bench.compare("memories", config, variants, scale.seeds).variants
    kept = {variant.name: variant.by_seed(_kept) for variant in found}
    by_size = {name: np.transpose([kept[f"{name}, {size}"] for size in scale.budgets]) for name in _MEMORIES}
    bands = {name: Band(np.array(scale.budgets), kept) for name, kept in by_size.items()}
    frozen = found[-1].by_seed(memory_bytes)
    bands[_FROZEN] = Band(np.array(frozen[:1]), np.transpose([kept[_FROZEN]]))

    needed = {name: min(band.steps[band.by_seed.mean(0) >= _ENOUGH], default=np.inf) for name, band in bands.items()}
    met = np.isfinite(needed["HiPPO"]) and needed["HiPPO"] <= needed["reservoir"] / 10
    ours = "; ".join(f"{name} {size:,.0f}" if np.isfinite(size) else f"{name} never" for name, size in needed.items())
    means = {name: kept.mean(1) for name, kept in by_size.items()}
    bands[_NONE] = Band(np.array(scale.budgets), np.transpose([kept[_NONE]] * len(scale.budgets)))
    claims = [
        exact("HiPPO keeps 90% in a tenth of the reservoir's bytes", "our aim", ours, met),
        *beats("It keeps more than {}, over all budgets", "Katakam, 2024", means, "HiPPO", ["subsampling"], scale=1),
    ]
    controls = [effect("A frozen policy keeps more than no memory", "our aim", kept[_FROZEN], kept[_NONE], scale=1)]
    measures: dict[str, BySeed] = {
        "share kept": kept,
        "memory in bytes": {variant.name: variant.by_seed(memory_bytes) for variant in found},
        f"{_OLD}, learned": {variant.name: variant.by_seed(lambda r: return_after(r, 0, _OLD)) for variant in found},
    }
    return Findings(
        measures,
        claims,
        controls,
        [Panel(f"{_OLD}, after {_NEW}", "bytes", "share of the return kept", bands, logarithmic=True)],
    )


def _kept(record: Record) -> float:
    return return_after(record, 1, _OLD) / return_after(record, 0, _OLD)
