"""An ε-greedy policy over action values."""

from collections.abc import Mapping

import torch
from torch import Tensor

from habitus.core.settings import Settings
from habitus.core.spaces import ActionSpec
from habitus.networks.encoder import Encoder, InputSpec
from habitus.networks.policies import ActingPolicy, Decision
from habitus.networks.values import ActionValues


class GreedySpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    hidden: tuple[int, ...]
    layer_norm: bool


class Greedy(ActingPolicy):
    spec_type = GreedySpec
    spec: GreedySpec
    epsilon: Tensor

    def __init__(self, spec: GreedySpec, encoder: Encoder | None = None) -> None:
        super().__init__(spec)
        self.encoder = encoder or Encoder(spec.inputs)
        self.values = ActionValues(spec.inputs.width, spec.action, spec.hidden, layer_norm=spec.layer_norm)
        self.register_buffer("epsilon", torch.ones(()))

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        action = self.values.of_each_choice(self.encoder(observation, task))[0, ..., 0].argmax(-1)
        if generator is not None:
            random = torch.randint(self.spec.action.choices, action.shape, generator=generator)
            action = torch.where(torch.rand(action.shape, generator=generator) < self.epsilon, random, action)
        return Decision(action, {}, state)
