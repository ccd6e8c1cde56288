"""One acting policy that is made of several, each of which plays its own tasks."""

from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from habitus.core.settings import Settings
from habitus.networks.heads import distribution_over
from habitus.networks.policies import DISTRIBUTION, ActingPolicy, Decision, Policy, PolicySpec


class Dispatching(ActingPolicy):
    """Has several networks, and chooses one for each row by its task."""

    fixed_task: int | None = None
    """If given, it is that of every row, so no tensor is read. An exported program needs that."""

    def place_of(self, task: int) -> int:
        raise NotImplementedError

    def outputs(
        self, places: set[int], observation: Mapping[str, Tensor], task: Tensor
    ) -> dict[int, dict[str, Tensor]]:
        """The extras of each of those networks, for all rows."""
        raise NotImplementedError

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        chosen = [*map(self.place_of, task.tolist() if self.fixed_task is None else [self.fixed_task])]
        outputs = self.outputs(set(chosen), observation, task)
        extras = outputs[chosen[0]]
        if len(outputs) > 1:
            extras = {name: torch.stack([outputs[at][name][row] for row, at in enumerate(chosen)]) for name in extras}
        action = next(module for module in self.modules() if isinstance(module, Policy)).spec.action
        return Decision(distribution_over(action, extras[DISTRIBUTION]).act(generator), extras, state)


class ByTaskSpec(Settings):
    policies: tuple[PolicySpec, ...]
    by_task: dict[int, int]
    """The policy that plays a task, where that is not the first."""


class ByTask(Dispatching):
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

    def place_of(self, task: int) -> int:
        return self.spec.by_task.get(task, 0)

    def outputs(
        self, places: set[int], observation: Mapping[str, Tensor], task: Tensor
    ) -> dict[int, dict[str, Tensor]]:
        policies = {place: cast(Policy, self.policies[place]) for place in places}
        return {
            at: {DISTRIBUTION: one.distribution(one.preprocessor(observation, task)).parameters}
            for at, one in policies.items()
        }
