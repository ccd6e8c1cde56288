"""Targets for value functions, and advantages. `discount` is 0 after a termination."""

import torch
from torch import Tensor


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """r + γ V(s'). With the sum of n rewards and γⁿ, it is the n-step return."""
    return reward + discount * next_value


def soft_target(reward: Tensor, discount: Tensor, next_value: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """r + γ (Q(s', a') − α log π(a' | s')) (Haarnoja et al., 2018). All are [batch]."""
    return td_target(reward, discount, next_value - temperature * log_prob)


def double_q_target(reward: Tensor, discount: Tensor, next_values: Tensor, selector: Tensor) -> Tensor:
    """r + γ Q(s', argmax selector) (van Hasselt et al., 2016). `next_values` and `selector` are [batch, actions]."""
    return td_target(reward, discount, next_values.gather(-1, selector.argmax(-1, keepdim=True)).squeeze(-1))


def generalized_advantage(
    value: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor, last: Tensor, gae_lambda: float
) -> Tensor:
    """GAE (Schulman et al., 2016): Aₜ = δₜ + γ λ Aₜ₊₁, where δ = r + γ V(s') − V(s). All are [batch, time].

    `last` is true where the next column is not the next step.
    """
    return _accumulated(td_target(reward, discount, next_value) - value, gae_lambda * discount * ~last)


def vtrace(
    value: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor, last: Tensor, ratio: Tensor
) -> tuple[Tensor, Tensor]:
    """V-trace (Espeholt et al., 2018): targets for the value, and advantages. All are [batch, time].

    `ratio` is π / μ of each action, and is cut at 1. `last` is true where the next column is not the next step.
    """
    ratio = ratio.clamp(max=1)
    # With both of the paper's limits at 1, a step's advantage is also the correction to its value.
    advantage = _accumulated(ratio * (td_target(reward, discount, next_value) - value), ratio * discount * ~last)
    return value + advantage, advantage


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float) -> Tensor:
    """The mean of the larger squared error: that of `value`, or that of `value` held within `clip` of `old_value`."""
    held = old_value + (value - old_value).clamp(-clip, clip)
    return torch.maximum((value - target).square(), (held - target).square()).mean()


def explained_variance(value: Tensor, target: Tensor) -> Tensor:
    """1 − Var(target − value) / Var(target): 1 for a perfect prediction, and 0 for a constant one."""
    return 1 - (target - value).var(correction=0) / target.var(correction=0)


def _accumulated(errors: Tensor, carried: Tensor) -> Tensor:
    """Each step's error, plus `carried` times the next step's sum."""
    sums = [errors[:, -1]]
    for t in reversed(range(errors.shape[1] - 1)):
        sums.append(torch.addcmul(errors[:, t], carried[:, t], sums[-1]))
    return torch.stack(sums[::-1], dim=1)
