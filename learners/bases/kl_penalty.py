"""How the control is drawn towards a default policy."""

import math
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from habitus.core.settings import Auto, NonNegative, Positive, Settings, Share
from habitus.learners.engine.group import Group
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.parts import Step
from habitus.networks.distributions import Distribution

_RARE = 0.1
"""Rewards are rare if an untrained policy earns less than this share of the default's gain over it."""
_HEAVIEST = 100.0


class KlSettings(Settings):
    old_keys: ClassVar[Mapping[str, str]] = {"unpaid_weight": "zero_reward_weight"}

    rule: Literal["fading", "fixed", "learned"] = "fading"
    """How the weight of the KL changes over a phase. fading: it falls linearly to 0. fixed: it stays. learned: it holds
    the mean KL to `target`, with a weight of at most 100."""
    damped: Auto | bool = "auto"
    """Whether each state's KL enters the loss as log(1 + KL). auto: it does if the weight fades."""
    direction: Literal["forward", "reverse"] = "forward"
    """The direction of the KL. forward: KL(default ‖ control). reverse: KL(control ‖ default)."""
    weight: Positive = 0.3
    """The weight of the KL at the start of each phase."""
    fade: Annotated[Share, Field(gt=0)] = 0.5
    """The share of the phase after which a fading weight is 0."""
    zero_reward_weight: NonNegative = 1.0
    """An extra weight on steps whose reward is 0, which does not fade. It applies if the default's trial shows that the
    control, at the start of the phase, is rarely rewarded."""
    trusted_gain: Positive = 0.05
    """The gain for each step, in reward units, that the default must show over the control in its trial. With
    less, both weights are scaled down in proportion."""
    target: Positive = 0.2
    """The mean KL that a learned weight allows."""
    in_return: bool = False
    """Whether the weighted KL is also taken from each reward, so that the control avoids states where it would have
    to depart from the default. An off-policy control's critics take that of the state that a step reaches."""
    replaces_entropy: bool = False
    """Whether the control has no entropy bonus while the default guides it. The weight must not fade."""


class KlPenalty(nn.Module):
    faded: Tensor
    zero_reward_weight: Tensor

    def __init__(self, config: KlSettings, group: Group, learning_rate: float) -> None:
        super().__init__()
        self._config = config
        self.log_weight = nn.Parameter(torch.tensor(math.log(config.weight)))
        self.optimiser = Optimiser(group, ([self.log_weight], learning_rate))
        self.register_buffer("faded", torch.ones(()), persistent=False)
        self.register_buffer("zero_reward_weight", torch.zeros(()), persistent=False)

    @torch.no_grad()
    def weigh(self, progress: float, trial: tuple[Tensor, Tensor] | None = None) -> None:
        """Told before each block how far the phase is, and what a trial's step earned: untrained, and the default."""
        config = self._config
        self.faded.fill_(max(0, 1 - progress / config.fade))
        if trial is not None:
            untrained, default = trial
            trust = ((default - untrained) / config.trusted_gain).clamp(0, 1)
            self.faded *= trust
            self.zero_reward_weight.copy_(
                trust * config.zero_reward_weight * (untrained.abs() < _RARE * (default - untrained))
            )
        # While the KL cannot reach its target, a learned weight rises, and would overflow in the end.
        self.log_weight.clamp_(max=math.log(max(_HEAVIEST, config.weight)))

    def forward(self, step: Step, control: Distribution, default: Distribution, reward: Tensor) -> Tensor:
        """The term for the control's loss. A learned weight takes one step too."""
        kl, weight = self._kl(control, default), self._weight(reward)
        step.log("kl", kl)
        step.log("kl_weight", weight)
        if self._config.rule == "learned":
            # Dual ascent (Abdolmaleki et al., 2018): the weight grows while the KL is above its target.
            self.optimiser.minimise(self.log_weight.exp() * (self._config.target - kl.detach().mean()))
        return (weight * self._damp(kl)).mean()

    def cost(self, control: Distribution, default: Distribution, reward: Tensor) -> Tensor:
        """That term at each step."""
        return self._weight(reward) * self._damp(self._kl(control, default))

    def _kl(self, control: Distribution, default: Distribution) -> Tensor:
        return default.kl(control) if self._config.direction == "forward" else control.kl(default)

    def _weight(self, reward: Tensor) -> Tensor:
        weight = self.log_weight.detach().exp()
        # Where the reward is 0, the critic's slope is mostly its own error, and would undo a good habit.
        return (
            weight * self.faded + self.zero_reward_weight * (reward == 0) if self._config.rule == "fading" else weight
        )

    def _damp(self, kl: Tensor) -> Tensor:
        """The pull is then weakest where the two disagree most, which is where the default is likely wrong."""
        damped = self._config.rule == "fading" if self._config.damped == "auto" else self._config.damped
        return kl.log1p() if damped else kl
