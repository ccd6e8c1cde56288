"""A long short-term memory (Hochreiter and Schmidhuber, 1997) over rows that may hold several episodes each."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from habitus.networks.dropout import VariationalLinear


class Lstm(nn.Module):
    """A state is [..., output | cell]."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self._size = size
        self.driving, self.recurrent = nn.Linear(inputs, 4 * size), nn.Linear(size, 4 * size)

    def forward(
        self,
        inputs: Tensor,
        noise: Tensor | None,
        first: Tensor | None,
        stored: Tensor | None,
        passes: int = 1,
        unsure: Callable[[Tensor, int], Tensor] | None = None,
    ) -> Tensor:
        """The state after each step. All are [batch, time, ...].

        At time 0, and wherever `first` is true, the state before the step is that of `stored`, or else blank.
        `noise` samples the variational weights. A step's input is shown again, up to `passes` times in all, in the rows
        that are `unsure`, given their output and the time.
        """
        drives, recur = self._layers(inputs, noise)
        stored = inputs.new_zeros(*inputs.shape[:2], 2 * self._size) if stored is None else stored
        states = [stored[:, 0]]
        for t, drive in enumerate(drives.unbind(1)):
            before = states[-1] if first is None else torch.where(first[:, t, None], stored[:, t], states[-1])
            state = self._step(drive, before, partial(recur, t))
            for _ in range(passes - 1):
                assert unsure
                again = unsure(state[:, : self._size].detach(), t)
                state = torch.where(again[:, None], self._step(drive, state, partial(recur, t)), state)
            states.append(state)
        return torch.stack(states[1:], dim=1)

    def _step(self, drive: Tensor, before: Tensor, recur: Callable[[Tensor], Tensor]) -> Tensor:
        output, cell = before.chunk(2, dim=-1)
        gates, news = (drive + recur(output)).split([3 * self._size, self._size], dim=-1)
        write, keep, read = gates.sigmoid().chunk(3, dim=-1)
        cell = torch.addcmul(keep * cell, write, news.tanh())
        return torch.cat([read * cell.tanh(), cell], dim=-1)

    def _layers(self, inputs: Tensor, noise: Tensor | None) -> tuple[Tensor, Callable[[int, Tensor], Tensor]]:
        """What the inputs add at each step, and what the last output does at a time."""
        layer = self.recurrent
        if noise is None or not isinstance(layer, VariationalLinear):
            drives = self.driving(inputs)
            plain = layer.repeated(noisy=False) if isinstance(layer, VariationalLinear) else layer
            return drives, lambda t, output: plain(output)
        driving, recurrent = noise.split([noise.shape[-1] - layer.noise_width, layer.noise_width], dim=-1)
        drives = self.driving(inputs, driving)
        if layer.held:
            held = layer.sampled(recurrent)
            return drives, lambda t, output: held(output)
        noisy = layer.repeated(noisy=True)
        return drives, lambda t, output: noisy(output, recurrent[:, t])
