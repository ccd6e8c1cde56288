"""Observations that are made of named parts, so that each part has a gate by its name."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.typing import ArrayLike

Observation = dict[str, Any]
Outcome = tuple[Observation, float, bool, bool, dict[str, Any]]


def space(limit: float = 1.0, **widths: int) -> Dict:
    return Dict({name: Box(-limit, limit, (width,)) for name, width in widths.items()})


def show(**parts: ArrayLike) -> Observation:
    return {name: np.array(part, np.float32, ndmin=1) for name, part in parts.items()}


def one_hot(index: int | None, size: int) -> list[bool]:
    return [at == index for at in range(size)]
