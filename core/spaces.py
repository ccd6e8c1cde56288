"""Observation and action spaces as plain records, so that learners and stored policies need no simulator."""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from habitus.core.settings import Settings

Arrays = dict[str, np.ndarray]

OBSERVATION = "observation/"
VECTOR = OBSERVATION + "vector"
SYMBOLS = OBSERVATION + "symbols"
NEXT = "next_"
"""Before the name of an observation's column: that of the observation which a transition reaches."""


def stack(rows: Sequence[Arrays]) -> Arrays:
    """Records with the same keys, as one record of columns."""
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    """Records of columns with the same keys, end to end."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_array(value: Any) -> np.ndarray:
    """Of a number, an array, a tensor on any device and with any gradient, or lists of these. It may share memory."""
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return np.asarray(value.double() if value.is_floating_point() else value)  # NumPy has no bfloat16.
    return np.array([*map(as_array, value)]) if isinstance(value, list | tuple) else np.asarray(value)


class ArraySpec(Settings):
    """The shape and dtype of one row of a column."""

    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    stacked: bool = False
    """Whether the first axis is a window over frames, which moves on by one at each action."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Leaf(Settings):
    """One array of a possibly nested observation."""

    path: tuple[str | int, ...] = ()
    kind: Literal["vector", "symbols", "image"] = "vector"
    shape: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    """How many values each symbol takes."""
    starts: tuple[int, ...] = ()
    """The lowest value of each symbol."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"

    @property
    def width(self) -> int:
        """How many network inputs it becomes: symbols are one-hot."""
        return sum(self.sizes) if self.kind == "symbols" else math.prod(self.shape)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    def pick(self, observation: Any, rows: int = 1) -> np.ndarray:
        for key in self.path:
            observation = observation[key]
        if observation is None:
            raise ValueError(f"{self.name} is None")
        array = as_array(observation)
        if array.size != rows * self.size:
            raise ValueError(f"{self.name} has shape {array.shape}, but its space has {self.shape}")
        if self.kind == "vector":
            return array
        if self.kind == "image" and array.dtype != np.uint8 and not ((array >= 0) & (array < 256)).all():
            raise ValueError(f"{self.name} has values outside 0 to 255")
        if self.kind == "symbols" and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError("the observation is not finite")
        return array


class ObservationSpec(Settings):
    """How an observation is stored: numbers in one column, symbols in another, each image in its own."""

    leaves: tuple[Leaf, ...]
    frames: int = 1
    """How many of the latest frames each image column holds, oldest first."""
    padding: tuple[int, int] = (0, 0)
    """Zeros after the numbers and after the symbols, which make a row as wide as those of the run's other tasks."""

    @cached_property
    def vectors(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.kind == "vector"]

    @cached_property
    def symbols(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.kind == "symbols"]

    @cached_property
    def images(self) -> dict[str, Leaf]:
        images = [leaf for leaf in self.leaves if leaf.kind == "image"]
        return {f"{OBSERVATION}image{index}": leaf for index, leaf in enumerate(images)}

    @cached_property
    def symbol_sizes(self) -> list[int]:
        return [size for leaf in self.symbols for size in leaf.sizes]

    @cached_property
    def vector_width(self) -> int:
        return sum(leaf.width for leaf in self.vectors)

    @cached_property
    def pixels(self) -> int:
        return self.frames * sum(leaf.width for leaf in self.images.values())

    @cached_property
    def width(self) -> int:
        return self.vector_width + sum(self.symbol_sizes) + self.pixels

    @cached_property
    def columns(self) -> dict[str, ArraySpec]:
        window = (self.frames,) if self.frames > 1 else ()
        columns = {
            name: ArraySpec(shape=(*window, *leaf.shape), dtype="uint8", stacked=bool(window))
            for name, leaf in self.images.items()
        }
        if numbers := self.vector_width + self.padding[0]:
            columns[VECTOR] = ArraySpec(shape=(numbers,))
        if symbols := len(self.symbol_sizes) + self.padding[1]:
            columns[SYMBOLS] = ArraySpec(shape=(symbols,), dtype="int32")
        return columns

    def pack(
        self, observation: Any, previous: Arrays | None = None, rows: int | None = None, first: Sequence[int] = ()
    ) -> Arrays:
        """A copy of one raw observation, as a row of `columns`, or of a batch of `rows`. ValueError if it does not fit.

        `previous` is from the action before. Without that, and in the rows that are `first`, a frame fills every frame.
        """
        row, count, lead = {}, rows or 1, () if rows is None else (rows,)
        for name, leaf in self.images.items():
            row[name] = frame = leaf.pick(observation, count).astype(np.uint8).reshape(count, 1, *leaf.shape)
            if self.frames > 1 and previous:
                row[name] = np.concatenate([previous[name].reshape(count, -1, *leaf.shape)[:, 1:], frame], axis=1)
                row[name][list(first)] = frame[list(first)]
            elif self.frames > 1:
                row[name] = frame.repeat(self.frames, axis=1)
            row[name] = row[name].reshape(*lead, *self.columns[name].shape)
        if self.vectors:
            row[VECTOR] = _joined([leaf.pick(observation, count) for leaf in self.vectors], rows).astype(np.float32)
            if b"\0" in np.isfinite(row[VECTOR]).tobytes():  # On short rows, `all` takes longer than the rest together.
                raise ValueError("the observation is not finite")
        if self.symbols:
            parts = [leaf.pick(observation, count).reshape(count, -1) - leaf.starts for leaf in self.symbols]
            row[SYMBOLS] = _joined(parts, rows).astype(np.int32)
            if ((row[SYMBOLS] < 0) | (row[SYMBOLS] >= self.symbol_sizes)).any():
                raise ValueError("a discrete observation is outside its space")
        for name, zeros in zip((VECTOR, SYMBOLS), self.padding, strict=True) if any(self.padding) else ():
            if zeros:
                parts = [row.get(name, np.zeros((*lead, 0))), np.zeros((*lead, zeros))]
                row[name] = np.concatenate(parts, axis=-1).astype(self.columns[name].dtype)
        return row


