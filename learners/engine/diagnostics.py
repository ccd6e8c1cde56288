"""The signs of lost plasticity in each of the control's networks."""

from collections.abc import Sequence

import torch
from torch import Tensor

from habitus.learners.engine.batches import Batch
from habitus.learners.engine.trained_networks import TrainedNetwork
from habitus.losses import dormant_units, feature_rank

_MOST_ROWS = 256
_DORMANT = 0.025


@torch.no_grad()
def diagnose(networks: Sequence[TrainedNetwork], batch: Batch) -> dict[str, Tensor]:
    """`batch` is of single steps or of sequences."""
    steps, metrics = _single_steps(batch), dict[str, Tensor]()
    for network in networks:
        found = {
            "weight_norm": torch.stack([parameter.square().sum() for parameter in network.parameters]).sum().sqrt(),
            "gradient_norm": network.optimiser.gradient_norm(network.parameters),
        }
        if layers := network.activations(steps):
            dormant = [dormant_units(layer.abs().mean(-2), _DORMANT).flatten() for layer in layers]
            found["dormant_units"] = torch.cat(dormant).float().mean()
            found["feature_rank"] = feature_rank(layers[-1].nan_to_num(0, 0, 0)).float().mean()
        metrics |= {f"networks/{network.name}/{name}": value for name, value in found.items()}
    return metrics


def _single_steps(batch: Batch) -> Batch:
    stride = -(-len(batch.task) // _MOST_ROWS)
    first = "mask" in batch.columns  # Of a sequence, only the first step is sure to be real.
    return Batch({name: (c[:, 0] if first and c.dim() > 1 else c)[::stride] for name, c in batch.columns.items()})
