"""Turns Gymnasium's spaces into specs, and refuses those that cannot be learned."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from habitus.core.actions import ActionLeaf, ActionSpec
from habitus.core.errors import InputError, suggest
from habitus.core.spaces import KeyPath, Leaf, ObservationSpec

# Simulators write "unbounded" as inf, as the largest float32 or, in MuJoCo, as 1e10.
_LARGEST_BOUND = 1e9
MOST_OPTIONS = 100_000
"""Of all the factors of a compound action together."""
_LEAST_COLOURED_SIDE, _LEAST_GREY_SIDE = 16, 36
_READABLE = "Box, Discrete, MultiDiscrete and MultiBinary spaces, in any nesting of Dict and Tuple"

Images = Literal["auto", "uint8"] | Sequence[str]


def describe_observations(space: spaces.Space, images: Images = "auto") -> ObservationSpec:
    spec = ObservationSpec(
        leaves=tuple(_leaf(part, path, images) for path, part in _parts(space) if not _is_text(part))
    )
    if not spec.width:
        raise InputError(f"its observations are {'only text' if texts_in(space) else 'empty'}.")
    for name in () if isinstance(images, str) else images:
        if name not in [leaf.name for leaf in spec.images.values()]:
            boxes = [leaf.name for leaf in spec.leaves if leaf.kind != "symbols" and len(leaf.shape) > 1]
            raise InputError(f"images has {name}, which is no Box of two or more axes. {suggest(name, boxes)}")
    return spec


def texts_in(space: spaces.Space) -> list[str]:
    """The names of the parts of an observation that are left out."""
    return [Leaf(path=path).name for path, part in _parts(space) if _is_text(part)]


def describe_actions(space: spaces.Space, bounds: tuple[float, float] | None) -> ActionSpec:
    leaves = tuple(_action_leaf(part, path) for path, part in _parts(space))
    boxes: list[Any] = [part for leaf, (_, part) in zip(leaves, _parts(space), strict=True) if not leaf.sizes]
    sizes = tuple(size for leaf in leaves for size in leaf.sizes)
    if bounds and not boxes:
        raise InputError("its actions are discrete. Remove action_bounds.")
    if isinstance(space, spaces.Discrete):
        return ActionSpec(choices=int(space.n), start=int(space.start))
    if sum(sizes) > MOST_OPTIONS:
        raise InputError(f"its actions have {sum(sizes):,} options in all, and the limit is {MOST_OPTIONS:,}.")
    edges = [[np.broadcast_to(edge, box.shape).ravel() for edge in bounds or (box.low, box.high)] for box in boxes]
    low, high = np.concatenate(edges, axis=1) if edges else np.zeros((2, 0))
    if not (np.abs([low, high]) < _LARGEST_BOUND).all():
        raise InputError(
            "its actions are unbounded. Say what range is useful, by writing the task as "
            "{id: ..., action_bounds: [-1, 1]}."
        )
    if not (len(low) or sizes):
        raise InputError("its actions are empty.")
    if isinstance(space, spaces.Box) and not sizes:
        return ActionSpec(shape=space.shape, low=low.tolist(), high=high.tolist())
    return ActionSpec(low=low.tolist(), high=high.tolist(), sizes=sizes, leaves=leaves)


def _parts(space: spaces.Space, path: KeyPath = ()) -> Iterator[tuple[KeyPath, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key))
    else:
        yield path, space


def _is_text(space: spaces.Space) -> bool:
    """Gymnasium's `Text`, or a library's own kind of it, such as MiniGrid's missions."""
    return space.dtype is not None and space.dtype.kind == "U"


def _leaf(space: spaces.Space, path: KeyPath, images: Images) -> Leaf:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = _options(space)
        return Leaf(path=path, kind="symbols", shape=space.shape or (), sizes=sizes, starts=starts)
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise InputError(f"its observations hold {space}. Wrap it so that they are made of {_READABLE}.")
    leaf, shape = Leaf(path=path, shape=space.shape), space.shape
    if len(shape) < 2 or not (_is_picture(space, images) if isinstance(images, str) else leaf.name in images):
        return leaf
    in_bytes = space.dtype in (np.uint8, np.bool_) or isinstance(space, spaces.MultiBinary)
    square_first = images != "uint8" and len(shape) > 2 and shape[-3] == shape[-2] <= shape[-1]
    return Leaf(path=path, kind="image", shape=shape, floats=not in_bytes, deep=square_first)


def _is_picture(space: spaces.Box | spaces.MultiBinary, rule: str) -> bool:
    if space.dtype == np.uint8 or rule == "uint8":
        return space.dtype == np.uint8
    if len(space.shape) == 2:
        return min(space.shape) >= _LEAST_GREY_SIDE
    return space.dtype == np.bool_ or sorted(space.shape[-3:])[1] >= _LEAST_COLOURED_SIDE


def _action_leaf(space: spaces.Space, path: KeyPath) -> ActionLeaf:
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(f"its actions hold {space}. Wrap it so that they are made of {_READABLE}.")
    sizes, starts = ((), ()) if space.dtype is not None and space.dtype.kind == "f" else _options(space)
    return ActionLeaf(path=path, shape=space.shape or (), dtype=str(space.dtype), sizes=sizes, starts=starts)


def _options(space: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For each entry of a space of whole numbers, how many values it takes, and the lowest."""
    if isinstance(space, spaces.MultiBinary):
        return (2,) * math.prod(space.shape), (0,) * math.prod(space.shape)
    if isinstance(space, spaces.Box):
        lows, highs = (tuple(map(int, edge.ravel())) for edge in (space.low, space.high))
        return tuple(high - low + 1 for low, high in zip(lows, highs, strict=True)), lows
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(sizes).tolist()), tuple(np.ravel(space.start).tolist())
