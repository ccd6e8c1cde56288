"""Base features of a state, their λ-features, and the reward weights that give those a value."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from habitus.core.actions import ActionSpec
from habitus.core.settings import Count, Positive, Settings, Share, Widths
from habitus.core.spaces import ObservationSpec
from habitus.networks.convolutions import ConvolutionalEncoder
from habitus.networks.critics import Critic, ValueEstimator
from habitus.networks.heads import action_vector
from habitus.networks.layers import mlp
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.torsos import Mlp

MOST_FEATURES = 1024


class FeatureSpec(Settings):
    kind: Literal["raw", "rbf", "laplacian", "learned"] = "raw"
    """The base features φ. raw: the inputs. rbf: Gaussians over the continuous observations. laplacian: the slowest
    functions of the state. learned: those that predict the next observation and the reward."""
    count: Annotated[Count, Field(ge=2, le=MOST_FEATURES)] = 64
    """The number of base features, unless they are raw."""
    radius: Positive = 0.8
    """The standard deviation of each Gaussian, as a share of the distance between neighbours."""
    hidden: Widths = (64, 64)
    """The widths of the hidden layers of laplacian and learned features."""
    convolutional: bool = False
    """Whether those, and the λ-features, read images through convolutions like the control's."""
    train_for: Annotated[Share, Field(gt=0)] = 0.5
    """The share of the first phase for which those are trained. Then they are fixed, to keep their meaning."""
    threshold: Share | None = None
    """If given, a feature is 1 where it reaches this, and otherwise 0."""


class BaseFeatures(nn.Module):
    """φ, in [0, 1]. The last is a constant, unless one-hot symbols add up to one already."""

    centres: Tensor
    scale: Tensor

    def __init__(self, spec: FeatureSpec, preprocessor: Preprocessor) -> None:
        super().__init__()
        self.spec, self.preprocessor, observation = spec, preprocessor, preprocessor.spec.observation
        self._constant = not (spec.kind == "raw" and observation.symbols)
        self.width = (observation.width if spec.kind == "raw" else spec.count) + self._constant
        self.network = _base_network(spec, preprocessor.spec) if spec.kind in ("laplacian", "learned") else None
        if spec.kind == "rbf":
            self.register_buffer("centres", torch.zeros(spec.count, observation.vector_width))
            self.register_buffer("scale", torch.ones(observation.vector_width))

    def forward(self, inputs: Tensor) -> Tensor:
        seen = self.seen(inputs)
        if self.network:
            features = self.network(seen).sigmoid()
        elif self.spec.kind == "rbf":
            offsets = (self._numbers(inputs)[..., None, :] - self.centres) * self.scale
            features = (-0.5 * offsets.square().sum(-1)).exp()
        else:
            features = self._bounded(seen)
        if self.spec.threshold is not None:
            features = (features >= self.spec.threshold).float()
        return torch.cat([features, features.new_ones(*features.shape[:-1], int(self._constant))], dim=-1)

    def seen(self, inputs: Tensor) -> Tensor:
        """The inputs without the task ID."""
        return inputs[..., : self.preprocessor.spec.observation.width]

    @torch.no_grad()
    def spread_over(self, inputs: Tensor) -> None:
        """Centres the Gaussians on some of these rows, each as far as can be from those before."""
        numbers = self._numbers(inputs)
        deviation = numbers.std(0).clamp(min=1e-6)
        points = (numbers - numbers.mean(0)) / deviation
        gaps, chosen = points.norm(dim=-1), []
        for index in range(self.spec.count):
            chosen.append(gaps.argmax()[None])
            distances = (points - points.index_select(0, chosen[-1])).norm(dim=-1)
            gaps = gaps.minimum(distances) if index else distances
        self.centres.copy_(numbers[torch.cat(chosen)])
        self.scale.copy_(1 / (self.spec.radius * gaps.max().clamp(min=0.01) * deviation))

    def _bounded(self, seen: Tensor) -> Tensor:
        """Standardised inputs go through a sigmoid. The others lie in [0, 1] already."""
        spec = self.preprocessor.spec
        numbers, symbols, pixels = seen.tensor_split([spec.numbers, seen.shape[-1] - spec.observation.pixels], dim=-1)
        return torch.cat([numbers.sigmoid(), symbols, pixels.sigmoid() if spec.standardises_pixels else pixels], dim=-1)

    def _numbers(self, inputs: Tensor) -> Tensor:
        """As they were observed, since the normaliser still moves in the first phase."""
        normaliser = self.preprocessor.normaliser
        return inputs[..., : len(normaliser.mean)] / normaliser.scale + normaliser.mean


