"""`habitus.report`. It needs neither torch, nor Ray, nor the runs' own code."""

import os
from collections.abc import Sequence
from typing import Any

from habitus import _printing
from habitus.analysis.report import Report
from habitus.core.errors import InputError
from habitus.core.paths import Location, Where, location
from habitus.core.store import StorePath

Folders = Where | Sequence[Where]


def report(
    runs: Folders,
    *,
    reference: Folders = (),
    out: Where | None = None,
    window: int = 1,
    band: str = "ci",
    quiet: bool = False,
) -> list[dict[str, Any]]:
    """Writes a page, figures and tables on runs, and returns the rows of `metrics.csv`.

    Args:
        runs: Run directories, or folders with runs anywhere below them.
        reference: Runs that learned each task from scratch, for forward transfer.
        out: Where to write. By default, `report` in the first of `runs`.
        window: How many evaluations are averaged for the value at the end of a phase.
        band: How figures show the spread of seeds: `ci`, `se`, `range`, `seeds` or `none`.
        quiet: Do not show the settings that differ and the notes on the measures. The page still has them.

    Raises:
        InputError: No run has a checkpoint, one is damaged, or `out` cannot be written or has other files in the way.
    """
    made, _ = write(runs, reference, out, window, band)
    if not quiet:
        _printing.caveats(made)
    return made.rows()


def write(runs: Folders, reference: Folders, out: Where | None, window: int, band: str) -> tuple[Report, Location]:
    if not (folders := _paths(runs)):
        raise InputError("a report needs at least one folder of runs.")
    folder = folders[0] / "report" if out is None else location(out)
    made = Report(folders, _paths(reference), window, band)
    if out is None and folder.is_symlink():
        raise InputError(f"{folder} is a symbolic link, which a report does not follow. Choose another --out.")
    made.write(folder)
    return made, folder


def _paths(folders: Folders) -> list[Location]:
    return [
        location(folder) for folder in ([folders] if isinstance(folders, str | os.PathLike | StorePath) else folders)
    ]
