"""A GRU (Cho et al., 2014) that infers a context from an episode's last steps, as in 3RL (Caccia et al., 2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.networks.preprocessor import InputSpec


class HistoryEncoder(nn.Module):
    """Replaces the history among a network's inputs with the GRU's last state, in the precision of the inputs."""

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self._steps, self._size, self._width = spec.observation.history, spec.history_size, spec.history_width
        self._after = len(spec.spaces) + spec.tasks

        def drawn(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(3 * self._size, *shape).uniform_(-1, 1) * self._size**-0.5)

        self.driving, self.recurrent = drawn(self._width // self._steps), drawn(self._size)
        self.driving_bias, self.recurrent_bias = drawn(), drawn()

    def forward(self, inputs: Tensor) -> Tensor:
        before, history, after = inputs.split(
            [inputs.shape[-1] - self._width - self._after, self._width, self._after], -1
        )
        driving, driving_bias, recurrent, bias = (
            weight.to(inputs.dtype) for weight in (self.driving, self.driving_bias, self.recurrent, self.recurrent_bias)
        )
        steps = history.reshape(-1, self._steps, self._width // self._steps).transpose(0, 1)
        state, parts = inputs.new_zeros(steps.shape[1], self._size), [2 * self._size, self._size]
        for drive in functional.linear(steps, driving, driving_bias).unbind():
            (gates, news), (own_gates, own) = (
                drive.split(parts, -1),
                functional.linear(state, recurrent, bias).split(parts, -1),
            )
            reset, keep = (gates + own_gates).sigmoid().chunk(2, -1)
            candidate = (news + reset * own).tanh()
            state = candidate + keep * (state - candidate)
        return torch.cat([before, state.reshape(*inputs.shape[:-1], -1), *[after] * bool(self._after)], -1)
