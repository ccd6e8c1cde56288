"""The one way in which gradients change weights."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from habitus.core.settings import NonNegative, Positive, Settings, Share
from habitus.learners.engine.group import Group
from habitus.networks.layers import as_buffers
from habitus.networks.network import Network

Rate = tuple[Iterable[Tensor], float]
"""Parameters, and their learning rate."""
_Beta = Annotated[Share, Field(lt=1)]


class OptimiserSettings(Settings):
    kind: Literal["adam", "adamw"] = "adam"
    """adam adds `weight_decay` × weight to each gradient. adamw shrinks each weight by `weight_decay` × learning rate
    at each step (Loshchilov and Hutter, 2019)."""
    betas: tuple[_Beta, _Beta] = (0.9, 0.999)
    """The decay rates of Adam's averages of the gradient and of its square."""
    epsilon: Positive = 1e-8
    """The number that Adam adds to the root of that second average before it divides by it."""
    weight_decay: NonNegative = 0.0
    """The strength of the decay of every parameter of the networks. SAC's temperature does not decay."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """How the networks' learning rates fall from their settings to `final_share` of those."""
    schedule_over: Literal["phase", "run"] = "phase"
    """Whether the schedule starts again in each phase, or spans all the phases of the config."""
    final_share: Share = 0.0
    """The share of each learning rate that is left at the end of a schedule."""

    def share_at(self, phase_progress: float, run_progress: float) -> float:
        """The share of each learning rate that a schedule leaves."""
        progress = phase_progress if self.schedule_over == "phase" else run_progress
        left = (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1 - progress
        return self.final_share + (1 - self.final_share) * left


@dataclass(frozen=True)
class _Rule:
    rate: float
    weight_decay: float = 0.0
    clipped: bool = False
    scheduled: bool = False


class Optimiser(nn.Module):
    """Adam, on gradients averaged over the learners. As a module, it is saved with the part that owns it.

    It calls torch's fused kernel itself: for small networks, `torch.optim` takes five times as long
    around that call as in it, and seconds to import.
    """

    steps: Tensor
    skipped: Tensor
    """How many steps were not taken, because their gradient was not finite."""
    rate_share: Tensor
    """What a schedule leaves of the learning rates. As a tensor, it can change under compiled code."""
    squared_norms: Tensor
    """Of each group's last gradient, before any clipping."""

    def __init__(
        self,
        group: Group,
        *rates: Rate,
        max_norm: float | None = None,
        settings: OptimiserSettings | None = None,
        scalars: Rate | None = None,
    ) -> None:
        """A gradient longer than `max_norm` is cut to that.

        `scalars` belong to no network, as a temperature does not, so they are not clipped, decayed or scheduled.
        """
        super().__init__()
        self.settings = settings = settings or OptimiserSettings()
        self.scheduled = settings.schedule != "constant"
        self.extra_terms: Callable[[], list[Tensor]] = list
        """What other parts add to each loss."""
        self.transform: Callable[[dict[Tensor, Tensor]], dict[Tensor, Tensor]] | None = None
        """What they make of the gradients, which are by parameter."""
        self._group, self._max_norm = group, max_norm
        groups = [
            ([*weights], _Rule(rate, settings.weight_decay, bool(max_norm), self.scheduled)) for weights, rate in rates
        ]
        groups += [([*scalars[0]], _Rule(scalars[1]))] if scalars else []
        self._groups, self._networks = [weights for weights, _ in groups], len(rates)
        self._sizes = [sum(weight.numel() for weight in weights) for weights in self._groups]
        self._weights = [weight for weights in self._groups for weight in weights]
        self._spans: list[tuple[slice, _Rule]] = []
        for rule, alike in groupby(rule for weights, rule in groups for _ in weights):
            start = self._spans[-1][0].stop if self._spans else 0
            self._spans.append((slice(start, start + len([*alike])), rule))
        self.means, self.squares = (as_buffers(map(torch.zeros_like, self._weights)) for _ in range(2))
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("skipped", torch.zeros(()), persistent=False)
        self.register_buffer("rate_share", torch.ones(()), persistent=False)
        self.register_buffer("squared_norms", torch.zeros(len(groups)), persistent=False)

    def minimise(self, loss: Tensor) -> None:
        local = torch.autograd.grad(sum(self.extra_terms(), loss), self._weights, materialize_grads=True)
        gradients = self._group.mean([gradient.contiguous() for gradient in local])
        if self.transform:
            changed = self.transform(dict(zip(self._weights, gradients, strict=True)))
            gradients = [changed[weight].contiguous() for weight in self._weights]
        flat = torch.cat([gradient.view(-1) for gradient in gradients])
        norms = [part.dot(part) for part in (flat.split_with_sizes(self._sizes) if len(self._sizes) > 1 else [flat])]
        self.squared_norms.copy_(torch.stack(norms) if len(norms) > 1 else norms[0])
        excess = (_sum(norms[: self._networks]).sqrt() / self._max_norm).clamp(min=1) if self._max_norm else None
        finite = (_sum(norms) < math.inf).float()
        broken = 1 - finite  # The kernel skips the step where this is 1, so a GPU need not tell the host.
        self.skipped.add_(broken)
        steps, settings = self.steps.add_(finite), self.settings
        means, squares = [*self.means._buffers.values()], [*self.squares._buffers.values()]
        kernel: Any = torch._fused_adamw_ if settings.kind == "adamw" else torch._fused_adam_
        with torch.no_grad():
            for span, rule in self._spans:
                weights = self._weights[span]
                kernel(
                    *(weights, gradients[span], means[span], squares[span], [], [steps] * len(weights)),
                    lr=rule.rate * self.rate_share if rule.scheduled else rule.rate,
                    beta1=settings.betas[0],
                    beta2=settings.betas[1],
                    eps=settings.epsilon,
                    weight_decay=rule.weight_decay,
                    amsgrad=False,
                    maximize=False,
                    grad_scale=excess if rule.clipped else None,
                    found_inf=broken,
                )

    def tentative_step(self, weight: Tensor, gradient: Tensor) -> Tensor:
        """What its next step would add to a parameter with this gradient, but for any clipping or decay."""
        (mean, square), (first, second), steps = self.moments()[weight], self.settings.betas, self.steps + 1
        at = next(at for at, own in enumerate(self._weights) if own is weight)
        rate = next(rule.rate for span, rule in self._spans if at < span.stop) * self.rate_share
        mean = (first * mean + (1 - first) * gradient) / (1 - first**steps)
        square = (second * square + (1 - second) * gradient.square()) / (1 - second**steps)
        step: Tensor = -rate * mean / (square.sqrt() + self.settings.epsilon)
        return step

    def moments(self) -> dict[Tensor, tuple[Tensor, Tensor]]:
        """Adam's two averages for each of its parameters."""
        return dict(zip(self._weights, zip(self.means.buffers(), self.squares.buffers(), strict=True), strict=True))

    def gradient_norm(self, parameters: Iterable[Tensor]) -> Tensor:
        """Of the last gradient, over the groups that have any of these parameters."""
        wanted = set(parameters)
        groups = [norm for norm, weights in zip(self.squared_norms, self._groups, strict=True) if wanted & {*weights}]
        return torch.stack(groups).sum().sqrt()


def _sum(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Polyak averaging: moves each weight of `target` a share `rate` of the way to `online`."""
    torch._foreach_lerp_(_parameters(target), _parameters(online), rate)


def _parameters(module: nn.Module) -> list[Tensor]:
    return module.parameter_list if isinstance(module, Network) else list(module.parameters())
