"""Mixed precision: hidden layers may multiply in bfloat16, while weights, heads and losses stay in float32.

Autocast would round the heads too, and bfloat16 cannot tell a value of 100 from one of 100.2.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class MixedPrecision(nn.Module):
    """A network whose hidden layers work in `precision`."""

    precision = torch.float32


class HiddenLinear(nn.Linear):
    """Works in the precision of its inputs."""

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight.to(inputs.dtype), self.bias.to(inputs.dtype))


def set_precision(root: nn.Module, precision: torch.dtype) -> None:
    for module in root.modules():
        if isinstance(module, MixedPrecision):
            module.precision = precision
