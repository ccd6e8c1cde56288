"""Penalties on a network's weights, and measures of its plasticity."""

from collections.abc import Iterable

import torch
from torch import Tensor


def squared_distance(weights: Iterable[Tensor], anchors: Iterable[Tensor]) -> Tensor:
    """Σ (θ − θ*)²."""
    return torch.stack(
        [(weight - anchor).square().sum() for weight, anchor in zip(weights, anchors, strict=True)]
    ).sum()


def ewc_penalty(weights: Iterable[Tensor], anchors: Iterable[Tensor], fishers: Iterable[Tensor]) -> Tensor:
    """½ Σ F (θ − θ*)², where F is the diagonal of the Fisher information (Kirkpatrick et al., 2017)."""
    held = zip(weights, anchors, fishers, strict=True)
    return 0.5 * torch.stack([(fisher * (weight - anchor).square()).sum() for weight, anchor, fisher in held]).sum()


def dormant_units(activity: Tensor, threshold: float) -> Tensor:
    """Which units have a mean absolute activation of at most `threshold` times their layer's (Sokar et al., 2023).

    `activity` is [..., units].
    """
    return activity <= threshold * activity.mean(-1, keepdim=True)


def feature_rank(features: Tensor, tolerance: float = 0.01) -> Tensor:
    """The fewest singular values of [..., rows, width] features that sum to all but `tolerance` of them all (Kumar
    et al., 2021)."""
    values = torch.linalg.svdvals(features)
    rank: Tensor = (values.cumsum(-1) - values < (1 - tolerance) * values.sum(-1, keepdim=True)).sum(-1)
    return rank
