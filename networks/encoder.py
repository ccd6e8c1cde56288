"""From stored observations to network inputs."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from habitus.core.settings import Settings
from habitus.core.spaces import SYMBOLS, VECTOR, ObservationSpec
from habitus.core.specs import RunSpec
from habitus.networks.distributions import one_hot

_CLIP = 10.0


class InputSpec(Settings):
    observation: ObservationSpec
    tasks: int = 0
    """The width of the one-hot task ID; 0 if the networks are not told the task."""

    @classmethod
    def of(cls, run: RunSpec) -> "InputSpec":
        return cls(observation=run.observation, tasks=len(run.tasks) if run.task_input else 0)

    @property
    def width(self) -> int:
        return self.observation.width + self.tasks

    def groups(self) -> dict[str, slice]:
        """Where each named part of the observation, and the task ID, lies among the inputs."""
        observation = self.observation
        leaves = [*observation.vectors, *observation.symbols, *observation.images.values()]
        groups, start = {}, 0
        for name, width in [*((leaf.name, leaf.width) for leaf in leaves), ("task_id", self.tasks)]:
            if width:
                groups[name] = slice(start, start + width)
            start += width
        return groups


class Normaliser(nn.Module):
    """Shifts and scales each number by the mean and deviation of all the rows that it has absorbed."""

    moments: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3, width, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    @staticmethod
    def measure(rows: Tensor) -> Tensor:
        """The count, sum and sum of squares of [n, width] rows. Measurements add up."""
        rows = rows.double()
        return torch.stack([rows.new_full(rows.shape[1:], len(rows)), rows.sum(0), rows.square().sum(0)])

    def absorb(self, moments: Tensor) -> None:
        self.moments += moments
        mean, mean_square = self.moments[1:] / self.moments[0]
        variance = mean_square - mean.square()
        self.mean.copy_(mean)
        # An input that is constant now may vary in a later task, so it keeps its own scale.
        self.scale.copy_(torch.where(variance > 1e-12 * (1 + mean_square), variance.rsqrt(), 1.0))

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) * self.scale).clamp(-_CLIP, _CLIP)


class Encoder(nn.Module):
    """Joins normalised numbers, one-hot symbols, images in [0, 1] and the one-hot task ID, in that order.

    The task ID is last, so that weights keep their places when tasks are added to a run.
    """

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self.spec = spec
        self.normaliser = Normaliser(spec.observation.vector_width)

    def forward(self, observation: Mapping[str, Tensor], task: Tensor) -> Tensor:
        """The observation's leading axes begin with those of `task`."""
        spec = self.spec.observation
        parts = [self.normaliser(observation[VECTOR])] if spec.vectors else []
        for index, size in enumerate(spec.symbol_sizes):
            parts.append(one_hot(observation[SYMBOLS][..., index], size))
        for name, leaf in spec.images.items():
            parts.append(observation[name].flatten(-len(leaf.shape)) / 255)
        if self.spec.tasks:
            leading = parts[0].shape[:-1]
            task = task.reshape(*task.shape, *[1] * (len(leading) - task.dim())).expand(leading)
            parts.append(one_hot(task, self.spec.tasks))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
