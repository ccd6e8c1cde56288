"""Runs of consecutive steps, as actors send them and as tables and checkpoints hold them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from habitus.core import codec
from habitus.core.errors import DamagedDataError
from habitus.core.spaces import Arrays

HEADER = {"length": "int64", "task": "int32", "phase": "int32", "version": "int64", "terminated": "bool"}
"""What is known of each trajectory. `terminated` is false after a time limit, and in mid-episode."""


def observations_at(
    steps: np.ndarray, final: np.ndarray, positions: np.ndarray, stops: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """One column's observations. `steps` is a ring. From its trajectory's stop on, a position has `final[slot]`.

    If `final` has one more axis than `steps`, it holds stacks of frames, and a stack is put together for each position.
    """
    if final.ndim == steps.ndim:
        values, past = steps.take(positions % len(steps), axis=0), positions >= stops
        values[past] = final[slots[past]]
        return values
    window = np.minimum(positions, stops)[..., None] + np.arange(final.shape[1])
    values, beyond = steps.take(window % len(steps), axis=0), window - stops[..., None]
    past = beyond >= 0
    values[past] = final[np.broadcast_to(slots[..., None], past.shape)[past], beyond[past]]
    return values


@dataclass(frozen=True)
class Trajectories:
    """Trajectories laid end to end. None spans two episodes, and each observation is held once."""

    steps: Arrays
    """A row a step: the observation, what was done there, and the reward that followed."""
    final: Arrays
    """A row a trajectory: the observation after its last step. Empty where no table needs it."""
    header: Arrays
    """A row a trajectory, with the columns of `HEADER`."""

    def __len__(self) -> int:
        return int(self.header["length"].sum())

    def encode(self) -> bytes:
        return codec.encode({"steps": self.steps, "final": self.final, "header": self.header})

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            decoded = cls(**codec.decode(data))
            lengths = decoded.header["length"]
            whole = (
                {name: array.dtype.name for name, array in decoded.header.items()} == HEADER
                and all(array.shape == (len(lengths),) for array in decoded.header.values())
                and all(array.shape[0] == len(lengths) for array in decoded.final.values())
                and {array.shape[0] for array in decoded.steps.values()} == {sum(lengths.tolist())}
                and lengths.min() > 0
                and decoded.header["task"].min() >= 0
            )
        except (TypeError, KeyError, AttributeError, IndexError, ValueError):
            whole = False
        if not whole:
            raise DamagedDataError("the bytes do not hold trajectories")
        return decoded

    def rows(self, start: int, stop: int) -> "Trajectories":
        """The steps [start, stop), with the trajectories at either end cut to fit."""
        ends = np.cumsum(self.header["length"])
        return self._cut(np.concatenate([[start], ends[(ends > start) & (ends < stop)], [stop]]))

    def pieces(self, length: int) -> "Trajectories":
        """The same steps, in trajectories of at most `length`."""
        lengths = self.header["length"]
        offsets = np.arange(len(self)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        return self._cut(np.append(np.flatnonzero(offsets % length == 0), len(self)))

    def _cut(self, edges: np.ndarray) -> "Trajectories":
        ends = np.cumsum(self.header["length"])
        source = np.searchsorted(ends, edges[:-1], side="right")
        early = edges[1:] < ends[source]
        final = {
            name: observations_at(self.steps[name], array, edges[1:], ends[source], source)
            for name, array in self.final.items()
        }
        header = {name: array[source] for name, array in self.header.items()}
        header["length"] = np.diff(edges)
        header["terminated"] &= ~early
        steps = {name: array[edges[0] : edges[-1]] for name, array in self.steps.items()}
        return Trajectories(steps, final, header)
