"""From stored observations to network inputs."""

import math
from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor, nn

from habitus.core.errors import InputError, suggest
from habitus.core.settings import Settings, rebuilt
from habitus.core.spaces import FORBIDDEN, HISTORY, SYMBOLS, VECTOR, ObservationSpec
from habitus.core.specs import Convolutions, RunSpec
from habitus.networks.distributions import one_hot
from habitus.networks.normaliser import CLIP, Normaliser, of_task

_MASK, _HISTORY = "forbidden_actions", "step_history"
_BY_TASK = ("by_task", "image_scales")


class Space(Settings):
    name: str
    """That of its first task."""
    numbers: int
    actions: int
    lacks: tuple[int, ...] = ()
    """The places in a compound action that it has no use for."""


class InputSpec(Settings):
    observation: ObservationSpec
    tasks: int = 0
    """The width of the one-hot task ID; 0 if the networks are not told the task."""
    spaces: tuple[Space, ...] = ()
    """Empty unless there are several. Each then has inputs for its own numbers, and one that says it is in use."""
    space_of: tuple[int, ...] = ()
    """By task."""
    convolutions: Convolutions = ()
    history_size: int = 0
    normalised: bool = True
    """Whether numbers are standardised."""
    normalised_tasks: int = 0
    """How many tasks may have statistics of their own."""
    image_scale: float | None = 255.0
    """What an image's values are divided by. None: it is measured."""

    @classmethod
    def of(cls, run: RunSpec) -> "InputSpec":
        several = {task.space: task for task in run.spaces} if len(run.spaces) > 1 else {}
        return cls(
            observation=run.observation,
            tasks=len(run.tasks) if run.task_input else 0,
            spaces=tuple(
                Space(
                    name=task.name,
                    numbers=task.observation.vector_width,
                    actions=task.action.width,
                    lacks=task.action.lacks,
                )
                for task in several.values()
            ),
            space_of=tuple(list(several).index(task.space) for task in run.tasks if several),
            convolutions=run.convolutions,
            history_size=run.history_size,
            normalised=run.normalise.observations != "none",
            normalised_tasks=len(run.tasks) * (run.normalise.observations in ("auto", "per_task")),
            image_scale=run.image_scale if run.observation.images else 255.0,
        )

    def unscaled(self) -> "InputSpec":
        """For inputs that are the observation as it is, with no task ID."""
        return rebuilt(self, tasks=0, normalised=False, normalised_tasks=0, image_scale=1.0)

    @property
    def standardises_pixels(self) -> bool:
        """Without convolutions, an image is so many numbers."""
        return self.image_scale is None and self.normalised and not self.convolutions

    @property
    def measures_images(self) -> bool:
        """Whether each image is divided by about the largest value that its task has shown."""
        return self.image_scale is None and not self.standardises_pixels

    @property
    def numbers(self) -> int:
        return sum(space.numbers for space in self.spaces) or self.observation.vector_width

    @property
    def history_width(self) -> int:
        observation = self.observation
        return observation.history * (observation.width - observation.pixels + observation.history_actions + 2)

    @property
    def width(self) -> int:
        seen = self.numbers + self.observation.width - self.observation.vector_width
        return seen + self.observation.mask_width + self.history_width + len(self.spaces) + self.tasks

    @property
    def feature_maps(self) -> list[list[tuple[int, int, int]]]:
        """For each image, its channels, height and width, and those after each convolution."""
        maps = []
        for leaf in self.observation.images.values():
            height, width, channels = leaf.sides
            maps.append([(self.observation.frames * channels, height, width)])
            for channels, size, stride in self.convolutions:
                height, width = (height - size) // stride + 1, (width - size) // stride + 1
                maps[-1].append((channels, height, width))
        return maps

    @property
    def network_width(self) -> int:
        """What a network's first full layer reads, after any convolutions, and any GRU over the history."""
        encoded = self.history_size + sum(math.prod(maps[-1]) for maps in self.feature_maps)
        return self.width - self.observation.pixels - self.history_width + encoded

    def groups(self) -> dict[str, slice]:
        """Where each named part of the observation, and the task ID, lies among the inputs."""
        observation = self.observation
        widths = [
            *([(s.name, s.numbers) for s in self.spaces] or [(leaf.name, leaf.width) for leaf in observation.vectors]),
            *((leaf.name, leaf.width) for leaf in observation.symbols),
            *((leaf.name, observation.frames * leaf.width) for leaf in observation.images.values()),
            (_MASK, observation.mask_width),
            (_HISTORY, self.history_width),
            ("space_id", len(self.spaces)),
            ("task_id", self.tasks),
        ]
        groups, start = {}, 0
        for name, width in widths:
            if width:
                groups[name] = slice(start, start + width)
            start += width
        return groups

    def torso_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each of those groups after any convolutions. An image that has none keeps its own."""
        shapes: dict[str, tuple[int, ...]] = {name: (at.stop - at.start,) for name, at in self.groups().items()}
        shapes |= {leaf.name: leaf.shape or (1,) for leaf in self.observation.vectors if leaf.width and not self.spaces}
        for leaf, maps in zip(self.observation.images.values(), self.feature_maps, strict=True):
            shapes[leaf.name] = (math.prod(maps[-1]),) if self.convolutions else (self.observation.frames, *leaf.shape)
        shapes |= {_HISTORY: (self.history_size,)} if self.history_size else {}
        # Two parts may have one name, as a task called task_id has with the ID.
        whole = sum(map(math.prod, shapes.values())) == self.network_width
        return shapes if whole else {"inputs": (self.network_width,)}

    def indices_of(self, name: str) -> range:
        """The inputs of a group, or the single one that `group.index` names."""
        groups, (part, _, index) = (
            {n: range(at.start, at.stop) for n, at in self.groups().items()},
            name.rpartition("."),
        )
        if name in groups:
            return groups[name]
        if part not in groups:
            raise InputError(f"{name}, which is no input of this run. {suggest(name, groups)}")
        if not (index.isdecimal() and int(index) < len(groups[part])):
            raise InputError(f"{name}, but the inputs of {part} are 0 to {len(groups[part]) - 1}.")
        return groups[part][int(index) : int(index) + 1]


class Preprocessor(nn.Module):
    """Joins normalised numbers, one-hot symbols, scaled images, the mask, the history, and the space and task IDs.

    The task ID is last, so that weights keep their places when tasks are added to a run.
    """

    source: Tensor
    """For each input that is a number, its place in a stored observation."""
    owned: Tensor
    """By task, 1 for the numbers of its space."""
    space_id: Tensor
    actions: Tensor
    """By space, 1 for each action that it has."""
    image_scales: Tensor
    """[images, 1 + tasks] divisors."""

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self.spec = spec
        self.normaliser = Normaliser(spec.numbers, spec.normalised_tasks * bool(spec.numbers))
        self.pixel_normaliser = (
            Normaliser(spec.observation.pixels, spec.normalised_tasks) if spec.standardises_pixels else None
        )
        if spec.measures_images:
            self.register_buffer(
                "image_scales", torch.full((len(spec.observation.images), 1 + spec.normalised_tasks), 255.0)
            )
        if spec.spaces:
            numbers, actions = (torch.tensor([getattr(s, key) for s in spec.spaces]) for key in ("numbers", "actions"))
            space_id = torch.eye(len(spec.spaces))[list(spec.space_of)]
            tables = {
                "source": torch.cat([torch.arange(space.numbers) for space in spec.spaces]),
                "owned": space_id.repeat_interleave(numbers, dim=1),
                "space_id": space_id,
                "actions": (torch.arange(int(actions.max())) < actions[:, None]).float(),
            }
            for row, space in zip(tables["actions"], spec.spaces, strict=True):
                row[list(space.lacks)] = 0
            for name, table in tables.items():
                self.register_buffer(name, table, persistent=False)

    def forward(self, observation: Mapping[str, Tensor], task: Tensor) -> Tensor:
        """The observation's leading axes begin with those of `task`."""
        spec, task = self.spec.observation, self.task_of_each(observation, task)
        parts = []
        if spec.vectors:
            numbers = observation[VECTOR][..., self.source] if self.spec.spaces else observation[VECTOR]
            numbers = self.normaliser(numbers, task) if self.spec.normalised else numbers
            parts.append(numbers * self.owned[task] if self.spec.spaces else numbers)
        for index, size in enumerate(spec.symbol_sizes):
            parts.append(one_hot(observation[SYMBOLS][..., index], size))
        parts += self._scaled([observation[name].flatten(task.dim()) for name in spec.images], task)
        if spec.mask_width:
            parts.append(observation[FORBIDDEN].float())
        if spec.history:
            parts.append(self._history(observation[HISTORY], task))
        if self.spec.spaces:
            parts.append(self.space_id[task])
        if self.spec.tasks:
            parts.append(one_hot(task, self.spec.tasks))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]

    @cached_property
    def differs_by_task(self) -> bool:
        """Of one that no longer changes: whether some task has statistics of its own."""
        tables = [table for name, table in self.named_buffers() if name.endswith(_BY_TASK)]
        return not all(torch.allclose(table, table[..., :1], rtol=1e-3, atol=0) for table in tables)

    @torch.no_grad()
    def follow(self, source: "Preprocessor", tasks: Tensor) -> None:
        """Takes over the statistics of `source`, but a task's own only where `tasks` is true."""
        for (name, ours), theirs in zip(self.named_buffers(), source.buffers(), strict=True):
            by_task = name.endswith(_BY_TASK)
            ours.copy_(theirs.where(nn.functional.pad(tasks, (1, 0)), theirs[..., :1]) if by_task else theirs)

    def translate(self, inputs: Tensor, task: Tensor, source: "Preprocessor") -> Tensor:
        """What it makes of the observations that `source` has made these `inputs` of. `task` has one for each."""
        spec = self.spec
        if not spec.normalised_tasks:
            return inputs
        start = spec.numbers + sum(spec.observation.symbol_sizes)
        numbers, symbols, pixels, ids = inputs.tensor_split([spec.numbers, start, start + spec.observation.pixels], -1)
        if spec.numbers:
            numbers = self.normaliser.translate(numbers, task, source.normaliser)
            numbers = numbers * self.owned[task] if spec.spaces else numbers
        if spec.numbers and spec.history_width:
            mask, history, ids = ids.split([spec.observation.mask_width, spec.history_width, spec.tasks], -1)
            seen, rest = history.unflatten(-1, (spec.observation.history, -1)).tensor_split([spec.numbers], -1)
            seen = self.normaliser.translate(seen, task[..., None], source.normaliser) * rest[..., -1:]
            ids = torch.cat([mask, torch.cat([seen, rest], -1).flatten(-2), ids], -1)
        if self.pixel_normaliser and source.pixel_normaliser:
            pixels = self.pixel_normaliser.translate(pixels, task, source.pixel_normaliser)
        if spec.measures_images:
            ratios = of_task(source.image_scales / self.image_scales, task).split(1, dim=-1)
            images = pixels.split(
                [spec.observation.frames * leaf.width for leaf in spec.observation.images.values()], -1
            )
            pixels = torch.cat([image * ratio for image, ratio in zip(images, ratios, strict=True)], -1).clamp(
                -CLIP, CLIP
            )
        return torch.cat([numbers, symbols, pixels, ids], dim=-1)

    def clipped(self, inputs: Tensor, task: Tensor) -> Tensor:
        """For each input, the share of these rows, of those that have it, in which it is clipped."""
        spec = self.spec
        shares = (inputs.abs() >= CLIP).flatten(end_dim=-2).float().mean(0)
        numbers, others = shares.tensor_split([spec.numbers])
        if spec.spaces:
            numbers = numbers / self.owned.index_select(0, task.flatten()).mean(0).clamp(min=1e-6)
        return torch.cat([numbers * spec.normalised, others * (spec.image_scale is None)])

    def task_of_each(self, observation: Mapping[str, Tensor], task: Tensor) -> Tensor:
        """`task`, spread over all the leading axes of the observation."""
        name, column = next(iter(self.spec.observation.columns.items()))
        leading = observation[name].shape[: -len(column.shape)]
        return task.reshape(*task.shape, *[1] * (len(leading) - task.dim())).expand(leading).long()

    def available(self, inputs: Tensor) -> Tensor | None:
        """Which actions there are at these inputs. None if all are, everywhere."""
        legal = inputs[..., self.spec.groups()[_MASK]] < 0.5 if self.spec.observation.mask_width else None
        if len({(space.actions, space.lacks) for space in self.spec.spaces}) < 2:
            return legal
        owned = inputs[..., self.spec.groups()["space_id"]] @ self.actions > 0.5
        return owned if legal is None else owned & legal

    def _history(self, steps: Tensor, task: Tensor) -> Tensor:
        """A reward is read as sign(r) log(1 + |r|), which suits any size and needs no statistics."""
        spec = self.spec.observation
        widths = [spec.vector_width, len(spec.symbol_sizes), spec.history_actions, 1, 1]
        numbers, symbols, action, reward, real = steps.split(widths, -1)
        if spec.vectors and self.spec.normalised:
            numbers = self.normaliser(numbers, task[..., None])
        seen = [numbers, *(one_hot(symbols[..., at], size) for at, size in enumerate(spec.symbol_sizes))]
        return (torch.cat([*seen, action, reward.sign() * reward.abs().log1p(), real], -1) * real).flatten(-2)

    def _scaled(self, images: list[Tensor], task: Tensor) -> list[Tensor]:
        if self.pixel_normaliser:
            return [self.pixel_normaliser(torch.cat(images, dim=-1), task)]
        if self.spec.image_scale:
            return [image.to(torch.float32, copy=True).div_(self.spec.image_scale) for image in images]
        scales = of_task(self.image_scales, task)
        return [
            image.to(torch.float32, copy=True).div_(scales[..., at, None]).clamp_(-CLIP, CLIP)
            for at, image in enumerate(images)
        ]
