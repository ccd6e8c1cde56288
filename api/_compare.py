"""`habitus.compare`."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from habitus import _printing
from habitus._train import as_list, check_address, find_config
from habitus.core.errors import InputError
from habitus.core.manifests import TRUNKS
from habitus.core.paths import Location, Where, location
from habitus.orchestration.config.checks import check_runtime
from habitus.orchestration.config.files import Source
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.machine import check_machine
from habitus.orchestration.sweeps.comparison import combine, lay_out, share_phases
from habitus.orchestration.sweeps.queue import train_all


def compare(
    config: Source,
    overrides: Sequence[str] = (),
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    variants: Mapping[str, Sequence[str]] | None = None,
    seeds: int = 3,
    orders: bool = False,
    share: int = 0,
    out: Where | None = None,
    address: str | None = None,
    jobs: int | None = None,
    quiet: bool = False,
) -> Location:
    """Trains every variant of a config with every seed, and returns `out`. Runs that it holds already go on.

    Args:
        config: As for `train`.
        overrides: Settings for all variants, each as `key.path=value`.
        vary: By key, the values to try. Several keys give every combination.
        variants: By name, the overrides of each variant. Each is combined with all of `vary`.
        seeds: How many, counting up from the config's.
        orders: Run every order of the phases.
        share: How many of the first phases are trained once for each seed, without the variants' settings. Each variant
            then goes on from there.
        out: The folder of the runs. By default, `runs/`, the config's name and `-compare`.
        address: The Ray cluster to train on. Without one, each run takes one CPU of this machine, without Ray.
        jobs: How many runs train at a time. By default, as many as fit.
        quiet: Show no progress, nor the settings that differ between the variants.

    Raises:
        InputError: A variant or the folder cannot be used. Nothing was started.
        RunError: Some runs did not finish. All others have.
    """
    check_address(address)
    path = find_config(config)
    default = Path("runs", f"{path.stem if path else 'experiment'}-compare")
    folder = location(default if out is None else out).absolute()
    named = {name: as_list(variant_overrides) for name, variant_overrides in (variants or {}).items()}
    every_order = itertools.permutations if orders else None
    runs = lay_out(config, as_list(overrides), combine(named, vary or {}), seeds, every_order, folder)
    trunks: dict[Location, Plan] = {}
    if share:
        if orders:
            raise InputError("runs in other orders share no phase. Take either share or orders.")
        trunks = lay_out(config, [*as_list(overrides), "loggers=[]"], {"": []}, seeds, None, folder / TRUNKS)
        runs, trunks = share_phases(runs, trunks, share)
    for plan in runs.values():
        check_runtime(plan, in_process=address is None)
        if address is None:
            check_machine(plan, in_process=True)
    if not quiet:
        _printing.comparison(runs.values())
    if trunks:
        train_all(trunks, folder, address, jobs, quiet)
    train_all(runs, folder, address, jobs, quiet)
    return folder
