"""Sparse variational dropout (Molchanov et al., 2017) and input gates (Moskovitz et al., 2023)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

_PRUNED_LOG_ALPHA = 3.0
_GATE_SHARPNESS = 150.0


def dropout_kl(log_alpha: Tensor) -> Tensor:
    """KL from N(m, α m²) to the log-uniform prior, for each weight: equation 14 of Molchanov et al."""
    k1, k2, k3 = 0.63576, 1.8732, 1.48695
    return k1 * torch.sigmoid(-k2 - k3 * log_alpha) + 0.5 * functional.softplus(-log_alpha)


class VariationalLinear(nn.Linear):
    """A linear layer whose weights are Gaussians, each with a mean and a deviation of its own."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.log_std = nn.Parameter(torch.full((outputs, inputs), -5.0))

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

    def __init__(self, width: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(width))

    def openness(self) -> Tensor:
        return torch.sigmoid(_GATE_SHARPNESS * self.logits)
