"""From stored observations to network inputs."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from habitus.core.settings import Settings
from habitus.core.spaces import SYMBOLS, VECTOR, ObservationSpec
from habitus.core.specs import Convolutions, RunSpec
from habitus.networks.distributions import one_hot

_CLIP = 10.0


def channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 3 and shape[-1] < shape[-3]


class Space(Settings):
    name: str
    """That of its first task."""
    numbers: int
    actions: int


class InputSpec(Settings):
    observation: ObservationSpec
    tasks: int = 0
    """The width of the one-hot task ID; 0 if the networks are not told the task."""
    spaces: tuple[Space, ...] = ()
    """Empty unless there are several. Each then has inputs for its own numbers, and one that says it is in use."""
    space_of: tuple[int, ...] = ()
    """By task."""
    convolutions: Convolutions = ()

    @classmethod
    def of(cls, run: RunSpec) -> "InputSpec":
        several = {task.space: task for task in run.spaces} if len(run.spaces) > 1 else {}
        return cls(
            observation=run.observation,
            tasks=len(run.tasks) if run.task_input else 0,
            spaces=tuple(
                Space(name=task.name, numbers=task.observation.vector_width, actions=task.action.width)
                for task in several.values()
            ),
            space_of=tuple(list(several).index(task.space) for task in run.tasks if several),
            convolutions=run.convolutions,
        )

    @property
    def numbers(self) -> int:
        return sum(space.numbers for space in self.spaces) or self.observation.vector_width

    @property
    def width(self) -> int:
        return self.numbers + self.observation.width - self.observation.vector_width + len(self.spaces) + self.tasks

    @property
    def feature_maps(self) -> list[list[tuple[int, int, int]]]:
        """For each image, its channels, height and width, and those after each convolution."""
        maps = []
        for leaf in self.observation.images.values():
            height, width = leaf.shape[-3:-1] if channels_last(leaf.shape) else leaf.shape[-2:]
            maps.append([(self.observation.frames * leaf.width // (height * width), height, width)])
            for channels, size, stride in self.convolutions:
                height, width = (height - size) // stride + 1, (width - size) // stride + 1
                maps[-1].append((channels, height, width))
        return maps

    @property
    def network_width(self) -> int:
        """What a network's first full layer reads, after any convolutions."""
        return self.width - self.observation.pixels + sum(math.prod(maps[-1]) for maps in self.feature_maps)

    def groups(self) -> dict[str, slice]:
        """Where each named part of the observation, and the task ID, lies among the inputs."""
        observation = self.observation
        widths = [
            *([(s.name, s.numbers) for s in self.spaces] or [(leaf.name, leaf.width) for leaf in observation.vectors]),
            *((leaf.name, leaf.width) for leaf in observation.symbols),
            *((leaf.name, observation.frames * leaf.width) for leaf in observation.images.values()),
            ("space_id", len(self.spaces)),
            ("task_id", self.tasks),
        ]
        groups, start = {}, 0
        for name, width in widths:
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
    def measure(rows: Tensor, counted: Tensor | None = None) -> Tensor:
        """The count, sum and sum of squares of [n, width] rows, where `counted` is 1. Measurements add up."""
        if counted is None:
            rows = rows.double()
            return torch.stack([rows.new_full(rows.shape[1:], len(rows)), rows.sum(0), rows.square().sum(0)])
        rows = rows.double() * counted
        return torch.stack([counted.double().sum(0), rows.sum(0), rows.square().sum(0)])

    def absorb(self, moments: Tensor) -> None:
        self.moments += moments
        mean, mean_square = self.moments[1:] / self.moments[0].clamp(min=1e-6)
        variance = mean_square - mean.square()
        self.mean.copy_(mean)
        # An input that is constant now may vary in a later task, so it keeps its own scale.
        self.scale.copy_(torch.where(variance > 1e-12 * (1 + mean_square), variance.rsqrt(), 1.0))

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) * self.scale).clamp(-_CLIP, _CLIP)


class Encoder(nn.Module):
    """Joins normalised numbers, one-hot symbols, images in [0, 1], and the one-hot space and task IDs, in that order.

    The task ID is last, so that weights keep their places when tasks are added to a run.
    """

    source: Tensor
    """For each input that is a number, its place in a stored observation."""
    owned: Tensor
    """By task, 1 for the numbers of its space."""
    space_id: Tensor
    actions: Tensor
    """By space, 1 for each action that it has."""

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self.spec = spec
        self.normaliser = Normaliser(spec.numbers)
        if spec.spaces:
            numbers, actions = (torch.tensor([getattr(s, key) for s in spec.spaces]) for key in ("numbers", "actions"))
            space_id = torch.eye(len(spec.spaces))[list(spec.space_of)]
            tables = {
                "source": torch.cat([torch.arange(space.numbers) for space in spec.spaces]),
                "owned": space_id.repeat_interleave(numbers, dim=1),
                "space_id": space_id,
                "actions": (torch.arange(int(actions.max())) < actions[:, None]).float(),
            }
            for name, table in tables.items():
                self.register_buffer(name, table, persistent=False)

    def forward(self, observation: Mapping[str, Tensor], task: Tensor) -> Tensor:
        """The observation's leading axes begin with those of `task`."""
        spec = self.spec.observation
        name, column = next(iter(spec.columns.items()))
        task = _spread(task, observation[name].shape[: -len(column.shape)])
        parts = []
        if spec.vectors and self.spec.spaces:
            parts.append(self.normaliser(observation[VECTOR][..., self.source]) * self.owned[task])
        elif spec.vectors:
            parts.append(self.normaliser(observation[VECTOR]))
        for index, size in enumerate(spec.symbol_sizes):
            parts.append(one_hot(observation[SYMBOLS][..., index], size))
        for name in spec.images:
            parts.append(observation[name].flatten(task.dim()) / 255)
        if self.spec.spaces:
            parts.append(self.space_id[task])
        if self.spec.tasks:
            parts.append(one_hot(task, self.spec.tasks))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]

    def measure(self, numbers: Tensor, task: Tensor, settled: Sequence[int]) -> Tensor:
        """What the normaliser may absorb of stored numbers: nothing of the spaces of the tasks that are `settled`."""
        if not self.spec.spaces:
            return self.normaliser.measure(numbers.flatten(end_dim=-2))
        counted = self.owned[_spread(task, numbers.shape[:-1]).flatten()]
        for index in settled:
            counted = counted * (1 - self.owned[index])
        return self.normaliser.measure(numbers.flatten(end_dim=-2)[:, self.source], counted)

    def available(self, inputs: Tensor) -> Tensor | None:
        """Which actions there are at these inputs. None if all are, everywhere."""
        if len({space.actions for space in self.spec.spaces}) < 2:
            return None
        return inputs[..., self.spec.groups()["space_id"]] @ self.actions > 0.5


def _spread(task: Tensor, leading: Sequence[int]) -> Tensor:
    return task.reshape(*task.shape, *[1] * (len(leading) - task.dim())).expand(leading).long()
