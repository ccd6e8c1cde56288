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


def _norms(network: TrainedNetwork) -> list[Tensor]:
    """Each member of an ensemble has its own."""
    return [layer.weight.square().sum((-2, -1), keepdim=True).sqrt() for layer in linear_layers(network.module.torso)]


class WeightProjection(Anchored):
    repeatable = True

    def __init__(self, config: WeightProjectionConfig, context: Context) -> None:
        super().__init__(config, context, _norms)
        self._config, self._context = config, context

    def needs(self, moment: Moment) -> Needs:
        return Needs(every=self._config.every)

    @torch.no_grad()
    def update(self, step: Step) -> None:
        for network in self._config.chosen(self._context):
            layers, initial = linear_layers(network.module.torso), self.initial[network.name].buffers()
            for layer, wanted, norm in zip(layers, initial, _norms(network), strict=True):
                # A layer that began at 0 has no size to go back to.
                layer.weight.mul_((wanted / norm).where(wanted * norm > 0, 1))
