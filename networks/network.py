"""What policies and critics have in common, so that diagnostics and plasticity methods can work on either."""

import copy
from functools import cached_property
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor, nn

from habitus.networks.layers import Linear
from habitus.networks.torsos import Torso


class Network(nn.Module):
    """Its hidden layers may multiply in bfloat16, while its weights and heads stay in float32.

    Autocast would round the heads too, and bfloat16 cannot tell a value of 100 from one of 100.2.
    """

    role: ClassVar[Literal["actor", "critic"]]
    torso: Torso
    precision = torch.float32
    mixes_precision = True
    targets: tuple["Network", ...] = ()
    """A tuple, so that their weights do not count among this one's."""

    @cached_property
    def parameter_list(self) -> list[Tensor]:
        """To walk the modules at each update would take longer than a small network's Polyak update."""
        return list(self.parameters())

    def new_target(self) -> Self:
        """A target network: a copy that takes no gradient, and that is reset whenever this one is."""
        targets, self.targets = self.targets, ()
        target = copy.deepcopy(self).requires_grad_(False)
        self.targets = (*targets, target)
        return target

    def untrained(self) -> Self:
        """A network of the same shape, with newly drawn weights."""
        raise NotImplementedError

    def activations(self, inputs: Tensor, action: Tensor) -> list[Tensor]:
        """Those of the torso's hidden layers, for rows of inputs and stored actions. Each is [(members,) rows, n]."""
        raise NotImplementedError

    def readers(self) -> list[Linear]:
        """The layers that read the torso's features."""
        raise NotImplementedError


def set_precision(root: nn.Module, precision: torch.dtype) -> None:
    for module in root.modules():
        if isinstance(module, Network) and module.mixes_precision:
            module.precision = precision
