"""Reads the episodes in a run's CSV files, which a spreadsheet may have saved again."""

import csv
import itertools
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from habitus.core.errors import DamagedDataError
from habitus.core.paths import Location


class Episode(NamedTuple):
    step: int
    task: str
    policy: str
    total: float
    """Its return, which is NaN if it failed."""
    success: float | None


def read_episodes(
    path: Location, tasks: Collection[str], written: int | None, withdrawn: Collection[str], growing: bool = False
) -> list[Episode]:
    """In the order of their steps. `written` is how many rows the run wrote, if that is known.

    The rows of tasks that have been `withdrawn` from the run are left out. So are those of a `growing` file
    that came after its last checkpoint.
    """
    episodes = []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, strict=True)
            if not {"step", "task", "return"} <= set(reader.fieldnames or ()):
                raise damaged(path, "it has no column step, task or return, and should be comma-separated")
            for row in itertools.islice(filter(lambda row: any(row.values()), reader), written if growing else None):
                if None in row or None in row.values():
                    raise damaged(path, f"line {reader.line_num} is torn")
                if row["task"] not in tasks and not any(f"{row['task']}/".startswith(f"{n}/") for n in withdrawn):
                    raise damaged(path, f"line {reader.line_num} names {row['task']!r}, which is no task of the run")
                episodes.append(_episode(row))
    except (OSError, csv.Error, ValueError, OverflowError) as error:
        raise damaged(path, str(error)) from None
    if written is not None and len(episodes) != written:
        raise damaged(path, f"it has {len(episodes):,} rows, and the run wrote {written:,}")
    return sorted((episode for episode in episodes if episode.task in tasks), key=lambda episode: episode.step)


def damaged(path: Location, cause: str) -> DamagedDataError:
    return DamagedDataError(f"{path} cannot be read ({cause}). Restore the file, or report without that run.")


def _episode(row: Mapping[str, Any]) -> Episode:
    total, success = float(row["return"] or "nan"), float(row["success"]) if row.get("success") else None
    total = total if math.isfinite(total) else math.nan
    return Episode(int(float(row["step"])), row["task"], row.get("policy", "control"), total, success)
