"""An ε-greedy policy over action values."""

from collections.abc import Mapping

import torch
from torch import Tensor

from habitus.core.settings import Settings
from habitus.core.spaces import ActionSpec
from habitus.networks.distributions import Categorical
from habitus.networks.policies import ActingPolicy, Decision
from habitus.networks.preprocessor import InputSpec, Preprocessor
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

    def __init__(self, spec: GreedySpec, encoder: Preprocessor | None = None) -> None:
        super().__init__(spec)
        self.encoder = encoder or Preprocessor(spec.inputs)
        self.values = ActionValues(spec.inputs, spec.action, spec.hidden, layer_norm=spec.layer_norm)
        self.register_buffer("epsilon", torch.ones(()))

    def distribution(self, inputs: Tensor, noise: Tensor | None = None, first: Tensor | None = None) -> Categorical:
        """The softmax of the values, which stands for the policy where one is to be retained."""
        return Categorical(self.values.of_each_choice(inputs)[0, ..., 0].log_softmax(-1)).masked(
            self.encoder.available(inputs)
        )

    def best(self, values: Tensor, inputs: Tensor) -> Tensor:
        """The available action with the highest of these [batch, choices] values."""
        available = self.encoder.available(inputs)
        return (values if available is None else values.where(available, -torch.inf)).argmax(-1)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        inputs = self.encoder(observation, task)
        values = self.values.of_each_choice(inputs)[0, ..., 0]
        action = self.best(values, inputs)
        if generator is not None:
            random = self.best(torch.rand(values.shape, generator=generator), inputs)
            action = torch.where(torch.rand(action.shape, generator=generator) < self.epsilon, random, action)
        return Decision(action, {}, state)
