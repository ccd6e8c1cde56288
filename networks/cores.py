"""A long short-term memory (Hochreiter and Schmidhuber, 1997) over rows that may hold several episodes each."""

import torch
from torch import Tensor, nn

from habitus.networks.dropout import VariationalLinear


class Lstm(nn.Module):
    """A state is [..., output | cell]."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self._size = size
        self.driving, self.recurrent = nn.Linear(inputs, 4 * size), nn.Linear(size, 4 * size)

    def forward(self, inputs: Tensor, noise: Tensor | None, first: Tensor | None, stored: Tensor | None) -> Tensor:
        """The state after each step. All are [batch, time, ...].

        At time 0, and wherever `first` is true, the state before the step is that of `stored`, or else blank.
        `noise` has 8 × size numbers for each step, and samples the variational weights.
        """
        driving_noise, recurrent_noise = (None, None) if noise is None else noise.chunk(2, dim=-1)
        drives = self.driving(inputs) if driving_noise is None else self.driving(inputs, driving_noise)
        layer = self.recurrent
        recur = layer.repeated(noisy=noise is not None) if isinstance(layer, VariationalLinear) else layer
        stored = inputs.new_zeros(*inputs.shape[:2], 2 * self._size) if stored is None else stored
        states = [stored[:, 0]]
        for t, drive in enumerate(drives.unbind(1)):
            before = states[-1] if first is None else torch.where(first[:, t, None], stored[:, t], states[-1])
            output, cell = before.chunk(2, dim=-1)
            total = drive + (recur(output) if recurrent_noise is None else recur(output, recurrent_noise[:, t]))
            gates, news = total.split([3 * self._size, self._size], dim=-1)
            write, keep, read = gates.sigmoid().chunk(3, dim=-1)
            cell = torch.addcmul(keep * cell, write, news.tanh())
            states.append(torch.cat([read * cell.tanh(), cell], dim=-1))
        return torch.stack(states[1:], dim=1)
