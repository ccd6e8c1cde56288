"""The projection of normalise-and-project (Lyle et al., 2024)."""

import torch
from torch import Tensor

from habitus.extend import Context, Count, Moment, Needs, Step, TrainedNetwork
from habitus.learners.plasticity.selection import Anchored, PlasticityKind
from habitus.networks.layers import linear_layers


class WeightProjectionConfig(PlasticityKind):
    """Weight projection: rescales each weight matrix of a torso to its initial norm."""

    every: Count = 1
    """The number of updates from one projection to the next."""

    def build(self, context: Context) -> "WeightProjection":
        return WeightProjection(self, context)


def _weights(network: TrainedNetwork) -> list[tuple[Tensor, list[int]]]:
    """Each with the axes of its norm. Each member of an ensemble has its own."""
    linear, trained = {layer.weight for layer in linear_layers(network.module.torso)}, set(network.parameters)
    return [
        (weight, [-2, -1] if weight in linear else [*range(weight.dim())])
        for name, weight in network.module.torso.named_parameters()
        if weight in trained and weight.dim() > 1 and not name.endswith("bias")
    ]


def _norms(network: TrainedNetwork) -> list[Tensor]:
    return [weight.square().sum(axes, keepdim=True).sqrt() for weight, axes in _weights(network)]


class WeightProjection(Anchored):
    repeatable = True

    def __init__(self, config: WeightProjectionConfig, context: Context) -> None:
        super().__init__(config, context, _norms)
        self._config, self._context = config, context
        config.warn_if_never(context, config.every)

    def needs(self, moment: Moment) -> Needs:
        return Needs(every=self._config.every)

    @torch.no_grad()
    def update(self, step: Step) -> None:
        for network in self._config.chosen(self._context):
            initial = self.initial[network.name].buffers()
            for (weight, _), wanted, norm in zip(_weights(network), initial, _norms(network), strict=True):
                # A layer that began at 0 has no size to go back to.
                weight.mul_((wanted / norm).where(wanted * norm > 0, 1))
