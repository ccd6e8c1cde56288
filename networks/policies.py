"""What actors run, and the policy network that controls and defaults share."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from habitus.core.settings import Settings
from habitus.core.spaces import ActionSpec
from habitus.networks.convolutions import vision
from habitus.networks.cores import Lstm
from habitus.networks.distributions import (
    Categorical,
    Distribution,
    SquashedGaussian,
    distribution_over,
    parameters_column,
)
from habitus.networks.dropout import InputGates, VariationalLinear
from habitus.networks.precision import HiddenLinear, MixedPrecision
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.snapshots import Portable

DISTRIBUTION = "distribution"
"""The extra that holds the parameters of the distribution that an action was drawn from."""
MEMORY = "memory"
"""The extra that holds the state of a policy's memory before a step."""
VALUE = "value"
"""The extra that holds a policy's estimate of the return."""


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
    memory: int = 0
    """The size of the LSTM that follows the hidden layers, if there is one."""
    log_std: tuple[float, float] = (-5.0, 2.0)
    fixed_std: bool = False
    """Whether the deviation is not the network's, but one number that its owner sets."""
    variational: bool = False
    """Whether all layers but the head have variational dropout."""
    explores_weights: bool = False
    """Whether it samples those weights when it explores."""
    gated: bool = False
    withheld: tuple[int, ...] = ()
    """Inputs that it sees as 0."""
    valued: bool = False
    """Whether it has a second head, for the value of a state."""
    progressive: bool = False
    """Whether it is a `Column`."""
    columns: int = 0
    """How many earlier columns it can then read."""

    @property
    def feature_width(self) -> int:
        return self.memory or (self.inputs.network_width, *self.hidden)[-1]

    @property
    def noise_width(self) -> int:
        """How many standard normal numbers sample the weights for one step."""
        return (sum(self.hidden) + 8 * self.memory) * self.variational


class Policy(ActingPolicy, MixedPrecision):
    """Any convolutions, an MLP, any LSTM, and a head. Untrained, it acts almost uniformly at random."""

    spec_type = PolicySpec
    spec: PolicySpec
    visible: Tensor
    log_std: Tensor

    def __init__(self, spec: PolicySpec, encoder: Preprocessor | None = None) -> None:
        super().__init__(spec)
        self.encoder = encoder or Preprocessor(spec.inputs)
        self.gates = InputGates(spec.inputs.width) if spec.gated else None
        self.register_buffer("visible", torch.ones(spec.inputs.width), persistent=False)
        self.visible[list(spec.withheld)] = 0
        if spec.fixed_std:
            self.register_buffer("log_std", torch.zeros(()))
        self.vision = vision(spec.inputs)
        widths = (spec.inputs.network_width, *spec.hidden)
        layer = VariationalLinear if spec.variational else HiddenLinear
        self.layers = nn.ModuleList(layer(*sizes) for sizes in pairwise(widths))
        self.memory = Lstm(widths[-1], spec.memory, spec.variational) if spec.memory else None
        self.head = nn.Linear(spec.feature_width, parameters_column(spec.action).shape[0])
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias.zero_()
        if spec.valued:
            self.value = nn.Linear(spec.feature_width, 1)

    def initial_state(self) -> Tensor:
        return torch.zeros(2 * self.spec.memory)

    def openness(self) -> Tensor:
        """The share of each input that it sees."""
        return self.gates.openness() * self.visible if self.gates else self.visible

    def features(
        self, inputs: Tensor, noise: Tensor | None = None, first: Tensor | None = None, stored: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """What the head reads, and the memory's state after each step.

        With a memory, `inputs` is [batch, time, width], and `first` and `stored` are as `Lstm` takes them.
        `noise` has the spec's `noise_width` for each step, and samples the variational weights.
        """
        spec = self.spec
        hidden = inputs * self.openness() if spec.gated or spec.withheld else inputs
        if not spec.variational:
            hidden = hidden.to(self.precision)
        hidden = self.vision(hidden)
        if noise is None:
            for layer in self.layers:
                hidden = layer(hidden).relu()
        else:
            *parts, noise = noise.reshape(*inputs.shape[:-1], -1).split([*spec.hidden, 8 * spec.memory], dim=-1)
            for layer, part in zip(self.layers, parts, strict=True):
                hidden = layer(hidden, part).relu()
        if self.memory is None:
            return hidden.float(), None
        states = self.memory(hidden.float(), noise, first, stored)
        return states[..., : spec.memory], states

    def decide(self, features: Tensor, inputs: Tensor) -> Distribution:
        """From the `features` of those `inputs`."""
        outputs, available = self.head(features), self.encoder.available(inputs)
        if self.spec.action.choices:
            return Categorical(outputs.log_softmax(-1)).masked(available)
        mean, raw = outputs.chunk(2, dim=-1)
        low, high = self.spec.log_std
        if self.spec.fixed_std:
            log_std = self.log_std.expand_as(mean)
        else:  # The offset makes an output of 0 a deviation of 1.
            log_std = low + (high - low) * torch.sigmoid(raw + math.log(-low / high))
        return SquashedGaussian(torch.cat([mean, log_std], dim=-1)).masked(available)

    def outputs(self, features: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        """Those of its heads, as extras."""
        value = {VALUE: self.value(features).squeeze(-1)} if self.spec.valued else {}
        return {DISTRIBUTION: self.decide(features, inputs).parameters, **value}

    def distribution(self, inputs: Tensor, noise: Tensor | None = None, first: Tensor | None = None) -> Distribution:
        """A memory starts blank."""
        return self.decide(self.features(inputs, noise, first)[0], inputs)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        inputs, noise = self.encoder(observation, task), None
        if generator is not None and self.spec.explores_weights:
            noise = torch.randn(len(inputs), self.spec.noise_width, generator=generator)
        if self.memory is None:
            extras = self.outputs(self.features(inputs, noise)[0], inputs)
        else:
            features, states = self.features(inputs[:, None], noise, stored=state[:, None])
            assert states is not None
            extras, state = self.outputs(features[:, 0], inputs) | {MEMORY: state}, states[:, 0]
        return Decision(distribution_over(self.spec.action, extras[DISTRIBUTION]).act(generator), extras, state)

    @torch.no_grad()
    def imitate(self, other: "Policy") -> None:
        """Acts as `other` does. That has the same widths, no value and no convolutions; this one has no gates."""
        ours, theirs = ([m for m in policy.modules() if isinstance(m, nn.Linear)] for policy in (self, other))
        for own, source in zip(ours, theirs, strict=False):
            own.weight.copy_(source.weight * source.kept() if isinstance(source, VariationalLinear) else source.weight)
            own.bias.copy_(source.bias)
        ours[0].weight *= other.openness().to(ours[0].weight.device)
