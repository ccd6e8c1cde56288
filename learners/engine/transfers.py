"""Copies to and from a GPU that go through pinned memory, so that the host need not wait for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


def upload(arrays: Mapping[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    """On the CPU, the tensors share the arrays' memory."""
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    if device.type == "cpu":
        return tensors
    return {name: tensor.pin_memory().to(device, non_blocking=True) for name, tensor in tensors.items()}


class Download:
    """The values that nested tensors on a GPU have once the work that is queued so far is done."""

    def __init__(self, tensors: Any, device: torch.device) -> None:
        self._copies = tree_map_only(Tensor, lambda t: t.detach().to("cpu", non_blocking=True, copy=True), tensors)
        self._arrived = torch.cuda.current_stream(device).record_event()

    def result(self) -> Any:
        self._arrived.synchronize()
        return self._copies
