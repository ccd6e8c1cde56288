"""What actors run, and the feed-forward policy that controls and defaults share."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from habitus.core.settings import Settings
from habitus.core.spaces import ActionSpec
from habitus.networks.distributions import (
    Categorical,
    Distribution,
    SquashedGaussian,
    parameters_column,
)
from habitus.networks.dropout import InputGates, VariationalLinear
from habitus.networks.encoder import Encoder, InputSpec
from habitus.networks.precision import HiddenLinear, MixedPrecision
from habitus.networks.snapshots import Portable

DISTRIBUTION = "distribution"
"""The extra that holds the parameters of the distribution that an action was drawn from."""


class Decision(NamedTuple):
    action: Tensor
    extras: dict[str, Tensor]
    """Stored with the step, in each table that has a column of that name."""
    state: Tensor


class ActingPolicy(Portable):
    """All that an actor knows of an algorithm. Every tensor has a leading batch axis."""

    def initial_state(self) -> Tensor:
        """The memory with which one episode starts."""
        return torch.zeros(0)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        """Explores with the randomness of `generator`; without one, acts as well as it can."""
        raise NotImplementedError


class PolicySpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    hidden: tuple[int, ...]
    log_std: tuple[float, float] = (-5.0, 2.0)
    variational: bool = False
    """Whether the hidden layers have variational dropout."""
    gated: bool = False


class FeedForwardPolicy(ActingPolicy, MixedPrecision):
    """An MLP. Untrained, it acts almost uniformly at random."""

    spec_type = PolicySpec
    spec: PolicySpec

    def __init__(self, spec: PolicySpec, encoder: Encoder | None = None) -> None:
        super().__init__(spec)
        self.encoder = encoder or Encoder(spec.inputs)
        self.gates = InputGates(spec.inputs.width) if spec.gated else None
        layer = VariationalLinear if spec.variational else HiddenLinear
        self.layers = nn.ModuleList(layer(*sizes) for sizes in pairwise((spec.inputs.width, *spec.hidden)))
        self.head = nn.Linear(spec.hidden[-1], parameters_column(spec.action).shape[0])
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias.zero_()

    def distribution(self, inputs: Tensor, noise: Tensor | None = None) -> Distribution:
        """`noise` is [..., sum(hidden)], standard normal, and samples the variational weights."""
        hidden = self.gates(inputs) if self.gates else inputs
        if not self.spec.variational:
            hidden = hidden.to(self.precision)
        if noise is None:
            for layer in self.layers:
                hidden = layer(hidden).relu()
        else:
            for layer, part in zip(self.layers, noise.split(list(self.spec.hidden), dim=-1), strict=True):
                hidden = layer(hidden, part).relu()
        outputs = self.head(hidden.float())
        if self.spec.action.choices:
            return Categorical(outputs.log_softmax(-1))
        mean, raw = outputs.chunk(2, dim=-1)
        low, high = self.spec.log_std
        # The offset makes an output of 0 a deviation of 1.
        log_std = low + (high - low) * torch.sigmoid(raw + math.log(-low / high))
        return SquashedGaussian(torch.cat([mean, log_std], dim=-1))

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        distribution = self.distribution(self.encoder(observation, task))
        return Decision(distribution.act(generator), {DISTRIBUTION: distribution.parameters}, state)
