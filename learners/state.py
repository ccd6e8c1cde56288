"""A module's state as arrays that the codec stores, and back onto any device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def export_state(module: nn.Module) -> dict[str, Any]:
    state: dict[str, Any] = _convert(module.state_dict(), Tensor, lambda tensor: tensor.numpy(force=True))
    return state


def import_state(module: nn.Module, arrays: dict[str, Any]) -> None:
    """Loads what `export_state` gave. Where the run has gained tasks since, theirs keep their initial values."""
    state = _convert(arrays, np.ndarray, torch.tensor)
    for name, part in list(module.named_modules()):  # A part's own state may say what networks it has.
        if (key := f"{name}._extra_state") in state:
            part.set_extra_state(state[key])
    for name, current in module.state_dict().items():
        if isinstance(current, Tensor):
            state[name] = widen(state[name], current)
    module.load_state_dict(state)


def widen(stored: Tensor, initial: Tensor) -> Tensor:
    """`initial`, with `stored` in its leading corner."""
    if stored.shape == initial.shape:
        return stored
    widened = initial.detach().clone()
    widened[tuple(slice(size) for size in stored.shape)] = stored
    return widened


def _convert(value: Any, leaf: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, leaf):
        return convert(value)
    if isinstance(value, dict):
        return {key: _convert(item, leaf, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_convert(item, leaf, convert) for item in value)
    return value
