"""The forward-backward representation (Touati and Ollivier, 2021): a policy for every reward, in one network."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from habitus.core.actions import ActionSpec
from habitus.core.settings import Settings
from habitus.networks.critics import Critic
from habitus.networks.layers import mlp
from habitus.networks.policies import Aimable, Decision
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.torsos import Mlp


class ForwardBackwardSpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    hidden: tuple[int, ...]
    width: int
    tasks: int


class ForwardBackward(Aimable):
    """F(s, a, z) · B(s') is the density of visits to s' under the policy for goal z, which maximises F · z."""

    spec_type = ForwardBackwardSpec
    spec: ForwardBackwardSpec
    goals: Tensor
    """By task, the mean of reward · B."""

    def __init__(self, spec: ForwardBackwardSpec, preprocessor: Preprocessor | None = None) -> None:
        super().__init__(spec)
        self.preprocessor, self._seen = preprocessor or Preprocessor(spec.inputs), spec.inputs.observation.width
        network = Mlp(hidden=spec.hidden, normalisation="layer")
        self.ahead = Critic(spec.width + self._seen, spec.action, network, outputs=spec.width)
        self.behind = mlp(self._seen, *spec.hidden, spec.width)
        self.register_buffer("goals", torch.zeros(spec.tasks, spec.width))

    def futures(self, inputs: Tensor, goal: Tensor) -> Tensor:
        """F, as [batch, action, width]. Only the goal's direction counts."""
        return self.ahead.of_each_action(torch.cat([functional.normalize(goal), inputs[:, : self._seen]], dim=-1))[0]

    def embed(self, inputs: Tensor) -> Tensor:
        """B."""
        embedded: Tensor = self.behind(inputs[..., : self._seen])
        return embedded

    def best(self, futures: Tensor, goal: Tensor, inputs: Tensor) -> Tensor:
        values, available = (futures * goal[:, None]).sum(-1), self.preprocessor.available(inputs)
        return (values if available is None else values.where(available, -torch.inf)).argmax(-1)

    def aim(self, observation: Mapping[str, Tensor], task: Tensor, rewards: Tensor) -> None:
        self.goals[:] = rewards @ self.embed(self.preprocessor(observation, task)) / len(rewards)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        goal, inputs = self.goals[task], self.preprocessor(observation, task)
        return Decision(self.best(self.futures(inputs, goal), goal, inputs), {}, state)
