"""The one way in which weights change."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from habitus.learners.group import Group
from habitus.learners.state import widen


class Optimiser(nn.Module):
    """Adam, on gradients averaged over the learners. As a module, it is saved with the part that owns it."""

    skipped: Tensor
    """How many steps were not taken, because their gradient was not finite."""

    def __init__(self, group: Group, *rates: tuple[Iterable[Tensor], float]) -> None:
        """`rates` pairs parameters with their learning rate."""
        super().__init__()
        self._group = group
        self._adam = torch.optim.Adam([{"params": list(p), "lr": rate} for p, rate in rates], fused=True)
        self._weights = [weight for entry in self._adam.param_groups for weight in entry["params"]]
        self.register_buffer("skipped", torch.zeros(()), persistent=False)

    def minimise(self, loss: Tensor) -> None:
        gradients = self._group.mean(list(torch.autograd.grad(loss, self._weights, materialize_grads=True)))
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = gradient.contiguous()
        broken = 1 - torch.nn.utils.get_total_norm(gradients, foreach=True).isfinite().float()
        self.skipped += broken
        # Fused Adam skips the step where this is 1, so a GPU need not tell the host.
        self._adam.found_inf = broken  # type: ignore[attr-defined]
        self._adam.step()

    def get_extra_state(self) -> dict[str, Any]:
        return self._adam.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for index, moments in state["state"].items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = widen(moments[name], torch.zeros_like(self._weights[index]))
        self._adam.load_state_dict(state)


@torch.no_grad()
def track(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Polyak averaging: moves each weight of `target` a share `rate` of the way to `online`."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), rate)
