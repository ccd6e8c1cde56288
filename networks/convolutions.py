"""Convolutions over the images among a network's inputs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.networks.history import HistoryEncoder
from habitus.networks.preprocessor import InputSpec


class ConvolutionalEncoder(nn.Module):
    """Replaces each image with its features, in the precision of the inputs."""

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self._spec, self._start = spec, spec.numbers + sum(spec.observation.symbol_sizes)
        self.stacks = nn.ModuleList()
        for shapes in spec.feature_maps:
            layers = [
                nn.Conv2d(shape[0], channels, size, stride)
                for shape, (channels, size, stride) in zip(shapes, spec.convolutions, strict=False)
            ]
            for layer in layers:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            self.stacks.append(nn.ModuleList(layers))

    def forward(self, inputs: Tensor) -> Tensor:
        observation, start = self._spec.observation, self._start
        parts = [inputs[..., :start]]
        for leaf, shapes, layers in zip(observation.images.values(), self._spec.feature_maps, self.stacks, strict=True):
            stop = start + observation.frames * leaf.width
            hidden = inputs[..., start:stop].reshape(-1, observation.frames, *leaf.shape)
            hidden = (hidden.movedim(-1, 1) if leaf.channels_last else hidden).reshape(-1, *shapes[0])
            hidden = hidden.contiguous(memory_format=torch.channels_last)
            for layer in layers.children():
                assert isinstance(layer, nn.Conv2d) and layer.bias is not None
                weight, bias = layer.weight.to(hidden.dtype), layer.bias.to(hidden.dtype)
                hidden = functional.conv2d(hidden, weight, bias, layer.stride).relu_()
            parts.append(hidden.movedim(1, -1).reshape(*inputs.shape[:-1], -1))
            start = stop
        return torch.cat([*parts, inputs[..., start:]], dim=-1)


def convolutions_for(spec: InputSpec) -> nn.Module:
    """What makes the inputs of a torso: with them, the encoder of any history."""
    images = ConvolutionalEncoder(spec) if spec.convolutions else nn.Identity()
    return nn.Sequential(images, HistoryEncoder(spec)) if spec.history_size else images
