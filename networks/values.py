"""Functions of a state and an action: critics and λ-features."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.settings import Settings
from habitus.core.spaces import ActionSpec
from habitus.networks.distributions import action_vector
from habitus.networks.encoder import Encoder, InputSpec
from habitus.networks.precision import MixedPrecision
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
        inputs: int,
        action: ActionSpec,
        hidden: Sequence[int],
        *,
        outputs: int = 1,
        members: int = 1,
        layer_norm: bool = True,
    ) -> None:
        super().__init__()
        self._choices, self._members, self._layer_norm = action.choices, members, layer_norm
        widths = (inputs + (0 if action.choices else action.width), *hidden)
        self.layers = nn.ModuleList(EnsembleLinear(members, *sizes) for sizes in pairwise(widths))
        self.head = EnsembleLinear(members, hidden[-1], outputs * (action.choices or 1))

    def forward(self, inputs: Tensor, action: Tensor) -> Tensor:
        """[members, batch, outputs], for [batch, ...] inputs and action vectors."""
        hidden = inputs if self._choices else torch.cat([action, inputs], dim=-1)
        hidden = hidden.to(self.precision).expand(self._members, -1, -1)
        for layer in self.layers:
            hidden = layer(hidden)
            if self._layer_norm:
                hidden = functional.layer_norm(hidden, hidden.shape[-1:])
            hidden = hidden.relu()
        values: Tensor = self.head(hidden.float())
        if self._choices:
            return (values.unflatten(-1, (self._choices, -1)) * action[..., None]).sum(-2)
        return values


class ValueEstimator(Portable):
    """Predicts a discounted return. Evaluation logs the prediction beside the real one."""

    discount: float

    def forward(self, observation: Mapping[str, Tensor], task: Tensor, action: Tensor) -> Tensor:
        raise NotImplementedError


class FeatureValuesSpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    hidden: tuple[int, ...]
    tasks: int
    discount: float
    decay: float


class FeatureValues(ValueEstimator):
    """λ-features of the control policy, and for each task the weights that turn them into a value."""

    spec_type = FeatureValuesSpec
    spec: FeatureValuesSpec
    reward_weights: Tensor

    def __init__(self, spec: FeatureValuesSpec, encoder: Encoder | None = None) -> None:
        super().__init__(spec)
        self.discount = spec.discount
        self.encoder = encoder or Encoder(spec.inputs)
        # One-hot symbols add up to 1 already; other observations get a constant feature as an intercept.
        self.width = spec.inputs.observation.width + (not spec.inputs.observation.symbols)
        self.network = ActionValues(spec.inputs.width, spec.action, spec.hidden, outputs=self.width)
        with torch.no_grad():
            self.network.head.weight.zero_()
            self.network.head.bias.zero_()
        self.register_buffer("reward_weights", torch.zeros(spec.tasks, self.width))

    def base_features(self, inputs: Tensor) -> Tensor:
        """φ, in [0, 1]: the sigmoid of each normalised number, and the other inputs but the task ID."""
        observation = self.spec.inputs.observation
        numbers, rest = inputs[..., : observation.vector_width], inputs[..., observation.vector_width :]
        constant = inputs.new_ones(*inputs.shape[:-1], self.width - observation.width)
        rest = rest[..., : observation.width - observation.vector_width]
        return torch.cat([numbers.sigmoid(), rest, constant], dim=-1)

    def lambda_features(self, inputs: Tensor, action: Tensor, network: ActionValues | None = None) -> Tensor:
        """[batch, features], from this module's network or from a copy of it."""
        # The features reach 1 / (1 - λγ); its root keeps the outputs within an MLP's reach, yet precise.
        scale = (1 - self.spec.decay * self.spec.discount) ** -0.5
        features: Tensor = scale * (network or self.network)(inputs, action)[0]
        return features

    def forward(self, observation: Mapping[str, Tensor], task: Tensor, action: Tensor) -> Tensor:
        inputs = self.encoder(observation, task)
        features = self.lambda_features(inputs, action_vector(self.spec.action, action))
        return (features * self.reward_weights[task]).sum(-1)
