"""Gathers steps into the trajectories that a table takes."""

from dataclasses import dataclass, field

import numpy as np

from habitus.core.errors import RunError
from habitus.core.spaces import Arrays
from habitus.core.specs import TableSpec
from habitus.core.trajectories import HEADER, Trajectories


@dataclass
class Piece:
    """Consecutive steps of one episode. `version` is that of the weights that took the last."""

    task: int
    phase: int
    version: int
    rows: list[Arrays] = field(default_factory=list)
    final: Arrays = field(default_factory=dict)
    terminated: bool = False

    @property
    def length(self) -> int:
        return len(self.rows)


def join(pieces: list[Piece], table: TableSpec) -> Trajectories:
    """The columns of `pieces` that `table` keeps."""
    rows = [row for piece in pieces for row in piece.rows]
    if missing := table.columns.keys() - rows[0].keys():
        raise RunError(f"table {table.name} has a column {min(missing)}, which the policy's extras lack.")
    stacks = {name for name, column in table.final_columns.items() if column.stacked}
    return Trajectories(
        steps={
            name: np.array([row[name][0] if name in stacks else row[name] for row in rows], column.dtype)
            for name, column in table.step_columns.items()
        },
        final={name: np.array([piece.final[name] for piece in pieces]) for name in table.final_columns},
        header={name: np.array([getattr(piece, name) for piece in pieces], t) for name, t in HEADER.items()},
    )
