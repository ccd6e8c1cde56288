"""Action distributions. Each is a view of one tensor of parameters, which replay can store as it is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_ABSENT = -40.0
"""The log deviation of an action dimension that a task lacks, which adds nothing to a density or a KL."""
_SATURATED = 5.0
_HALF_LOGISTIC = ((0.149684, 0.261039), (0.501376, 0.577162), (0.31236, 1.262737), (0.03658, 2.722259))
"""The shares and variances of four Gaussians whose mixture is, by a least-squares fit, half a logistic variable."""
_IMPOSSIBLE = -1e4
"""The logit of an action that a task lacks."""


@dataclass(frozen=True)
class SquashedGaussian:
    """tanh of a diagonal Gaussian (Haarnoja et al., 2018). `parameters` is [..., mean | log std]."""

    parameters: Tensor

    def rsample_with_log_prob(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action to value, differentiably, and its log density. `noise` is standard normal."""
        mean, log_std = self.parameters.chunk(2, dim=-1)
        raw = torch.addcmul(mean, log_std.exp(), noise)
        # log(1 - tanh² x) = 2 (log 2 - x - softplus(-2x)), which stays finite where tanh saturates.
        density = 2 * (raw + functional.softplus(-2 * raw)) - log_std - 0.5 * noise.square()
        return raw.tanh(), self._total(density - math.log(4 * math.sqrt(2 * math.pi)))

    def mode(self) -> Tensor:
        """The action that it takes when it does not explore: the squashed mean."""
        return self.parameters.chunk(2, dim=-1)[0].tanh()

    def act(self, generator: torch.Generator | None) -> Tensor:
        """A sample, or without a generator the mode."""
        if generator is None:
            return self.mode()
        mean, log_std = self.parameters.chunk(2, dim=-1)
        return torch.addcmul(mean, log_std.exp(), torch.randn(mean.shape, generator=generator)).tanh()

    def kl(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other), which tanh leaves unchanged."""
        mean, log_std = self.parameters.chunk(2, dim=-1)
        other_mean, other_log_std = other.parameters.chunk(2, dim=-1)
        log_ratio = log_std - other_log_std
        shift = (mean - other_mean) * (-other_log_std).exp()
        return (0.5 * ((2 * log_ratio).expm1() + shift.square()) - log_ratio).sum(-1)

    def nll_of_mode(self, other: "Distribution") -> Tensor:
        """Minus the log density, before tanh, of the action that `other` takes when it does not explore."""
        mean, log_std = self.parameters.chunk(2, dim=-1)
        shift = (other.parameters.chunk(2, dim=-1)[0] - mean) * (-log_std).exp()
        return self._total(0.5 * shift.square() + log_std + 0.5 * math.log(2 * math.pi))

    def log_prob(self, action: Tensor) -> Tensor:
        """The log density of an action in [-1, 1]. One so near its limit that tanh cannot be undone has the
        probability of all such actions (Fujita and Maeda, 2018)."""
        mean, log_std = self.parameters.chunk(2, dim=-1)
        raw = action.atanh().clamp(-_SATURATED, _SATURATED)
        shift = (raw - mean) * (-log_std).exp()
        density = 2 * raw.cosh().log() - 0.5 * shift.square() - log_std - 0.5 * math.log(2 * math.pi)
        return self._total(density.where(raw.abs() < _SATURATED, torch.special.log_ndtr(-shift * raw.sign())))

    def entropy(self) -> Tensor:
        """That of the action in [-1, 1], to within 1e-5 for each dimension."""
        mean, log_std = self.parameters.chunk(2, dim=-1)
        # tanh adds E log(1 - tanh² x) = 2 log 2 - 2 E|x + L|, where 2L is logistic, and so a mixture of Gaussians.
        variance = (2 * log_std).exp()
        spread = sum(share * _mean_size(mean, variance + added) for share, added in _HALF_LOGISTIC)
        return self._total(log_std - 2 * spread + 0.5 * math.log(32 * math.pi * math.e))

    def uniform_entropy(self) -> Tensor:
        """0, since it has no discrete choice."""
        return torch.zeros_like(self.parameters[..., 0])

    def score(self, generator: torch.Generator) -> Tensor:
        """Has the gradient of the log density of an action that is drawn from it."""
        mean, log_std = self.parameters.chunk(2, dim=-1)
        noise = torch.randn(mean.shape, generator=generator).to(mean.device)
        return self._total(mean * noise * (-log_std.detach()).exp() + log_std * (noise.square() - 1))

    def masked(self, available: Tensor | None) -> "SquashedGaussian":
        if available is None:
            return self
        mean, log_std = self.parameters.chunk(2, dim=-1)
        return SquashedGaussian(torch.cat([mean * available, log_std.where(available, _ABSENT)], dim=-1))

    def normalised(self) -> "SquashedGaussian":
        return self

    def _total(self, by_dimension: Tensor) -> Tensor:
        return (by_dimension * (self.parameters.chunk(2, dim=-1)[1] > _ABSENT)).sum(-1)


@dataclass(frozen=True)
class Categorical:
    """`parameters` is [..., choices] of log probabilities."""

    parameters: Tensor

    def rsample_with_log_prob(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The mean one-hot action and the mean log probability.

        Action values are linear in a one-hot action, so the expectation is exact and needs no noise.
        """
        probabilities = self.parameters.exp()
        return probabilities, (probabilities * self.parameters).sum(-1)

    def mode(self) -> Tensor:
        return self.parameters.argmax(-1)

    def act(self, generator: torch.Generator | None) -> Tensor:
        """A sample, or without a generator the mode."""
        if generator is None:
            return self.mode()
        # A race of exponential clocks, as in torch.multinomial, but with a draw that compiled code can go around.
        return (self.parameters.exp() / torch.empty_like(self.parameters).exponential_(generator=generator)).argmax(-1)

    def kl(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other)."""
        return (self.parameters.exp() * (self.parameters - other.parameters)).sum(-1)

    def nll_of_mode(self, other: "Distribution") -> Tensor:
        """Minus the log probability of the action that `other` takes when it does not explore."""
        return -self.log_prob(other.mode())

    def log_prob(self, action: Tensor) -> Tensor:
        return self.parameters.gather(-1, action.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.parameters.exp() * self.parameters).sum(-1)

    def uniform_entropy(self) -> Tensor:
        """That of a uniform choice among the available actions."""
        return (self.parameters > _IMPOSSIBLE / 2).sum(-1).float().log()

    def score(self, generator: torch.Generator) -> Tensor:
        """The log probability of an action that is drawn from it."""
        drawn = Categorical(self.parameters.detach().flatten(end_dim=-2).cpu()).act(generator)
        return self.log_prob(drawn.view(self.parameters.shape[:-1]).to(self.parameters.device))

    def normalised(self) -> "Categorical":
        """For parameters that have been rounded or smoothed."""
        return Categorical(self.parameters.log_softmax(-1))

    def masked(self, available: Tensor | None) -> "Categorical":
        return self if available is None else Categorical(self.parameters.where(available, _IMPOSSIBLE).log_softmax(-1))


@dataclass(frozen=True)
class Compound:
    """A squashed Gaussian and independent categoricals. `parameters` is [..., mean | log std | log probabilities].

    An action is the Gaussian's numbers, and then a one-hot vector for each categorical.
    """

    parameters: Tensor
    sizes: tuple[int, ...]

    def rsample_with_log_prob(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action to value, and the log density of its numbers less the entropy of its choices.

        A one-hot vector has the gradient of its probabilities. With a `Critic`, that is unbiased.
        """
        actions, total = [], self.parameters.new_zeros(())
        for part, its_noise in zip(self._parts(), self._split(noise), strict=True):
            action, log_prob = part.rsample_with_log_prob(its_noise)
            if isinstance(part, Categorical):
                gumbel = -(-torch.special.log_ndtr(its_noise)).log()
                action = one_hot((part.parameters + gumbel).argmax(-1), action.shape[-1]) + (action - action.detach())
            actions.append(action)
            total = total + log_prob.sum(-1)
        return _joined(actions), total

    def mode(self) -> Tensor:
        return self.act(None)

    def act(self, generator: torch.Generator | None) -> Tensor:
        """A sample, or without a generator the mode."""
        drawn = [(part.act(generator), part.parameters.shape[-1]) for part in self._parts()]
        return _joined([action if action.is_floating_point() else one_hot(action, size) for action, size in drawn])

    def kl(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other)."""
        return self._total(lambda part, theirs: part.kl(theirs), Compound(other.parameters, self.sizes)._parts())

    def nll_of_mode(self, other: "Distribution") -> Tensor:
        theirs = Compound(other.parameters, self.sizes)._parts()
        return self._total(lambda part, its: part.nll_of_mode(its), theirs)

    def log_prob(self, action: Tensor) -> Tensor:
        return self._total(
            lambda part, its: part.log_prob(its.argmax(-1) if isinstance(part, Categorical) else its),
            self._split(action),
        )

    def entropy(self) -> Tensor:
        return self._total(lambda part: part.entropy())

    def uniform_entropy(self) -> Tensor:
        """That of its choices, if they were uniform among the available options."""
        return self._total(lambda part: part.uniform_entropy())

    def score(self, generator: torch.Generator) -> Tensor:
        return self._total(lambda part: part.score(generator))

    def normalised(self) -> "Compound":
        return Compound(_joined([part.normalised().parameters for part in self._parts()]), self.sizes)

    def masked(self, available: Tensor | None) -> "Compound":
        if available is None:
            return self
        parts = [part.masked(its).parameters for part, its in zip(self._parts(), self._split(available), strict=True)]
        return Compound(_joined(parts), self.sizes)

    def _parts(self) -> list[SquashedGaussian | Categorical]:
        blocks = self._split(self.parameters)
        gaussians = int(self.parameters.shape[-1] > sum(self.sizes))
        return [*map(SquashedGaussian, blocks[:gaussians]), *map(Categorical, blocks[gaussians:])]

    def _split(self, rows: Tensor) -> list[Tensor]:
        """Any numbers as [..., 1, width], and then each run of equally wide factors as [..., factors, size]."""
        numbers = rows.shape[-1] - sum(self.sizes)
        shapes = [(1, numbers)] * bool(numbers) + [(len([*run]), size) for size, run in groupby(self.sizes)]
        blocks = rows.split([*map(math.prod, shapes)], dim=-1)
        return [block.unflatten(-1, shape) for block, shape in zip(blocks, shapes, strict=True)]

    def _total(self, measure: Callable[..., Tensor], *others: Sequence[Any]) -> Tensor:
        return torch.cat([*map(measure, self._parts(), *others)], dim=-1).sum(-1)


def _joined(blocks: Sequence[Tensor]) -> Tensor:
    return torch.cat([block.flatten(-2) for block in blocks], dim=-1)


def _mean_size(mean: Tensor, variance: Tensor) -> Tensor:
    """E|x| of a Gaussian."""
    width = (2 * variance).sqrt()
    return width / math.sqrt(math.pi) * (-(mean / width).square()).exp() + mean * (mean / width).erf()


Distribution = SquashedGaussian | Categorical | Compound


def one_hot(indices: Tensor, size: int) -> Tensor:
    """Unlike torch's own, it reads no value on the host, and so can be recorded."""
    return (indices.unsqueeze(-1) == torch.arange(size, device=indices.device)).float()