def _joined(parts: list[np.ndarray], rows: int | None) -> np.ndarray:
    if len(parts) == 1:
        return parts[0].reshape(-1 if rows is None else (rows, parts[0].size // rows))
    if rows is None:
        return np.concatenate(parts, axis=None)
    return np.concatenate([part.reshape(rows, part.size // rows) for part in parts], axis=1)


def widest(observations: Sequence[ObservationSpec]) -> ObservationSpec:
    """The layout that holds any of these, which all have the same images."""
    numbers = max(observation.vector_width for observation in observations)
    sizes = tuple(map(max, zip_longest(*(observation.symbol_sizes for observation in observations), fillvalue=1)))
    leaves = [
        Leaf(path=("numbers",), shape=(numbers,)),
        Leaf(path=("symbols",), kind="symbols", shape=(len(sizes),), sizes=sizes, starts=(0,) * len(sizes)),
        *observations[0].images.values(),
    ]
    return ObservationSpec(leaves=tuple(leaf for leaf in leaves if leaf.width), frames=observations[0].frames)


class ActionSpec(Settings):
    """A task's actions. Policies choose an index from 0, or numbers in [-1, 1]; `unpack` translates."""

    choices: int = 0
    """How many discrete actions there are; 0 if they are continuous."""
    start: int = 0
    shape: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return self.choices or len(self.low)

    @property
    def column(self) -> ArraySpec:
        return ArraySpec(dtype="int64") if self.choices else ArraySpec(shape=(self.width,))

    def unpack(self, action: np.ndarray) -> Any:
        """The action that the environment takes for a policy's `action`, which may be wider."""
        if self.choices:
            return int(action) + self.start
        return self.unpack_rows(action[None])[0, ...]

    def unpack_rows(self, actions: np.ndarray) -> np.ndarray:
        """Likewise, for a batch."""
        if self.choices:
            return actions + self.start
        radius, low, high = _scaling(self.low, self.high)
        return np.minimum(low + (actions[:, : len(low)] + 1) * radius, high).reshape(len(actions), *self.shape)


@cache
def _scaling(low: tuple[float, ...], high: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bottom, top = np.array(low, np.float32), np.array(high, np.float32)
    return (top - bottom) / 2, bottom, top
