"""Observation spaces as plain records, so that learners and stored policies need no simulator."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from habitus.core.settings import Settings

Arrays = dict[str, np.ndarray]
KeyPath = tuple[str | int, ...]

OBSERVATION = "observation/"
VECTOR = OBSERVATION + "vector"
SYMBOLS = OBSERVATION + "symbols"
FORBIDDEN = OBSERVATION + "forbidden"
"""The column that has 1 for each action that a mask rules out."""
HISTORY = OBSERVATION + "history"
"""The column that has the episode's last steps, oldest first. Each is the numbers and the symbols of an observation,
the action and the reward that led to it, and a 1. Before the episode's start, all are 0."""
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


def part_at(whole: Any, path: KeyPath) -> Any:
    for key in path:
        whole = whole[key]
    return whole


def nested(parts: Iterable[tuple[KeyPath, Any]]) -> Any:
    """The dicts and tuples that have these parts. A place of a tuple that has none holds None."""
    branches: dict[Any, list[tuple[KeyPath, Any]]] = {}
    for path, part in parts:
        if not path:
            return part
        branches.setdefault(path[0], []).append((path[1:], part))
    whole = {key: nested(branch) for key, branch in branches.items()}
    return tuple(map(whole.get, range(max(whole) + 1))) if all(isinstance(key, int) for key in whole) else whole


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

    path: KeyPath = ()
    kind: Literal["vector", "symbols", "image"] = "vector"
    shape: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    """How many values each symbol takes."""
    starts: tuple[int, ...] = ()
    """The lowest value of each symbol."""
    floats: bool = False
    """Whether an image is stored as float32, and not as bytes."""
    deep: bool = False
    """Whether an image has its channels last, although they are no fewer than its rows."""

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

    @property
    def channels_last(self) -> bool:
        return self.deep or (len(self.shape) >= 3 and self.shape[-1] < self.shape[-3])

    @cached_property
    def sides(self) -> tuple[int, int, int]:
        """An image's height, width and channels. Any further axes count as channels."""
        height, width = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        return height, width, self.size // (height * width)

    def with_channels_last(self, images: Any) -> Any:
        """An array or a tensor of such images, as [images, *sides]."""
        height, width, channels = self.sides
        inner = self.shape[-1] if self.channels_last else 1
        return images.reshape(-1, channels // inner, height * width, inner).swapaxes(1, 2).reshape(-1, *self.sides)

    def pick(self, observation: Any, rows: int = 1) -> np.ndarray:
        if (observation := part_at(observation, self.path)) is None:
            raise ValueError(f"{self.name} is None")
        array = as_array(observation)
        if array.size != rows * self.size:
            raise ValueError(f"{self.name} has shape {array.shape}, but its space has {self.shape}")
        if self.kind == "vector":
            return array
        if self.kind == "image" and not self.floats:
            if array.dtype != np.uint8 and not ((array >= 0) & (array < 256)).all():
                raise ValueError(f"{self.name} has values outside 0 to 255")
        elif array.dtype.kind == "f" and not np.isfinite(array.astype(np.float32, copy=False)).all():
            raise ValueError("the observation is not finite")
        return array


class ObservationSpec(Settings):
    """How an observation is stored: numbers in one column, symbols in another, each image in its own."""

    leaves: tuple[Leaf, ...]
    frames: int = 1
    """How many of the latest frames each image column holds, oldest first."""
    padding: tuple[int, int] = (0, 0)
    """Zeros after the numbers and after the symbols, which make a row as wide as those of the run's other tasks."""
    canvases: tuple[Leaf, ...] = ()
    """Empty unless the run's tasks differ in their images. Each image is then stored in the corner of one of these."""
    mask_width: int = 0
    """That of the run's actions, if any of its tasks has action masks."""
    history: int = 0
    """How many steps the column `HISTORY` has, if there is one."""
    history_actions: int = 0
    """The width of an action there, where a discrete one is one-hot."""

    @cached_property
    def vectors(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.kind == "vector"]

    @cached_property
    def symbols(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.kind == "symbols"]

    @cached_property
    def own_images(self) -> list[Leaf]:
        """As the environment has them."""
        return [leaf for leaf in self.leaves if leaf.kind == "image"]

    @cached_property
    def images(self) -> dict[str, Leaf]:
        """As they are stored, by column."""
        return {f"{OBSERVATION}image{index}": leaf for index, leaf in enumerate(self.canvases or self.own_images)}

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
            name: ArraySpec(
                shape=(*window, *leaf.shape), dtype="float32" if leaf.floats else "uint8", stacked=bool(window)
            )
            for name, leaf in self.images.items()
        }
        if numbers := self.vector_width + self.padding[0]:
            columns[VECTOR] = ArraySpec(shape=(numbers,))
        if symbols := len(self.symbol_sizes) + self.padding[1]:
            columns[SYMBOLS] = ArraySpec(shape=(symbols,), dtype="int32")
        if self.mask_width:
            columns[FORBIDDEN] = ArraySpec(shape=(self.mask_width,), dtype="uint8")
        if self.history:
            step = self.vector_width + len(self.symbol_sizes) + self.history_actions + 2
            columns[HISTORY] = ArraySpec(shape=(self.history, step), stacked=True)
        return columns

    def remember(
        self, row: Arrays, previous: Arrays, action: Any = 0, reward: Any = 0, first: Sequence[int] = ()
    ) -> None:
        """Gives a packed row, or a batch, its history. `action` is a vector, and has led here from `previous`.

        Without a `previous`, and in the rows that are `first`, an episode begins.
        """
        name, column = next(iter(self.columns.items()))
        lead = row[name].shape[: -len(column.shape)]
        history = row[HISTORY] = np.zeros((*lead, *self.columns[HISTORY].shape), np.float32)
        seen = self.vector_width + len(self.symbol_sizes)
        if previous:
            history[..., :-1, :] = previous[HISTORY][..., 1:, :]
            history[..., -1, seen:-2], history[..., -1, -2] = action, reward
            history[list(first)] = 0
        history[..., -1, : self.vector_width], history[..., -1, -1] = row.get(VECTOR, 0), 1
        history[..., -1, self.vector_width : seen] = row.get(SYMBOLS, 0)

    def repeated(self, row: Arrays) -> Arrays:
        """The row after this one if nothing new is shown. Replay finds earlier stacks in an episode's last."""
        stacks = (name for name, column in self.columns.items() if column.stacked)
        return row | {name: np.concatenate([row[name][1:], row[name][-1:]]) for name in stacks}

    def pack(
        self, observation: Any, previous: Arrays | None = None, rows: int | None = None, first: Sequence[int] = ()
    ) -> Arrays:
        """A copy of one raw observation, as a row of `columns`, or of a batch of `rows`. ValueError if it does not fit.

        `previous` is from the action before. Without that, and in the rows that are `first`, a frame fills every frame.
        """
        row, count, lead = {}, rows or 1, () if rows is None else (rows,)
        for index, (name, leaf) in enumerate(self.images.items()):
            row[name] = frame = self._frames(index, observation, count).reshape(count, 1, *leaf.shape)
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
        if self.mask_width:
            row[FORBIDDEN] = np.zeros((*lead, self.mask_width), np.uint8)
        return row

    def _frames(self, index: int, observation: Any, count: int) -> np.ndarray:
        stored = (self.canvases or self.own_images)[index]
        dtype = np.float32 if stored.floats else np.uint8
        if not self.canvases:
            return stored.pick(observation, count).astype(dtype)
        frames = np.zeros((count, *stored.shape), dtype)
        for own in self.own_images[index : index + 1]:
            frames[:, *map(slice, own.sides)] = own.with_channels_last(own.pick(observation, count))
        return frames


