"""Losses and targets for predictive representations."""

import torch
from torch import Tensor


def lambda_target(features: Tensor, following: Tensor, discount: Tensor, decay: Tensor | float) -> Tensor:
    """φ + γ (1 − (1 − λ) φ) ψ(s'), the TD target of λ-features (Moskovitz et al., 2023).

    `features` is φ, and lies in [0, 1]. It and `following` are [batch, dim]; `discount` is [batch, 1].
    """
    surviving = 1 - (1 - decay) * features
    return torch.addcmul(features, discount * surviving, following)


def lambda_correction(
    weights: Tensor, features: Tensor, following: Tensor, discount: Tensor, decay: Tensor | float
) -> Tensor:
    """γ (λ − 1) w · (φ(s) ⊙ ψ(s')), which makes a TD target that of a reward that diminishes (Moskovitz et al., 2023).

    `weights` are w, for which the reward is w · φ. `discount` has one number for each step.
    """
    return discount * (decay - 1) * (weights * features * following).sum(-1)


def orthonormality_loss(rows: Tensor) -> Tensor:
    """An unbiased estimate of ‖E[f fᵀ] − I‖² less the width of f, from [batch, width] rows."""
    products = rows @ rows.T
    return _off_diagonal_mean(products.square()) - 2 * products.diagonal().mean()


def forward_backward_loss(density: Tensor, following: Tensor, worth: Tensor | float = 1.0) -> Tensor:
    """½ E (M(s, s̃) − γ M(s', s̃))² − E w M(s, s'), for an independent state s̃ (Touati and Ollivier, 2021).

    `density[i, j]` is F · B from transition i to the state that transition j reaches, and `following` is the
    discounted target of the same from i's next state. `worth` is what each arrival counts for.
    """
    return _off_diagonal_mean((density - following).square()) / 2 - (density.diagonal() * worth).mean()


def _off_diagonal_mean(matrix: Tensor) -> Tensor:
    return (matrix.sum() - matrix.diagonal().sum()) / max(1, matrix.numel() - len(matrix))
