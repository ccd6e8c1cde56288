"""Losses for policies. Each argument has one number for each step, and each result is the mean over those."""

import torch
from torch import Tensor


def policy_gradient_loss(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """−A log π(a | s), whose gradient is that of REINFORCE (Williams, 1992). `advantage` is taken as a constant."""
    return -(advantage.detach() * log_prob).mean()


def ppo_clip_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """−min(ρ A, clip(ρ, 1 − ε, 1 + ε) A), where ρ = π / π_old (Schulman et al., 2017)."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def approximate_kl(log_ratio: Tensor) -> Tensor:
    """ρ − 1 − log ρ, an unbiased estimate of KL(π_old ‖ π) from the actions of π_old that is never negative."""
    return (log_ratio.expm1() - log_ratio).mean()


def soft_policy_loss(value: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """α log π(a | s) − Q(s, a), for reparameterised actions (Haarnoja et al., 2018). α is taken as a constant."""
    return (temperature.detach() * log_prob - value).mean()


def temperature_loss(temperature: Tensor, entropy: Tensor, target: Tensor) -> Tensor:
    """α (H − H_target), which raises α while the entropy is below its target. H is taken as a constant."""
    return (temperature * (entropy.detach() - target)).mean()
