"""Sparse variational dropout (Molchanov et al., 2017) and input gates (Moskovitz et al., 2023)."""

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

    def forward(self, inputs: Tensor, noise: Tensor | None = None) -> Tensor:
        """With standard normal `noise` for each output, the result of fresh weights for each row.

        This is the local reparameterisation of Kingma et al. (2015). Without noise, it uses the means
        of the weights that are kept.
        """
        if noise is None:
            return functional.linear(inputs, self.weight * self.kept(), self.bias)
        variance = functional.linear(inputs.square(), (2 * self.log_std).exp())
        return torch.addcmul(super().forward(inputs), (variance + 1e-12).sqrt(), noise)


class InputGates(nn.Module):
    """Multiplies each input by a learned share, which shows what a network has come to ignore."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(width))

    def openness(self) -> Tensor:
        return torch.sigmoid(_GATE_SHARPNESS * self.logits)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * self.openness()
