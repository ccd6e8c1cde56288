"""The runs of a comparison: a config for each variant, order and seed, each checked before any starts."""

import contextlib
import hashlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import quote

from habitus.core.errors import InputError, reading
from habitus.core.paths import Location
from habitus.core.settings import composed
from habitus.orchestration.config.files import Source, Written, labelled, read_written
from habitus.orchestration.config.phases import expanded, with_stored_cycles
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.config.schema import Config
from habitus.orchestration.storage.branching import check_fork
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


def check_folder(out: Location) -> None:
    with reading(out):
        if RunDirectory(out).manifest.exists():
            RunDirectory.open(out)
            raise InputError(f"{out} holds a single run. Choose another --out.")


def lay_out(
    source: Source, overrides: Sequence[str], variants: Variants, seeds: int, orders: Orders | None, out: Location
) -> dict[Location, Plan]:
    """By directory, with the first seed of every variant first, so that a partial result is a fair one."""
    if seeds < 1:
        raise InputError(f"seeds is {seeds}, but should be at least 1.")
    check_folder(out)
    with reading(out):
        planners = dict(_planners(source, overrides, variants, seeds, orders, out))
        runs = {}
        for offset, (folder, planner) in itertools.product(range(seeds), planners.items()):
            plan = planner(offset)
            runs[path := folder / f"seed-{plan.config.seed}"] = plan
            check_startable(plan, RunDirectory(path))
    return runs


def _planners(
    source: Source, overrides: Sequence[str], variants: Variants, seeds: int, orders: Orders | None, out: Location
) -> Iterator[tuple[Location, Callable[[int], Plan]]]:
    """By the folder of its seeds. A variant that has runs keeps their settings, for its new seeds and orders too."""
    for name, variant_overrides in variants.items():
        with labelled(name) if name else contextlib.nullcontext():
            named = [f"name={json.dumps(name, ensure_ascii=False)}"] * bool(name)
            written, home = read_written(source, [*overrides, *variant_overrides, *named]), out / _folder(name)
            eldest = _furthest([*home.glob("seed-*"), *home.glob("order-*/seed-*")])
            config = written.config(eldest.config if eldest else None)
            config = with_stored_cycles(config, eldest.config) if eldest else config
            if orders and config.shuffle != "none":
                raise InputError("shuffle draws an order, and --orders runs every one. Take one of the two.")
            given = range(len(config.phases))
            wanted = list(itertools.islice(orders(given), MOST_RUNS + 1)) if orders else [given]
            _limit(len(variants) * seeds * len(wanted))
            sequences: list[Any] = []
            for order in wanted:
                if (phases := tuple(config.phases[index] for index in order)) not in sequences:
                    sequences.append(phases)
                    folder = home / (f"order-{'-'.join(map(str, order))}" if orders else "")
                    yield folder, _planner(written, config.model_copy(update={"phases": phases}), folder, eldest)


def _planner(written: Written, config: Config, folder: Location, eldest: History | None) -> Callable[[int], Plan]:
    """It takes how far a seed is from the config's. Unless they draw their orders, all seeds share one plan."""
    shuffled = config.shuffle != "none"

    @cache
    def planned(seed: int) -> Plan:
        ordered = expanded(config, seed)
        if eldest is None:
            plan = plan_anew(ordered)
        else:
            own = _furthest(folder.glob(f"seed-{seed}" if shuffled else "seed-*"))
            history = own or eldest
            plan = plan_after(history, ordered.model_copy(update={"seed": history.config.seed}), other_order=not own)
        if "branch_from" not in config.model_fields_set:  # Each seed of a comparison that shares has its own trunk.
            plan = replace(plan, config=plan.config.model_copy(update={"branch_from": None}))
        return noting(plan, [*written.notes, *check_beside(plan.modules, written.folder)])

    planned(config.seed)
    return lambda offset: _with_seed(planned(config.seed + offset * shuffled), config.seed + offset)


def share_phases(
    runs: Mapping[Location, Plan], trunks: Mapping[Location, Plan], phases: int
) -> tuple[dict[Location, Plan], dict[Location, Plan]]:
    """The runs as branches, and the trunks that some of them still need, which stop after so many `phases`."""
    for path in trunks:
        if (history := History.of(RunDirectory(path))) and history.begun > phases > 0:
            raise InputError(f"{path} has been trained for a larger share than {phases}. Choose another --out.")
    by_seed = {plan.config.seed: path for path, plan in trunks.items()}
    branches, needed, checked = {}, {}, set()
    for path, plan in runs.items():
        with labelled(plan.config.name or "share"):
            if plan.config.branch_from or plan.config.seed not in by_seed or not 0 < phases < len(plan.run.phases):
                raise InputError(
                    f"share is {phases}, but should be below the number of phases, and a variant that shares can have "
                    "no seed or branch_from of its own."
                )
            trunk = trunks[home := by_seed[plan.config.seed]]
            if path.parent not in checked:  # Before any trunk is trained, so with one that is not.
                checked.add(path.parent)
                check_fork(trunk, phases, plan)
        branches[path] = replace(plan, config=plan.config.model_copy(update={"branch_from": str(home)}))
        if (history := History.of(RunDirectory(path))) is None:
            needed[home] = replace(trunk, stop_after=phases)
        elif history.directory.read(history.directory.manifest).get("branch", {}).get("phase") != phases - 1:
            raise InputError(f"{path} was not trained with share={phases}. Choose another --out.")
    return branches, needed


def _furthest(runs: Iterable[Location]) -> History | None:
    """The run that has begun the most phases."""
    furthest = None
    for history in filter(None, (History.of(RunDirectory(path)) for path in sorted(runs))):
        if furthest is None or history.begun > furthest.begun:
            furthest = history
        if history.finished:
            break
    return furthest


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
