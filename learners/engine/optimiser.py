"""The one way in which weights change."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from habitus.learners.engine.group import Group


class Optimiser(nn.Module):
    """Adam, on gradients averaged over the learners. As a module, it is saved with the part that owns it.

    It calls torch's fused kernel itself: for small networks, `torch.optim` takes five times as long
    around that call as in it, and seconds to import.
    """

    steps: Tensor
    skipped: Tensor
    """How many steps were not taken, because their gradient was not finite."""

    def __init__(self, group: Group, *rates: tuple[Iterable[Tensor], float], max_norm: float | None = None) -> None:
        """`rates` pairs parameters with their learning rate. A gradient longer than `max_norm` is cut to that."""
        super().__init__()
        self._group, self._max_norm = group, max_norm
        self._weights: list[Tensor] = []
        self._spans: list[tuple[slice, float]] = []
        for weights, rate in rates:
            start = len(self._weights)
            self._weights.extend(weights)
            self._spans.append((slice(start, len(self._weights)), rate))
        self.means, self.squares = zeros_like(self._weights), zeros_like(self._weights)
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("skipped", torch.zeros(()), persistent=False)

    def minimise(self, loss: Tensor) -> None:
        own = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        gradients = self._group.mean([gradient.contiguous() for gradient in own])
        flat = torch.cat([gradient.view(-1) for gradient in gradients])
        square = flat.dot(flat)
        excess = (square.sqrt() / self._max_norm).clamp(min=1) if self._max_norm else None
        # The kernel skips the step where this is 1, so a GPU need not tell the host.
        broken = square.isfinite().logical_not().float()
        self.skipped.add_(broken)
        self.steps.add_(1 - broken)
        means, squares = list(self.means.buffers()), list(self.squares.buffers())
        with torch.no_grad():
            for span, rate in self._spans:
                weights = self._weights[span]
                torch._fused_adam_(
                    *(weights, gradients[span], means[span], squares[span], [], [self.steps] * len(weights)),
                    lr=rate,
                    beta1=0.9,
                    beta2=0.999,
                    eps=1e-8,
                    weight_decay=0.0,
                    amsgrad=False,
                    maximize=False,
                    grad_scale=excess,
                    found_inf=broken,
                )


def zeros_like(weights: list[Tensor]) -> nn.Module:
    """A module with a buffer for each weight."""
    holder = nn.Module()
    for index, weight in enumerate(weights):
        holder.register_buffer(str(index), torch.zeros_like(weight))
    return holder


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Polyak averaging: moves each weight of `target` a share `rate` of the way to `online`."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), rate)
