"""The losses, targets and statistics of the built-in methods, as pure functions of batched tensors."""

from habitus.learners.losses.features import (
    forward_backward_loss,
    lambda_correction,
    lambda_target,
    orthonormality_loss,
)
from habitus.learners.losses.policies import (
    approximate_kl,
    policy_gradient_loss,
    ppo_clip_loss,
    soft_policy_loss,
    temperature_loss,
)
from habitus.learners.losses.values import (
    clipped_value_loss,
    double_q_target,
    explained_variance,
    generalized_advantage,
    soft_target,
    td_target,
    vtrace,
)
from habitus.learners.losses.weights import dormant_units, ewc_penalty, feature_rank, squared_distance

__all__ = [
    "approximate_kl",
    "clipped_value_loss",
    "dormant_units",
    "double_q_target",
    "ewc_penalty",
    "explained_variance",
    "feature_rank",
    "forward_backward_loss",
    "generalized_advantage",
    "lambda_correction",
    "lambda_target",
    "orthonormality_loss",
    "policy_gradient_loss",
    "ppo_clip_loss",
    "soft_policy_loss",
    "soft_target",
    "squared_distance",
    "td_target",
    "temperature_loss",
    "vtrace",
]
