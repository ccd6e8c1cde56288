"""The runs of a comparison: a config for each variant, order and seed, each checked before any starts."""

import hashlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from habitus.core.errors import InputError
from habitus.core.settings import composed
from habitus.orchestration.config_files import Source, read_config
from habitus.orchestration.plan import Plan, make_plan
from habitus.orchestration.resuming import check_startable
from habitus.orchestration.run_directory import RunDirectory

MOST_RUNS = 10_000
_LONGEST_FOLDER = 120

Variants = Mapping[str, Sequence[str]]
"""Overrides, by name."""
Orders = Callable[[range], Iterable[Sequence[int]]]
"""Gives the orders in which to run the phases of these indices."""


def combine(named: Variants, vary: Mapping[str, Sequence[Any]]) -> Variants:
    """Each named variant with each combination of the varied keys' values."""
    axes = [[(name, list(overrides)) for name, overrides in named.items()]] if named else []
    for key, values in vary.items():
        if key in ("seed", "name"):
            raise InputError(f"{key} cannot be varied. Give {'--seeds' if key == 'seed' else '--variant'}.")
        if isinstance(values, str) or not values:
            raise InputError(f"{key} should have a list of values, as in --vary {key}=a,b.")
        written = [(value, json.dumps(value, default=str, separators=(",", ":"))) for value in values]
        axes.append([(f"{key}={v if isinstance(v, str) else text}", [f"{key}={text}"]) for v, text in written])
    _limit(math.prod(map(len, axes)))
    chosen = [
        (",".join(name for name, _ in parts), [override for _, own in parts for override in own])
        for parts in itertools.product(*axes)
    ]
    # Some file systems would give two such names one folder.
    for name, count in Counter(composed(name).casefold() for name, _ in chosen).items():
        if count > 1:
            raise InputError(f"{name} is given twice.")
    return dict(chosen)


def lay_out(
    source: Source, overrides: Sequence[str], variants: Variants, seeds: int, orders: Orders | None, out: Path
) -> dict[Path, Plan]:
    """By directory, with the first seed of every variant first, so that a partial result is a fair one."""
    if seeds < 1:
        raise InputError(f"seeds is {seeds}, but should be at least 1.")
    if RunDirectory(out).manifest.exists():
        raise InputError(f"{out} holds a single run. Choose another --out.")
    plans: dict[Path, Plan] = {}
    for name, own in variants.items():
        try:
            config = read_config(
                source, [*overrides, *own, *[f"name={json.dumps(name, ensure_ascii=False)}"] * bool(name)]
            )
            given = range(len(config.phases))
            wanted = list(itertools.islice(orders(given), MOST_RUNS + 1)) if orders else [given]
            _limit(len(variants) * seeds * len(wanted))
            sequences: list[Any] = []
            for order in wanted:
                if (phases := tuple(config.phases[index] for index in order)) not in sequences:
                    sequences.append(phases)
                    folder = out / _folder(name) / (f"order-{'-'.join(map(str, order))}" if orders else "")
                    plans[folder] = make_plan(config.model_copy(update={"phases": phases}))
        except InputError as error:
            raise InputError(f"{name}: {error}" if name else str(error)) from error

    runs = {}
    for offset, (folder, plan) in itertools.product(range(seeds), plans.items()):
        update = {"seed": plan.config.seed + offset}
        seeded = replace(plan, config=plan.config.model_copy(update=update), run=plan.run.model_copy(update=update))
        runs[path := folder / f"seed-{update['seed']}"] = seeded
        check_startable(seeded, RunDirectory(path))
    return runs


def _limit(runs: int) -> None:
    if runs > MOST_RUNS:
        raise InputError(f"that would be more than the limit of {MOST_RUNS:,} runs.")


def _folder(name: str) -> str:
    """One plain folder name, which no other variant has."""
    text = quote(composed(name), safe="=,")
    text = f"%2E{text[1:]}" if text.startswith(".") else text
    if len(text) <= _LONGEST_FOLDER:
        return text
    return f"{text[:_LONGEST_FOLDER]}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
