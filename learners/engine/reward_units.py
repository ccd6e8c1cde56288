"""Reward normalisation: each task's rewards are divided by their typical size, so that no setting depends on it."""

import torch
from torch import Tensor, nn

from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.engine.group import Group

_HEADROOM = 10
"""An untrained agent earns a small part of what it will, and a temperature that starts in those units is too low."""


class RewardUnits(nn.Module):
    """A task's unit is min(max |r|, 10 mean |r|), over the rewards of a step that are not 0, in all batches so far.

    To leave out the zeros keeps a rare reward at about 1. Until a task has given one, its unit is 1.
    """

    moments: Tensor
    """[count | sum | largest, tasks] of those rewards' absolute values."""
    units: Tensor

    def __init__(self, run: RunSpec, group: Group) -> None:
        super().__init__()
        self._run, self._group = run, group
        self._normalises = run.normalise.rewards == "per_task"
        declared = [(self._normalises and task.reward_unit) or 1.0 for task in run.tasks]
        self.register_buffer("moments", torch.zeros(3, len(declared), dtype=torch.float64), self._normalises)
        self.register_buffer("units", torch.tensor(declared), self._normalises)

    def of(self, task: Tensor | None) -> Tensor:
        """The unit of each of these tasks, or with None, of all."""
        return self.units if task is None else self.units.index_select(0, task.flatten()).view(task.shape)

    def measured(self, phase: PhaseSpec) -> list[int]:
        """Those of the phase's tasks whose unit is measured."""
        return [task for task in phase.weights if self._normalises and self._run.tasks[task].reward_unit is None]

    def start_phase(self, phase: PhaseSpec) -> None:
        """A task that drifts may have other units by now."""
        for task in (task for task in phase.weights if self._run.tasks[task].drifts):
            self.moments[:, task] = 0

    def measure(self, phase: PhaseSpec, reward: Tensor, task: Tensor) -> Tensor:
        """Takes in rewards of a step, whose leading axes are those of `task`.

        Returns what values in the old units are to be multiplied by, as a geometric mean over the phase's tasks.
        """
        measured = self.measured(phase)
        counted = torch.tensor([index in measured for index in range(len(self.units))])
        size, task = reward.reshape(task.numel(), -1).double().abs(), task.flatten()
        new = torch.zeros_like(self.moments)
        new[:2].index_add_(1, task, torch.stack([(size != 0).sum(1), size.sum(1)]))
        new[2].scatter_reduce_(0, task.long(), size.amax(1), "amax")
        by_learner = self._group.gather(new) * counted.to(new.device, non_blocking=True)
        known, before = self.moments[0] > 0, self.units.clone()
        self.moments[:2] += by_learner[:, :2].sum(0)
        self.moments[2] = self.moments[2].maximum(by_learner[:, 2].amax(0))
        count, total, largest = self.moments
        units = largest.minimum(_HEADROOM * total / count).clamp(min=torch.finfo().tiny)
        self.units.copy_(units.where(count > 0, before))
        return ((before.log() - self.units.log()) * known).sum().div(len(phase.weights)).exp()
