"""Measures observations for the preprocessor, so that each task is well scaled and stored networks keep their meaning.

The shared statistics of an input are those of the first phase that has it. A task keeps them as far as they fit it,
so related tasks look alike to every network. Only the tasks of the present phase are measured, so no network ever
sees an earlier task differently.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from habitus.core.spaces import VECTOR
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.engine.group import Group
from habitus.networks.normaliser import NOISE, ROUNDING, Normaliser, mean_and_deviation
from habitus.networks.preprocessor import Preprocessor

_NARROWEST, _WIDEST, _FURTHEST = 1 / 5, 4.0, 4.0
"""The shared statistics fit a task whose deviation and mean, in shared deviations, are within these.

Two halves of a range lie 3.5 of their deviations apart, and a policy for both has to see which half it is in.
"""
_FURTHEST_CONSTANT = 2.0
_SCALE_RAMP, _SHIFT_RAMP = 3.0, 2.0
"""This many times past a limit, a task has wholly its own. In between, an input changes smoothly as it is measured."""


def fitted(moments: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """The [mean | scale] for a task with these `moments`: the shared `mean` and `scale`, as far as they fit it."""
    own_mean, deviation = mean_and_deviation(moments)
    varies = deviation > 0
    log_width = (deviation * scale).where(varies, 1).log()
    excess = torch.maximum(log_width - math.log(_WIDEST), math.log(_NARROWEST) - log_width)
    rescaled = (excess / math.log(_SCALE_RAMP)).clamp(0, 1)
    own_scale, offset = scale * (-log_width * rescaled).exp(), (own_mean - mean) * scale
    # The narrower a task is, the more an offset hides how it varies.
    distance = offset.abs() * (-log_width.clamp(max=0)).exp()
    kept = ((_SHIFT_RAMP - distance / _FURTHEST) / (_SHIFT_RAMP - 1)).clamp(0, 1) * (1 - rescaled)
    # A constant may be all that tells this task from another, so far ones are drawn in but keep their order.
    beyond = (offset.abs() / _FURTHEST_CONSTANT).clamp(min=1).log() / 2
    drawn_in = offset.clamp(-_FURTHEST_CONSTANT, _FURTHEST_CONSTANT) + offset.sign() * beyond
    offset = torch.where(varies, kept * offset, drawn_in)
    return torch.stack([(own_mean - offset / own_scale).where(moments[0] > 0, mean), own_scale])


class _Measurer(nn.Module):
    """Feeds one normaliser."""

    moments: Tensor
    """[count | sum | sum of squares, width, tasks]."""
    departures: Tensor
    """For an input that was constant in its first phase: the count and the sum of squared distances from that
    constant, over the first phase in which it has other values. They give it a scale, and leave the constant at 0."""
    scaled: Tensor
    """Whether that phase is over."""

    def __init__(self, normaliser: Normaliser) -> None:
        super().__init__()
        self._normaliser = [normaliser]  # In a list, it is not saved a second time.
        if normaliser.tasks:
            self.register_buffer("moments", normaliser.moments.new_zeros(*normaliser.moments.shape, normaliser.tasks))
            self.register_buffer("departures", torch.zeros_like(normaliser.moments[:2]))
            self.register_buffer("scaled", torch.zeros_like(normaliser.mean, dtype=torch.bool))

    def start_phase(self, afresh: list[int]) -> None:
        if self._normaliser[0].tasks:
            self.moments[..., afresh] = 0
            self.scaled |= self.departures[0] > 0

    def absorb(self, moments: Tensor, settled: Tensor) -> None:
        """`moments` are by task. Inputs that are `settled` keep their shared statistics."""
        normaliser, (count, total, squares) = self._normaliser[0], (pooled := moments.sum(-1))
        normaliser.absorb(pooled * ~settled)
        if normaliser.tasks:
            self.moments += moments
            mean, deviation = mean_and_deviation(normaliser.moments)
            distances = squares - 2 * mean * total + count * mean.square()
            departs = settled & (deviation == 0) & ~self.scaled & (distances > ROUNDING * squares + NOISE * count)
            self.departures += torch.stack([count, distances]) * departs
            count, distances = self.departures
            normaliser.scale.copy_((count / distances).sqrt().where(count > 0, normaliser.scale))
        self.refresh()

    def refresh(self) -> None:
        normaliser = self._normaliser[0]
        if normaliser.tasks:
            mean, scale = (shared.double()[:, None] for shared in (normaliser.mean, normaliser.scale))
            normaliser.by_task.copy_(fitted(nn.functional.pad(self.moments, (1, 0)), mean, scale))


class ObservationStatistics(nn.Module):
    brightest: Tensor
    """[images, tasks]: the largest value that each task has shown."""
    inherited_scales: Tensor
    """[images, 1]: the shared divisors of the run that the default policy came from, or 0."""

    def __init__(self, run: RunSpec, preprocessor: Preprocessor, group: Group) -> None:
        super().__init__()
        self._run, self._preprocessor, self._group = run, [preprocessor], group
        self.numbers = (
            _Measurer(preprocessor.normaliser) if preprocessor.spec.normalised and run.observation.vectors else None
        )
        self.pixels = _Measurer(preprocessor.pixel_normaliser) if preprocessor.pixel_normaliser else None
        if preprocessor.spec.measures_images:
            self.register_buffer("brightest", torch.zeros(len(run.observation.images), len(run.tasks)))
            self.register_buffer("inherited_scales", torch.zeros(len(run.observation.images), 1))

    def start_phase(self, phase: PhaseSpec) -> None:
        """A task that drifts may have other units by now."""
        afresh = [task for task in phase.weights if self._run.tasks[task].drifts]
        for measurer in filter(None, (self.numbers, self.pixels)):
            measurer.start_phase(afresh)

    def inherit(self) -> None:
        """The preprocessor has been given another run's statistics, which are to be the shared ones."""
        if self._preprocessor[0].spec.measures_images:
            self.inherited_scales.copy_(self._preprocessor[0].image_scales[:, :1])
        self.refresh()

    def refresh(self) -> None:
        """Gives the preprocessor what follows from the measurements, for tasks that the run has gained too."""
        for measurer in filter(None, (self.numbers, self.pixels)):
            measurer.refresh()
        if self._preprocessor[0].spec.measures_images:
            # Whole bits, so that the divisor seldom moves, and is 255 for nearly every image.
            divisors = (self.brightest + 1).log2().ceil().exp2() - 1
            divisors = divisors.where(self.brightest >= 1, self.brightest.log2().ceil().exp2())
            first = torch.stack([divisors[:, task] for task in self._run.phases[0].weights], 1).amax(1, keepdim=True)
            first = self.inherited_scales.where(self.inherited_scales > 0, first.where(first > 0, 255))
            divisors = divisors.where((divisors > first) | ((divisors > 0) & (divisors < first / 4)), first)
            scales = self._preprocessor[0].image_scales
            scales.copy_(torch.cat([first, divisors], dim=1)[:, : scales.shape[1]])

    def measure(self, phase: PhaseSpec, columns: Mapping[str, Tensor]) -> None:
        """Takes in stored observations, whose leading axes begin with those of their `task`."""
        run, preprocessor = self._run, self._preprocessor[0]
        earlier = {task for earlier_phase in run.phases[: phase.index] for task in earlier_phase.weights}
        known = {run.tasks[task].space for task in earlier}
        if not preprocessor.spec.normalised_tasks and all(run.tasks[task].space in known for task in phase.weights):
            return
        task = preprocessor.task_of_each(columns, columns["task"]).flatten()
        present = self._flags(phase.weights, task.device)
        if self.numbers:
            numbers = columns[VECTOR].flatten(end_dim=-2)
            if preprocessor.spec.spaces:
                owned = preprocessor.owned.T > 0
                moments = self._moments(numbers[:, preprocessor.source], task) * owned
                settled = (owned & self._flags(earlier, task.device)).any(1)
            else:
                moments, settled = self._moments(numbers, task), present.new_full((), bool(earlier))
            self.numbers.absorb(moments * present, settled)
        images = [columns[name].reshape(len(task), -1) for name in run.observation.images]
        if self.pixels:
            moments = self._moments(torch.cat(images, dim=-1), task)
            self.pixels.absorb(moments * present, present.new_full((), bool(earlier)))
        if preprocessor.spec.measures_images:
            seen = torch.stack(
                [(image.abs() if image.is_floating_point() else image).amax(1).float() for image in images]
            )
            largest = torch.zeros_like(self.brightest).scatter_reduce(1, task.expand_as(seen), seen, "amax")
            # Several learners take the mean of their largest, which is near enough once it is rounded up.
            self.brightest.copy_(self.brightest.maximum(self._group.mean([largest])[0] * present))
            self.refresh()

    def _moments(self, rows: Tensor, task: Tensor) -> Tensor:
        rows, tasks = rows.double(), len(self._run.tasks)
        sums = [rows.new_zeros(tasks, powers.shape[1]).index_add_(0, task, powers) for powers in (rows, rows.square())]
        count = rows.new_zeros(tasks).index_add_(0, task, rows.new_ones(len(task)))
        return self._group.mean([torch.stack([count[:, None].expand_as(sums[0]), *sums]).mT])[0]

    def _flags(self, tasks: Mapping[int, float] | set[int], device: torch.device) -> Tensor:
        flags = torch.tensor([index in tasks for index in range(len(self._run.tasks))])
        return flags.to(device, non_blocking=True)
