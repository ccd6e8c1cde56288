"""`habitus.search`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from habitus._train import as_list, check_address, find_config
from habitus.core.paths import Where, location
from habitus.orchestration.config.checks import check_runtime
from habitus.orchestration.config.files import Source
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.machine import check_machine
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.sweeps.comparison import check_folder, lay_out
from habitus.orchestration.sweeps.queue import train_all, work_through
from habitus.orchestration.sweeps.search import Trials


def search(
    config: Source,
    overrides: Sequence[str] = (),
    *,
    out: Where | None = None,
    address: str | None = None,
    jobs: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Tries settings from the config's `search.space`, and runs the best again on fresh seeds.

    The arguments are those of `compare`, and a search that `out` holds goes on. It returns what it writes to
    `search.json`: the winner's `overrides`, every trial, and the objective on each fresh seed.

    Raises:
        InputError: The config or the folder cannot be used. Nothing was started.
        RunError: No trial finished, or a run on a fresh seed did not.
    """
    check_address(address)
    path, overrides = find_config(config), as_list(overrides)
    folder = location(Path("runs", f"{path.stem if path else 'experiment'}-search") if out is None else out).absolute()
    check_folder(folder)

    def check(plan: Plan) -> None:
        check_runtime(plan, in_process=address is None)
        if address is None:
            check_machine(plan, in_process=True)

    trials = Trials(config, overrides, folder, check)
    work_through(trials, [trials.plan], address, jobs, quiet)
    winner, seeds = trials.winner(), trials.config.search.final_seeds
    result = {"overrides": winner["overrides"], "winner": winner["trial"], "folder": str(folder), "fresh_seeds": {}}
    if seeds:
        fresh = [*overrides, f"seed={trials.config.seed + 1}", "search={}"]
        home = folder / f"final-{winner['trial']}"
        runs = lay_out(config, fresh, {"untuned": [], "winner": winner["overrides"]}, seeds, None, home)
        train_all(runs, home, address, jobs, quiet)
        for run, plan in runs.items():
            result["fresh_seeds"].setdefault(plan.config.name, []).append(trials.objective(run, plan))
    result["trials"] = trials.rows()
    RunDirectory(folder).write(folder / "search.json", result)
    return result
