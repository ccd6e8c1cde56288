"""An ε-greedy policy over action values."""

from collections.abc import Mapping

import torch
from torch import Tensor

from habitus.core.actions import ActionSpec
from habitus.core.settings import Settings
from habitus.networks.critics import Critic
from habitus.networks.distributions import Categorical
from habitus.networks.policies import ActingPolicy, Decision
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.torsos import AnyNetwork


class GreedySpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    network: AnyNetwork
    outputs: int = 1
    """For each action. Their mean is its value, as with quantiles."""
    support: tuple[float, ...] = ()
    """If given, the outputs are the logits of a distribution over these values."""


class GreedyPolicy(ActingPolicy):
    spec_type = GreedySpec
    spec: GreedySpec
    epsilon: Tensor
    support: Tensor

    def __init__(self, spec: GreedySpec, preprocessor: Preprocessor | None = None) -> None:
        super().__init__(spec)
        self.preprocessor = preprocessor or Preprocessor(spec.inputs)
        self.values = Critic(spec.inputs, spec.action, spec.network, outputs=spec.outputs)
        self.register_buffer("support", torch.tensor(spec.support), persistent=False)
        self.register_buffer("epsilon", torch.ones(()))

    def set_epsilon(self, epsilon: float) -> None:
        """Sets the probability of a random action when it explores, which is 1 at first."""
        self.epsilon.fill_(epsilon)

    def action_values(self, inputs: Tensor) -> Tensor:
        """[batch, actions], with −∞ for each action that is not available."""
        return self.masked(self._expected(inputs), inputs)

    def distribution(self, inputs: Tensor, noise: Tensor | None = None, first: Tensor | None = None) -> Categorical:
        """The softmax of the values, which stands for the policy where one is to be retained."""
        return Categorical(self._expected(inputs).log_softmax(-1)).masked(self.preprocessor.available(inputs))

    def acting_parameters(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def masked(self, values: Tensor, inputs: Tensor) -> Tensor:
        """These [batch, actions] values, with −∞ for each action that is not available."""
        available = self.preprocessor.available(inputs)
        return values if available is None else values.where(available, -torch.inf)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        inputs = self.preprocessor(observation, task)
        values = self.action_values(inputs)
        action = values.argmax(-1)
        if generator is not None:
            random = self.masked(torch.rand(values.shape, generator=generator), inputs).argmax(-1)
            action = torch.where(torch.rand(action.shape, generator=generator) < self.epsilon, random, action)
        return Decision(action, {}, state)

    def _expected(self, inputs: Tensor) -> Tensor:
        outputs = self.values.of_each_action(inputs)[0]
        return outputs.softmax(-1) @ self.support if self.spec.support else outputs.mean(-1)
