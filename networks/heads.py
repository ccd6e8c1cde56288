"""Action heads. Each owns a type of action: its distribution, how that is stored, and how a critic reads the action."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from habitus.core.actions import ActionSpec
from habitus.core.spaces import ArraySpec
from habitus.networks.distributions import Categorical, Compound, Distribution, SquashedGaussian, one_hot

Deviation = Literal["state", "learned", "fixed"]
"""Where a Gaussian's standard deviation comes from: the network's output, a parameter, or whoever owns the policy."""


class ActionHead(nn.Linear):
    """Untrained, it acts almost uniformly at random."""

    def __init__(self, features: int, action: ActionSpec, std: Deviation, log_std: tuple[float, float]) -> None:
        super().__init__(features, parameters_column(action).shape[0])
        with torch.no_grad():
            self.weight *= 0.1
            self.bias.zero_()

    def distribution(self, features: Tensor) -> Distribution:
        return self.from_outputs(self(features))

    def from_outputs(self, outputs: Tensor) -> Distribution:
        raise NotImplementedError

    def widen(self) -> None:
        """Makes its actions more random, and keeps the likeliest one."""
        raise NotImplementedError


class CategoricalHead(ActionHead):
    def from_outputs(self, outputs: Tensor) -> Categorical:
        return Categorical(outputs.log_softmax(-1))

    @torch.no_grad()
    def widen(self) -> None:
        self.weight.div_(2)
        self.bias.div_(2)


class GaussianHead(ActionHead):
    log_std: Tensor

    def __init__(self, features: int, action: ActionSpec, std: Deviation, log_std: tuple[float, float]) -> None:
        super().__init__(features, action, std, log_std)
        self._std, self._limits, self._numbers = std, log_std, action.numbers
        if std == "fixed":
            self.register_buffer("log_std", torch.zeros(()))
        if std == "learned":
            self.log_std = nn.Parameter(torch.zeros(action.numbers))

    def from_outputs(self, outputs: Tensor) -> Distribution:
        (mean, raw), (low, high) = outputs.chunk(2, dim=-1), self._limits
        if self._std == "state":  # The offset makes an output of 0 a deviation of 1.
            log_std = low + (high - low) * torch.sigmoid(raw + math.log(-low / high))
        else:
            log_std = self.log_std.expand_as(mean)
        return SquashedGaussian(torch.cat([mean, log_std], dim=-1))

    @torch.no_grad()
    def widen(self) -> None:
        """To the deviation of 1 with which it began."""
        for parameter in self.weight, self.bias:
            parameter[self._numbers : 2 * self._numbers] = 0
        if self._std == "learned":
            self.log_std.zero_()


class CompoundHead(GaussianHead):
    def __init__(self, features: int, action: ActionSpec, std: Deviation, log_std: tuple[float, float]) -> None:
        super().__init__(features, action, std if action.numbers else "state", log_std)
        self._sizes = action.sizes

    def from_outputs(self, outputs: Tensor) -> Compound:
        if self._numbers:
            numbers, logits = outputs.split([2 * self._numbers, sum(self._sizes)], dim=-1)
            outputs = torch.cat([super().from_outputs(numbers).parameters, logits], dim=-1)
        return Compound(outputs, self._sizes).normalised()

    @torch.no_grad()
    def widen(self) -> None:
        super().widen()
        for parameter in self.weight, self.bias:
            parameter[2 * self._numbers :].div_(2)


def head_type(action: ActionSpec) -> type[ActionHead]:
    return CategoricalHead if action.choices else CompoundHead if action.sizes else GaussianHead


def distribution_over(action: ActionSpec, parameters: Tensor) -> Distribution:
    """The distribution whose `parameters` were stored."""
    if action.sizes:
        return Compound(parameters, action.sizes)
    return Categorical(parameters) if action.choices else SquashedGaussian(parameters)


def parameters_column(action: ActionSpec) -> ArraySpec:
    return ArraySpec(shape=(action.width + action.numbers,))


def action_vector(action: ActionSpec, given: Tensor) -> Tensor:
    """An action as `rsample_with_log_prob` gives it, and as a critic reads it: one-hot if it is discrete."""
    return one_hot(given, action.choices) if action.choices and not given.is_floating_point() else given


def nearest_action(action: ActionSpec, vector: Tensor, available: Tensor | None) -> Tensor:
    """The action, as replay holds it, that is most like a vector which has been smoothed."""
    if not action.factors and not action.sizes:
        return vector.clamp(-1, 1)
    numbers, options = vector.split([action.numbers, action.width - action.numbers], dim=-1)
    likeliest = distribution_over(action, torch.cat([numbers, numbers, options], dim=-1)).masked(available).mode()
    return torch.cat([numbers.clamp(-1, 1), likeliest[..., action.numbers :]], dim=-1) if action.sizes else likeliest