def _joined(parts: list[np.ndarray], rows: int | None) -> np.ndarray:
    if len(parts) == 1:
        return parts[0].reshape(-1 if rows is None else (rows, parts[0].size // rows))
    if rows is None:
        return np.concatenate(parts, axis=None)
    return np.concatenate([part.reshape(rows, part.size // rows) for part in parts], axis=1)


def widest(observations: Sequence[ObservationSpec]) -> ObservationSpec:
    """The layout that holds any of these."""
    numbers = max(observation.vector_width for observation in observations)
    sizes = tuple(map(max, zip_longest(*(observation.symbol_sizes for observation in observations), fillvalue=1)))
    leaves = [
        Leaf(path=("numbers",), shape=(numbers,)),
        Leaf(path=("symbols",), kind="symbols", shape=(len(sizes),), sizes=sizes, starts=(0,) * len(sizes)),
        *(canvases_for(observations) or observations[0].images.values()),
    ]
    return ObservationSpec(
        leaves=tuple(leaf for leaf in leaves if leaf.width),
        frames=observations[0].frames,
        mask_width=observations[0].mask_width,
    )


def canvases_for(observations: Sequence[ObservationSpec]) -> tuple[Leaf, ...]:
    """For the first image of each, the second and so on, one that has room for them all. None if they are alike."""
    images = [[*observation.images.values()] for observation in observations]
    if len({tuple((leaf.shape, leaf.floats, leaf.deep) for leaf in leaves) for leaves in images}) == 1:
        return ()
    canvases = []
    for leaves in ([*filter(None, alike)] for alike in zip_longest(*images)):
        shape = tuple(map(max, zip(*(leaf.sides for leaf in leaves), strict=True)))
        floats = any(leaf.floats for leaf in leaves)
        canvases.append(Leaf(path=leaves[0].path, kind="image", shape=shape, floats=floats, deep=True))
    return tuple(canvases)
