"""What actors run, and the policy network that controls and defaults share."""

import contextlib
import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from habitus.core.actions import ActionSpec
from habitus.core.settings import Count, NonNegative, Settings
from habitus.networks.convolutions import convolutions_for
from habitus.networks.cores import Lstm
from habitus.networks.distributions import Distribution
from habitus.networks.dropout import InputGates, VariationalLinear, sampling
from habitus.networks.heads import Deviation, distribution_over, head_type
from habitus.networks.layers import Linear, linear_layers
from habitus.networks.network import Network
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.snapshots import Portable
from habitus.networks.torsos import AnyNetwork, TorsoInputs
from habitus.networks.wrappers import Wrapper

DISTRIBUTION = "distribution"
"""The extra that holds the parameters of the distribution that an action was drawn from."""
LSTM_STATE = "memory"
"""The extra that holds the state of a policy's LSTM before a step."""
VALUE = "value"
"""The extra that holds a policy's estimate of the return."""
ESTIMATE = "estimate"
"""In the batch that an on-policy control gives other parts' terms, the column with the values that it now predicts."""
NEXT_ACTION = "drawn_action"
"""In the batch whose rewards SAC asks for, the column with the action that it has drawn at each next observation."""


class Decision(NamedTuple):
    action: Tensor
    extras: dict[str, Tensor]
    """Stored with the step, in each table that has a column of that name."""
    state: Tensor


class ActingPolicy(Portable):
    """All that an actor knows of an algorithm. Every tensor has a leading batch axis."""

    def initial_state(self) -> Tensor:
        """The recurrent state with which one episode starts."""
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


class Aimable(ActingPolicy):
    """Can seek another reward than its tasks', with no more training."""

    def aim(self, observation: Mapping[str, Tensor], task: Tensor, rewards: Tensor) -> None:
        """From now on it seeks the reward that these observations are labelled with, in every task."""
        raise NotImplementedError


class Ponder(Settings):
    passes: Annotated[Count, Field(le=32)] = 1
    """The most times that the LSTM is shown an observation before the policy acts on it."""
    entropy: NonNegative = 0.5
    """The entropy, in nats, under which it is sure enough to act sooner."""


class PolicySpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    network: AnyNetwork
    lstm_size: int = 0
    """That of the core which follows the torso, if there is one."""
    ponder: Ponder = Ponder()
    std: Deviation = "state"
    log_std: tuple[float, float] = (-5.0, 2.0)
    """The limits of a deviation that depends on the state."""
    value_head: bool = False
    wrappers: tuple[Wrapper, ...] = ()

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return type(self)(**dict(self) | changes)

    def wrapped(self, wrapper: Wrapper) -> Self:
        """A copy that has this wrapper, in place of any of its kind."""
        return self.replace(wrappers=(*(other for other in self.wrappers if other.kind != wrapper.kind), wrapper))

    def build(self, preprocessor: Preprocessor | None = None) -> "Policy":
        return Policy(self, preprocessor)


