"""PopArt (van Hasselt et al., 2016): a value head predicts standardised returns, and is corrected as they move."""

import torch
from torch import Tensor, nn

from habitus.networks.layers import Linear

_SLOWEST_RATE = 0.05


class PopArt(nn.Module):
    """Until its first `update`, it changes no value."""

    moments: Tensor
    """The running mean and mean square of the targets."""
    rounds: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("moments", torch.tensor([0.0, 1.0]))
        self.register_buffer("rounds", torch.zeros(()))

    def normalise(self, value: Tensor) -> Tensor:
        return standardised(value, self.moments)

    def denormalise(self, output: Tensor) -> Tensor:
        mean, deviation = _mean_and_deviation(self.moments)
        return mean + deviation * output

    @torch.no_grad()
    def update(self, moments: Tensor, head: Linear) -> None:
        """Moves towards these moments of new targets, and changes the head so that its values stay as they were."""
        old_mean, old_deviation = _mean_and_deviation(self.moments.clone())
        self.rounds += 1
        moved = self.moments.lerp(moments, (1 / self.rounds).clamp(min=_SLOWEST_RATE))
        self.moments.copy_(moved.where(moved.isfinite().all(), self.moments))
        mean, deviation = _mean_and_deviation(self.moments)
        head.weight.mul_(old_deviation / deviation)
        head.bias.mul_(old_deviation).add_(old_mean - mean).div_(deviation)

    def rescale(self, factor: Tensor) -> None:
        """Multiplies every value that the head stands for."""
        self.moments *= torch.stack([factor, factor.square()])


def standardised(values: Tensor, moments: Tensor) -> Tensor:
    """By this mean and mean square."""
    mean, deviation = _mean_and_deviation(moments)
    return (values - mean) / deviation


def _mean_and_deviation(moments: Tensor) -> tuple[Tensor, Tensor]:
    return moments[0], (moments[1] - moments[0].square()).clamp(min=1e-6 * moments[1] + 1e-8).sqrt()
