"""A module's state as arrays that the codec stores, and back onto any device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from habitus.core.errors import InputError
from habitus.networks.upgrades import with_current_names

Resizable = Callable[[str, int], bool]
"""Takes the name of a tensor, and one of its axes."""


def export_state(module: nn.Module) -> dict[str, Any]:
    state: dict[str, Any] = _convert(module.state_dict(), Tensor, lambda tensor: tensor.numpy(force=True))
    return state


def import_state(module: nn.Module, arrays: dict[str, Any], resizable: Resizable = lambda name, axis: False) -> None:
    """Loads what `export_state` gave. Along an axis that is `resizable`, what is not stored keeps its initial value."""
    restore_structure(module, arrays)
    state = with_current_names(module, _convert(arrays, np.ndarray, torch.tensor))
    current = module.state_dict()
    if unmatched := state.keys() ^ current.keys():
        raise InputError(f"the checkpoint and the run's kinds do not agree on whether there is a {min(unmatched)}.")
    for name, initial in current.items():
        if isinstance(initial, Tensor) and (stored := state[name]).shape != initial.shape:
            differing = [axis for axis, (a, b) in enumerate(zip(stored.shape, initial.shape, strict=False)) if a != b]
            if stored.dim() != initial.dim() or not all(resizable(name, axis) for axis in differing):
                raise InputError(
                    f"the checkpoint's {name} has the shape {tuple(stored.shape)}, and the run needs "
                    f"{tuple(initial.shape)}. Restore the code and the tasks that it was trained with."
                )
            state[name] = resized(stored, initial)
    module.load_state_dict(state)


def restore_structure(module: nn.Module, arrays: dict[str, Any]) -> None:
    """Gives each part its extra state, which may say what networks it has."""
    for name, part in list(module.named_modules()):
        if (key := f"{name}._extra_state".removeprefix(".")) in arrays:
            part.set_extra_state(_convert(arrays[key], np.ndarray, torch.tensor))


def resized(stored: Tensor, initial: Tensor) -> Tensor:
    """`initial`, with as much of `stored` as fits in its leading corner."""
    corner = tuple(slice(min(sizes)) for sizes in zip(stored.shape, initial.shape, strict=True))
    result = initial.detach().clone()
    result[corner] = stored[corner]
    return result


def _convert(value: Any, leaf: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, leaf):
        return convert(value)
    if isinstance(value, dict):
        return {key: _convert(item, leaf, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_convert(item, leaf, convert) for item in value)
    return value
