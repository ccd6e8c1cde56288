"""Carries the control's TD errors out of its updates, to become priorities."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from habitus.core.errors import RunError
from habitus.core.spaces import Arrays
from habitus.learners.engine.batches import IMPORTANCE, Batch
from habitus.learners.engine.group import Group
from habitus.replay.prioritised import HOLDER, POSITION, PRIORITY

_LEAST = 1e-3
"""In reward units. It is added to each error, so that every row can be drawn again."""
_UNSET = -1.0


class TdErrors(nn.Module):
    latest: Tensor
    """Of the update that has just been made. It is a buffer, since those are all that a recorded update can write."""

    def __init__(self, batch_size: int, group: Group) -> None:
        super().__init__()
        self.register_buffer("latest", torch.full((-(-batch_size // group.size),), _UNSET), persistent=False)
        self._kept: list[tuple[Tensor, Tensor, Tensor]] = []

    def keep(self, batches: Mapping[str, Batch]) -> None:
        for batch in (batch for batch in batches.values() if IMPORTANCE in batch.columns):
            self._kept.append((batch[HOLDER], batch[POSITION], self.latest.clone()))

    def take(self) -> list[Tensor]:
        kept, self._kept = self._kept, []
        return [*map(torch.cat, zip(*kept, strict=True))]


def as_priorities(taken: list[Tensor]) -> Arrays:
    """From what `take` gave, once it is on the host."""
    holders, positions, errors = (tensor.numpy() for tensor in taken)
    if (errors == _UNSET).any():
        raise RunError("this control never calls step.critic_loss, so control.priorities has no effect. Call it.")
    return {HOLDER: holders, POSITION: positions, PRIORITY: errors + _LEAST}
