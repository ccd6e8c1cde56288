"""Standardises observations. The statistics are measured by the learner, and travel with every policy."""

import torch
from torch import Tensor, nn

CLIP = 10.0
"""No input is further from 0 than this."""
ROUNDING, NOISE = 1e-13, 1e-26
"""A variance is none if it is within that share of the mean square, as float32 rounds, or as small as that."""


class Normaliser(nn.Module):
    """Shifts and scales each number by the mean and deviation of all the rows that it has absorbed.

    With `tasks`, each task has a mean and a scale of its own, which are the shared ones wherever those fit it.
    """

    moments: Tensor
    mean: Tensor
    scale: Tensor
    by_task: Tensor
    """[mean | scale, width, 1 + tasks]. The first column serves any task that the run does not have."""

    def __init__(self, width: int, tasks: int = 0) -> None:
        super().__init__()
        self.tasks = tasks
        self.register_buffer("moments", torch.zeros(3, width, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        if tasks:
            self.register_buffer("by_task", torch.stack([self.mean, self.scale])[..., None].repeat(1, 1, 1 + tasks))

    @staticmethod
    def measure(rows: Tensor) -> Tensor:
        """The count, sum and sum of squares of [n, width] rows. Measurements add up."""
        rows = rows.double()
        return torch.stack([rows.new_full(rows.shape[1:], len(rows)), rows.sum(0), rows.square().sum(0)])

    def absorb(self, moments: Tensor) -> None:
        self.moments += moments
        mean, deviation = mean_and_deviation(self.moments)
        self.mean.copy_(mean)
        # An input that is constant now may vary in a later task, so it keeps its own scale.
        self.scale.copy_(torch.where(deviation > 0, 1 / deviation, 1.0))

    def forward(self, rows: Tensor, task: Tensor | None = None) -> Tensor:
        """`task` has an index for each row."""
        mean, scale = self.mean, self.scale
        if self.tasks and task is not None:
            mean, scale = of_task(self.by_task, task).unbind(-2)
        return ((rows - mean) * scale).clamp(-CLIP, CLIP)

    def translate(self, inputs: Tensor, task: Tensor, source: "Normaliser") -> Tensor:
        """What it makes of the rows that `source` has made these `inputs` of."""
        (mean, scale), (their_mean, their_scale) = (
            of_task(normaliser.by_task, task).unbind(-2) for normaliser in (self, source)
        )
        return (inputs * (scale / their_scale) + (their_mean - mean) * scale).clamp(-CLIP, CLIP)


def of_task(table: Tensor, task: Tensor) -> Tensor:
    """For each index in `task`, its column of a [..., 1 + tasks] table."""
    columns = ((task + 1) * (task + 1 < table.shape[-1])).flatten()
    return table.movedim(-1, 0).index_select(0, columns).view(*task.shape, *table.shape[:-1])


def mean_and_deviation(moments: Tensor) -> tuple[Tensor, Tensor]:
    """From counts, sums and sums of squares. The deviation is 0 where all that varies is rounding."""
    mean, mean_square = moments[1:] / moments[0].clamp(min=1e-6)
    variance = mean_square - mean.square()
    return mean, torch.where(variance > ROUNDING * mean_square + NOISE, variance, 0).sqrt()
