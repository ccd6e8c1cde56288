"""Functions of a state and an action: critics, and what evaluation compares with returns."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.spaces import ActionSpec
from habitus.networks.convolutions import vision
from habitus.networks.precision import MixedPrecision
from habitus.networks.preprocessor import InputSpec
from habitus.networks.snapshots import Portable


class EnsembleLinear(nn.Module):
    """Independent linear layers, applied in one batched product, in the precision of the inputs."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias.to(inputs.dtype), inputs, self.weight.to(inputs.dtype))


class ActionValues(MixedPrecision):
    """An ensemble of MLPs. A continuous action is an input; a discrete one picks among the outputs."""

    def __init__(
        self,
        inputs: int | InputSpec,
        action: ActionSpec,
        hidden: Sequence[int],
        *,
        outputs: int = 1,
        members: int = 1,
        layer_norm: bool = True,
    ) -> None:
        """Given the spec of its inputs, and not their width, it has the run's convolutions, which members share."""
        super().__init__()
        self._choices, self._members, self._layer_norm = action.choices, members, layer_norm
        self.vision, width = (
            (nn.Identity(), inputs) if isinstance(inputs, int) else (vision(inputs), inputs.network_width)
        )
        widths = (width + (0 if action.choices else action.width), *hidden)
        self.layers = nn.ModuleList(EnsembleLinear(members, *sizes) for sizes in pairwise(widths))
        self.head = EnsembleLinear(members, hidden[-1], outputs * (action.choices or 1))

    def forward(self, inputs: Tensor, action: Tensor) -> Tensor:
        """[members, batch, outputs], for [batch, ...] inputs and action vectors."""
        if self._choices:
            return (self.of_each_choice(inputs) * action[..., None]).sum(-2)
        return self._run(torch.cat([action.to(self.precision), self._seen(inputs)], dim=-1))

    def of_each_choice(self, inputs: Tensor) -> Tensor:
        """[members, batch, choices, outputs]."""
        values: Tensor = self._run(self._seen(inputs)).unflatten(-1, (self._choices, -1))
        return values

    @torch.no_grad()
    def rescale(self, factor: Tensor) -> None:
        """Multiplies every value that it gives."""
        self.head.weight.mul_(factor)
        self.head.bias.mul_(factor)

    def _seen(self, inputs: Tensor) -> Tensor:
        seen: Tensor = self.vision(inputs.to(self.precision))
        return seen

    def _run(self, hidden: Tensor) -> Tensor:
        hidden = hidden.expand(self._members, -1, -1)
        for layer in self.layers:
            hidden = layer(hidden)
            if self._layer_norm:
                hidden = functional.layer_norm(hidden, hidden.shape[-1:])
            hidden = hidden.relu()
        values: Tensor = self.head(hidden.float())
        return values


class ValueEstimator(Portable):
    """Predicts a discounted return. Evaluation logs the prediction beside the real one."""

    discount: float

    def forward(self, observation: Mapping[str, Tensor], task: Tensor, action: Tensor) -> Tensor:
        raise NotImplementedError


def mlp(*widths: int) -> nn.Sequential:
    """With a ReLU after each layer but the last."""
    return nn.Sequential(*[module for sizes in pairwise(widths) for module in (nn.Linear(*sizes), nn.ReLU())][:-1])