class Policy(ActingPolicy, Network):
    """Any convolutions, a torso, any LSTM, an action head and any value head."""

    role: ClassVar[Literal["actor", "critic"]] = "actor"
    spec_type: ClassVar[type[Settings]] = PolicySpec
    spec: PolicySpec
    gates: InputGates | None
    noise_width = 0
    """How many standard normal numbers sample its variational weights for one step, or if it holds them, a sequence."""
    holds_weights = False
    explores_weights = False

    def __init__(self, spec: PolicySpec, preprocessor: Preprocessor | None = None) -> None:
        super().__init__(spec)
        self.preprocessor = preprocessor or Preprocessor(spec.inputs)
        self.register_module("gates", None)  # An optimiser's stored moments go by the order of the parameters.
        self.convolutions = convolutions_for(spec.inputs)
        self.torso = spec.network.torso(TorsoInputs(spec.inputs.torso_shapes()))
        self.core = Lstm(self.torso.width, spec.lstm_size) if spec.lstm_size else None
        features = spec.lstm_size or self.torso.width
        self.head = head_type(spec.action)(features, spec.action, spec.std, spec.log_std)
        spec.network.initialise(self.head, gain=0.01)
        if spec.value_head:
            self.value = nn.Linear(features, 1)
            spec.network.initialise(self.value, gain=1.0)
        for wrapper in spec.wrappers:
            wrapper.wrap(self)

    def initial_state(self) -> Tensor:
        return torch.zeros(2 * self.spec.lstm_size)

    def set_std(self, std: float) -> None:
        """Sets the deviation with which it explores, before the tanh. Its spec's `std` must be `fixed`."""
        if self.spec.std != "fixed" or not self.spec.action.numbers:
            raise ValueError("only a policy with continuous actions, whose spec's std is fixed, has one to set")
        cast(Tensor, self.head.log_std).fill_(math.log(std))

    def openness(self) -> Tensor:
        """The share of each input that it sees."""
        return self.gates.openness() if self.gates else torch.ones(self.spec.inputs.width)

    def weight_noise(self, rows: int, length: int = 1, name: str = "weights") -> dict[str, tuple[int, int]]:
        """For `Needs`: the noise that samples any variational weights, for `rows` samples of `length` steps."""
        return {name: (rows, (1 if self.holds_weights else length) * self.noise_width)} if self.noise_width else {}

    def acting_parameters(self) -> dict[str, Tensor]:
        """By name, all that are trained, but for those of the value head."""
        return {
            n: weight for n, weight in self.named_parameters() if weight.requires_grad and not n.startswith(f"{VALUE}.")
        }

    def features(
        self, inputs: Tensor, noise: Tensor | None = None, first: Tensor | None = None, stored: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """What the heads read, and the LSTM's state after each step.

        With an LSTM, `inputs` is [batch, time, width], and `first` and `stored` are as `Lstm` takes them.
        `noise` has `noise_width` numbers for each step, or sequence, and samples the variational weights.
        """
        samples = inputs.shape[:1] if self.holds_weights else inputs.shape[:-1]
        hidden, noise = self._torso_inputs(inputs), None if noise is None else noise.reshape(*samples, -1)
        with contextlib.nullcontext() if noise is None else sampling(self.torso, noise) as core_noise:
            hidden = self.torso(hidden).float()
        if self.core is None:
            return hidden, None
        passes, unsure = self.spec.ponder.passes, partial(self._unsure, inputs)
        states = self.core(hidden, core_noise, first, stored, passes, unsure)
        return states[..., : self.spec.lstm_size], states

    def decide(self, features: Tensor, inputs: Tensor) -> Distribution:
        """From the `features` of those `inputs`."""
        return self.head.distribution(features).masked(self.preprocessor.available(inputs))

    def outputs(self, features: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        """Those of its heads, as extras."""
        value = {VALUE: self.value(features).squeeze(-1)} if self.spec.value_head else {}
        return {DISTRIBUTION: self.decide(features, inputs).parameters, **value}

    def distribution(self, inputs: Tensor, noise: Tensor | None = None, first: Tensor | None = None) -> Distribution:
        """An LSTM starts from a blank state."""
        return self.decide(self.features(inputs, noise, first)[0], inputs)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        inputs, noise = self.preprocessor(observation, task), None
        if generator is not None and self.explores_weights:
            noise = torch.randn(len(inputs), self.noise_width, generator=generator)
        if self.core is None:
            extras = self.outputs(self.features(inputs, noise)[0], inputs)
        else:
            features, states = self.features(inputs[:, None], noise, stored=state[:, None])
            assert states is not None
            extras, state = self.outputs(features[:, 0], inputs) | {LSTM_STATE: state}, states[:, 0]
        return Decision(distribution_over(self.spec.action, extras[DISTRIBUTION]).act(generator), extras, state)

    def untrained(self) -> Self:
        return type(self)(self.spec, self.preprocessor)

    def activations(self, inputs: Tensor, action: Tensor) -> list[Tensor]:
        return self.torso.activations(self._torso_inputs(inputs))

    def readers(self) -> list[Linear]:
        return [self.core.driving] if self.core else [self.head, *([self.value] if self.spec.value_head else [])]

    @torch.no_grad()
    def imitate(self, other: "Policy") -> None:
        """Acts as `other` does. That has the same layered torso, no value and no convolutions; this has no gates."""
        ours, theirs = linear_layers(self), linear_layers(other)
        for layer, source in zip(ours, theirs, strict=False):
            layer.weight.copy_(
                source.weight * source.kept() if isinstance(source, VariationalLinear) else source.weight
            )
            layer.bias.copy_(source.bias)
        ours[0].weight.mul_(other.openness().to(ours[0].weight.device))

    def _unsure(self, inputs: Tensor, features: Tensor, time: int) -> Tensor:
        return self.decide(features, inputs[:, time]).entropy() >= self.spec.ponder.entropy

    def _torso_inputs(self, inputs: Tensor) -> Tensor:
        gated = inputs * self.gates.openness() if self.gates else inputs
        rows: Tensor = self.convolutions(gated.to(self.precision))
        return rows
