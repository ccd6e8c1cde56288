"""The runs of a comparison: a config for each variant, order and seed, each checked before any starts."""

import contextlib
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

from habitus.core.errors import InputError, reading
from habitus.core.settings import composed
from habitus.orchestration.config.files import Source, labelled, read_written
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.storage.history import History
from habitus.orchestration.storage.resuming import check_startable, noting, plan_after, plan_anew
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.user_modules import check_beside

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
        (",".join(name for name, _ in parts), [override for _, part_overrides in parts for override in part_overrides])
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
    with reading(out):
        if RunDirectory(out).manifest.exists():
            RunDirectory.open(out)
            raise InputError(f"{out} holds a single run. Choose another --out.")
        return _seeded(_plans(source, overrides, variants, seeds, orders, out), seeds)


def _plans(
    source: Source, overrides: Sequence[str], variants: Variants, seeds: int, orders: Orders | None, out: Path
) -> dict[Path, Plan]:
    """By the folder of its seeds. A variant that has runs keeps their settings, for its new seeds and orders too."""
    plans: dict[Path, Plan] = {}
    for name, variant_overrides in variants.items():
        with labelled(name) if name else contextlib.nullcontext():
            named = [f"name={json.dumps(name, ensure_ascii=False)}"] * bool(name)
            written, home = read_written(source, [*overrides, *variant_overrides, *named]), out / _folder(name)
            eldest = _furthest([*home.glob("seed-*"), *home.glob("order-*/seed-*")])
            config = written.config(eldest.config if eldest else None)
            given = range(len(config.phases))
            wanted = list(itertools.islice(orders(given), MOST_RUNS + 1)) if orders else [given]
            _limit(len(variants) * seeds * len(wanted))
            sequences: list[Any] = []
            for order in wanted:
                if (phases := tuple(config.phases[index] for index in order)) in sequences:
                    continue
                sequences.append(phases)
                folder = home / (f"order-{'-'.join(map(str, order))}" if orders else "")
                ordered = config.model_copy(update={"phases": phases})
                if eldest is None:
                    plan = plan_anew(ordered)
                else:
                    history = _furthest(folder.glob("seed-*")) or eldest
                    as_its_run = ordered.model_copy(update={"seed": history.config.seed})
                    other_order = history.directory.path.parent != folder.absolute()
                    plan = _with_seed(plan_after(history, as_its_run, other_order), config.seed)
                plans[folder] = noting(plan, [*written.notes, *check_beside(plan.modules, written.folder)])
    return plans


def _furthest(runs: Iterable[Path]) -> History | None:
    """The run that has begun the most phases."""
    furthest = None
    for history in filter(None, (History.of(RunDirectory(path)) for path in sorted(runs))):
        if furthest is None or history.begun > furthest.begun:
            furthest = history
        if history.finished:
            break
    return furthest


def _seeded(plans: Mapping[Path, Plan], seeds: int) -> dict[Path, Plan]:
    runs = {}
    for offset, (folder, plan) in itertools.product(range(seeds), plans.items()):
        seed = plan.config.seed + offset
        runs[path := folder / f"seed-{seed}"] = _with_seed(plan, seed)
        check_startable(runs[path], RunDirectory(path))
    return runs


def _with_seed(plan: Plan, seed: int) -> Plan:
    update = {"seed": seed}
    return replace(plan, config=plan.config.model_copy(update=update), run=plan.run.model_copy(update=update))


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