def disjoint(spec: FeatureSpec, observation: ObservationSpec) -> bool:
    """Whether the base features are sure to be indicators, of which each state has one."""
    return spec.kind == "raw" and observation.symbol_sizes == [observation.width]


def _base_network(spec: FeatureSpec, inputs: InputSpec) -> nn.Sequential:
    observation = inputs.observation
    if not (spec.convolutional and inputs.convolutions):
        return mlp(observation.width, *spec.hidden, spec.count)
    width = observation.width - observation.pixels + sum(math.prod(maps[-1]) for maps in inputs.feature_maps)
    return nn.Sequential(ConvolutionalEncoder(inputs), mlp(width, *spec.hidden, spec.count))


class FeatureValuesSpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    """Empty if the λ-features are of the state alone."""
    hidden: tuple[int, ...]
    discount: float
    decay: float
    tasks: int = 1
    features: FeatureSpec = FeatureSpec()
    on_arrival: bool = True
    """Whether a reward belongs to the state that a step reaches, and not to the one that it leaves."""


class FeatureValues(ValueEstimator):
    """λ-features of a policy, and for each task the weights that turn them into a value."""

    spec_type = FeatureValuesSpec
    spec: FeatureValuesSpec
    reward_weights: Tensor

    def __init__(self, spec: FeatureValuesSpec, base: BaseFeatures | None = None) -> None:
        super().__init__(spec)
        self.discount = spec.discount
        self.base = base or BaseFeatures(spec.features, Preprocessor(spec.inputs))
        network = Mlp(hidden=spec.hidden, normalisation="layer")
        inputs = spec.inputs if spec.features.convolutional and spec.inputs.convolutions else spec.inputs.width
        self.network = Critic(inputs, spec.action, network, outputs=self.base.width)
        with torch.no_grad():
            self.network.head.weight.zero_()
            self.network.head.bias.zero_()
        self.register_buffer("reward_weights", torch.zeros(spec.tasks, self.base.width))

    def lambda_features(self, inputs: Tensor, action: Tensor | None, network: Critic | None = None) -> Tensor:
        """[batch, features], from this module's network or from a copy of it."""
        # The features reach 1 / (1 - λγ); its root keeps the outputs within an MLP's reach, yet precise.
        scale = (1 - self.spec.decay * self.spec.discount) ** -0.5
        features: Tensor = scale * (network or self.network)(inputs, action)[0]
        return features

    def forward(self, observation: Mapping[str, Tensor], task: Tensor, action: Tensor) -> Tensor:
        inputs = self.base.preprocessor(observation, task)
        features = self.lambda_features(inputs, action_vector(self.spec.action, action))
        if self.spec.on_arrival and self.discount:
            features = (features - self.base(inputs)) / self.discount
        return (features * self.reward_weights[task]).sum(-1)


def reward_moments(features: Tensor, rewards: Tensor) -> Tensor:
    """The second moments of [features, reward] over rows. Those of several batches add up."""
    rows = torch.cat([features, rewards[:, None]], dim=-1).double()
    return rows.T @ rows


def fit_rewards(moments: Tensor, ridge: float = 1e-6) -> Tensor:
    """Least-squares weights w for reward = w · features. `ridge` is a share of the mean square of a feature."""
    gram, cross = moments[:-1, :-1], moments[:-1, -1]
    shrinkage = (ridge * gram.diagonal().mean() + 1e-12) * torch.eye(len(gram), device=gram.device)
    weights: Tensor = torch.linalg.solve_ex(gram + shrinkage, cross).result
    return weights
