"""The noise of updates. It depends on the count of updates alone, so no generator's state ties a run to a device."""

from collections.abc import Mapping

import torch
from torch import Tensor

from habitus.learners.engine.group import Group
from habitus.learners.engine.parts import Needs

_APART = 2**31
"""Added to the seed of torch's own generator, so that it draws other numbers than the noise has."""


class Noise:
    def __init__(self, seed: int, group: Group, on_host: bool = False) -> None:
        self._device = torch.device("cpu") if on_host else group.device
        self._seed, self._group, self._generator = seed, group, torch.Generator(self._device)
        self.draws = 0
        """How many updates have had theirs."""

    def seed_torch(self) -> None:
        """Whatever a user's code draws in the next update is then the same on every learner, and in every run."""
        torch.manual_seed(self._seed + self.draws + _APART)

    def draw(self, needs: Mapping[str, Needs]) -> dict[str, dict[str, Tensor]]:
        """That of the next update, by role and name."""
        self._generator.manual_seed(self._seed + self.draws)
        self.draws += 1
        return {role: {name: self._rows(*shape) for name, shape in needs[role].noise.items()} for role in needs}

    def _rows(self, rows: int, width: int) -> Tensor:
        """This learner's share of what all learners draw alike."""
        group = self._group
        share = -(-rows // group.size)
        noise = torch.randn(share * group.size, width, generator=self._generator, device=self._device).to(group.device)
        return noise if group.size == 1 else noise[group.rank * share : (group.rank + 1) * share]
