"""Sparse variational dropout (Molchanov et al., 2017) and input gates (Moskovitz et al., 2023)."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.networks.layers import HiddenLinear

_PRUNED_LOG_ALPHA = 3.0
_GATE_SHARPNESS = 150.0


def dropout_kl(log_alpha: Tensor) -> Tensor:
    """KL from N(m, α m²) to the log-uniform prior, for each weight: equation 14 of Molchanov et al."""
    k1, k2, k3 = 0.63576, 1.8732, 1.48695
    return k1 * torch.sigmoid(-k2 - k3 * log_alpha) + 0.5 * functional.softplus(-log_alpha)


class VariationalLinear(nn.Linear):
    """A linear layer whose weights are Gaussians, each with a mean and a deviation of its own."""

    noise: Tensor | None = None
    """What `forward` takes if it is given none. Only `sampling` sets it."""

    def __init__(self, means: nn.Linear, held: bool = False) -> None:
        """It takes over the weights of a plain layer. If `held`, one sample of them serves a whole sequence."""
        super().__init__(means.in_features, means.out_features, device="meta")
        self.weight, self.bias = means.weight, means.bias
        self.log_std = nn.Parameter(torch.full_like(means.weight, -5.0))
        self.held, self.noise_width = held, self.weight.numel() if held else self.out_features

    def log_alpha(self) -> Tensor:
        return (2 * self.log_std - (self.weight.square() + 1e-16).log()).clamp(-10, 10)

    def kept(self) -> Tensor:
        """Which weights are more than noise."""
        return self.weight.abs() > (self.log_std - _PRUNED_LOG_ALPHA / 2).exp()

    def forward(self, inputs: Tensor, *noise: Tensor) -> Tensor:
        """With standard normal `noise` for each output, the result of fresh weights for each row.

        This is the local reparameterisation of Kingma et al. (2015). Without noise, it uses the means
        of the weights that are kept.
        """
        if self.held and (drawn := noise[0] if noise else self.noise) is not None:
            return self.sampled(drawn)(inputs)
        if not noise and self.noise is not None:
            rows, count = self.noise.flatten(end_dim=-2), inputs[..., 0].numel()
            if count != len(rows):  # A user's torso may give a layer several rows for each step, such as tokens.
                rows = rows.index_select(0, torch.arange(count, device=rows.device) * len(rows) // count)
            noise = (rows.reshape(*inputs.shape[:-1], -1),)
        return self.repeated(noisy=bool(noise))(inputs, *noise)

    def repeated(self, noisy: bool) -> Callable[..., Tensor]:
        """`forward`, with the work on the weights done once for any number of calls."""
        if not noisy:
            return partial(functional.linear, weight=self.weight * self.kept(), bias=self.bias)
        variances = (2 * self.log_std).exp()

        def sample(inputs: Tensor, noise: Tensor) -> Tensor:
            deviation = (functional.linear(inputs.square(), variances) + 1e-12).sqrt()
            return torch.addcmul(functional.linear(inputs, self.weight, self.bias), deviation, noise)

        return sample

    def sampled(self, noise: Tensor) -> Callable[[Tensor], Tensor]:
        """A layer for each sequence, from standard normal `noise` for each of its weights."""
        weights = torch.addcmul(self.weight, self.log_std.exp(), noise.reshape(-1, *self.weight.shape)).transpose(1, 2)

        def apply(inputs: Tensor) -> Tensor:
            outputs = inputs.reshape(len(weights), -1, self.in_features) @ weights
            return outputs.reshape(*inputs.shape[:-1], -1) + self.bias

        return apply


def make_variational(module: nn.Module, held: bool = False) -> None:
    """Replaces the plain linear layers within it."""
    for parent in list(module.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) in (nn.Linear, HiddenLinear):
                setattr(parent, name, VariationalLinear(cast(nn.Linear, layer), held))


def noise_width(network: nn.Module) -> int:
    """How many standard normal numbers sample its weights for one row, or if they are held, one sequence."""
    return sum(layer.noise_width for layer in _variational_layers(network))


@contextlib.contextmanager
def sampling(torso: nn.Module, noise: Tensor) -> Iterator[Tensor]:
    """Within this, its variational layers sample their weights from the first of `noise`. It gives what is left."""
    layers = _variational_layers(torso)
    widths = [layer.noise_width for layer in layers]
    *parts, rest = noise.split([*widths, noise.shape[-1] - sum(widths)], dim=-1)
    for layer, part in zip(layers, parts, strict=True):
        layer.noise = part
    try:
        yield rest
    finally:
        for layer in layers:
            layer.noise = None


def complexity(network: nn.Module) -> Tensor:
    """The mean over the network's variational layers of the mean KL of a weight from the prior."""
    return torch.stack([dropout_kl(layer.log_alpha()).mean() for layer in _variational_layers(network)]).mean()


def sparsity(network: nn.Module) -> Tensor:
    """The share of its variational weights that are pruned."""
    return torch.cat([~layer.kept().flatten() for layer in _variational_layers(network)]).float().mean()


def _variational_layers(network: nn.Module) -> list[VariationalLinear]:
    return [layer for layer in network.modules() if isinstance(layer, VariationalLinear)]


class InputGates(nn.Module):
    """A learned share of each input, which shows what a network has come to ignore."""

    visible: Tensor

    def __init__(self, width: int, withheld: Sequence[int]) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(width))
        self.register_buffer("visible", torch.ones(width), persistent=False)
        self.visible[list(withheld)] = 0

    def openness(self) -> Tensor:
        return torch.sigmoid(_GATE_SHARPNESS * self.logits) * self.visible
