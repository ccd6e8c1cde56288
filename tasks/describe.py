"""Turns Gymnasium's spaces into specs, and refuses those that cannot be learned."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from habitus.core.errors import InputError
from habitus.core.spaces import ActionSpec, Leaf, ObservationSpec

# Simulators write "unbounded" as inf, as the largest float32 or, in MuJoCo, as 1e10.
_LARGEST_BOUND = 1e9


def describe_observations(space: spaces.Space) -> ObservationSpec:
    spec = ObservationSpec(leaves=tuple(_leaves(space, ())))
    if not spec.width:
        raise InputError("its observations are empty.")
    return spec


def describe_actions(space: spaces.Space, bounds: tuple[float, float] | None) -> ActionSpec:
    if isinstance(space, spaces.Discrete):
        if bounds:
            raise InputError("its actions are discrete. Remove action_bounds.")
        return ActionSpec(choices=int(space.n), start=int(space.start))
    if not (isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind == "f"):
        raise InputError(f"its actions are {space}. Wrap it so that they are Discrete, or a Box of floats.")
    low, high = (np.broadcast_to(edge, space.shape).ravel() for edge in bounds or (space.low, space.high))
    if not (np.abs([low, high]) < _LARGEST_BOUND).all():
        raise InputError(
            "its actions are unbounded. Say what range is useful, by writing the task as "
            "{id: ..., action_bounds: [-1, 1]}."
        )
    return ActionSpec(shape=space.shape, low=low.tolist(), high=high.tolist())


def _leaves(space: spaces.Space, path: tuple[str | int, ...]) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _leaves(part, (*path, index))
    elif isinstance(space, spaces.Discrete):
        yield Leaf(path=path, kind="symbols", sizes=(int(space.n),), starts=(int(space.start),))
    elif isinstance(space, spaces.MultiDiscrete):
        sizes, starts = tuple(space.nvec.ravel().tolist()), tuple(space.start.ravel().tolist())
        yield Leaf(path=path, kind="symbols", shape=space.shape, sizes=sizes, starts=starts)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        is_image = space.dtype == np.uint8 and len(space.shape) >= 2
        yield Leaf(path=path, kind="image" if is_image else "vector", shape=space.shape)
    else:
        raise InputError(
            f"its observations hold {space}. Wrap it so that they are made of Box, Discrete, "
            "MultiDiscrete and MultiBinary spaces, in any nesting of Dict and Tuple."
        )
