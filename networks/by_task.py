"""One acting policy that is made of several, each of which plays its own tasks."""

from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from habitus.core.settings import Settings
from habitus.networks.heads import distribution_over
from habitus.networks.policies import DISTRIBUTION, ActingPolicy, Decision, Policy, PolicySpec


class ByTaskSpec(Settings):
    policies: tuple[PolicySpec, ...]
    by_task: dict[int, int]
    """The policy that plays a task, where that is not the first."""


class ByTask(ActingPolicy):
    """None of them may have an LSTM. It gives no values, so it is for evaluation and for users, and not for actors."""

    spec_type = ByTaskSpec
    spec: ByTaskSpec

    def __init__(self, spec: ByTaskSpec, policies: Sequence[Policy] = ()) -> None:
        super().__init__(spec)
        self.policies = nn.ModuleList(policies or map(Policy, spec.policies))

    @classmethod
    def of(cls, usual: Policy, by_task: Mapping[int, Policy]) -> "ByTask":
        policies = [*dict.fromkeys([usual, *by_task.values()])]
        places = {task: policies.index(policy) for task, policy in by_task.items()}
        return cls(ByTaskSpec(policies=tuple(policy.spec for policy in policies), by_task=places), policies)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        chosen = [self.spec.by_task.get(index, 0) for index in task.tolist()]
        policies = {place: cast(Policy, self.policies[place]) for place in dict.fromkeys(chosen)}
        outputs = {at: one.distribution(one.preprocessor(observation, task)).parameters for at, one in policies.items()}
        parameters = torch.stack([outputs[place][row] for row, place in enumerate(chosen)])
        action = distribution_over(self.spec.policies[0].action, parameters).act(generator)
        return Decision(action, {DISTRIBUTION: parameters}, state)
