"""Linear layers, alone and in ensembles. They work in the precision of their inputs, and keep float32 weights."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class HiddenLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight.to(inputs.dtype), self.bias.to(inputs.dtype))


class EnsembleLinear(nn.Module):
    """Independent linear layers, applied to [members, batch, inputs] in one batched product."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias.to(inputs.dtype), inputs, self.weight.to(inputs.dtype))


Linear = nn.Linear | EnsembleLinear


def linear(inputs: int, outputs: int, members: int | None) -> Linear:
    return HiddenLinear(inputs, outputs) if members is None else EnsembleLinear(members, inputs, outputs)


def linear_layers(module: nn.Module) -> list[Linear]:
    """In the last two axes of its weight, each has one matrix."""
    return [layer for layer in module.modules() if isinstance(layer, Linear)]


def matrix(layer: Linear, weight: Tensor | None = None) -> Tensor:
    """Its weight, or a tensor of that shape, seen as [(members,) outputs, inputs]. To do so again undoes it."""
    weight = layer.weight if weight is None else weight
    return weight.mT if isinstance(layer, EnsembleLinear) else weight


@torch.no_grad()
def make_orthogonal(layer: Linear, gain: float) -> None:
    """Orthogonal initialisation (Saxe et al., 2014), with biases of 0."""
    for matrix in layer.weight.view(-1, *layer.weight.shape[-2:]):
        nn.init.orthogonal_(matrix, gain)
    layer.bias.zero_()


def mlp(*widths: int) -> nn.Sequential:
    """With a ReLU after each layer but the last."""
    return nn.Sequential(*[module for sizes in pairwise(widths) for module in (nn.Linear(*sizes), nn.ReLU())][:-1])


def as_buffers(tensors: Iterable[Tensor]) -> nn.Module:
    """A module whose buffers are copies of these tensors, so that checkpoints hold them."""
    holder = nn.Module()
    for index, tensor in enumerate(tensors):
        holder.register_buffer(str(index), tensor.detach().clone())
    return holder
