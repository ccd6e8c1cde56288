"""A policy that is told a skill: one of its own drawing, or one that has been chosen for it."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from habitus.core.settings import Settings
from habitus.networks.policies import ActingPolicy, Decision, Policy, PolicySpec
from habitus.networks.preprocessor import Preprocessor

SKILL = "skill"
AGE = "age"
"""The extra that holds how many actions of the episode came before."""


class SkilledSpec(Settings):
    policy: PolicySpec
    """Without the skill among its inputs."""
    width: int
    hold: int
    """Actions for which a drawn skill is kept."""


class Skilled(ActingPolicy):
    """A skill is a unit vector, which comes before the other inputs. The state is the skill and the age."""

    spec_type = SkilledSpec
    spec: SkilledSpec
    skill: Tensor
    chosen: Tensor
    """Whether it explores with `skill` too."""

    def __init__(self, spec: SkilledSpec, preprocessor: Preprocessor | None = None) -> None:
        super().__init__(spec)
        inputs = spec.policy.inputs
        wider = inputs.model_copy(update={"tasks": inputs.tasks + spec.width})
        self.policy = Policy(spec.policy.replace(inputs=wider), preprocessor or Preprocessor(inputs))
        self.register_buffer("skill", functional.normalize(torch.ones(spec.width), dim=0))
        self.register_buffer("chosen", torch.tensor(False))

    def initial_state(self) -> Tensor:
        return torch.zeros(self.spec.width + 1)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        skill, age = self.skill.expand(len(task), -1), state[:, -1:]
        if generator is not None and not self.chosen:
            drawn = functional.normalize(torch.randn(skill.shape, generator=generator), dim=-1)
            skill = torch.where(age % self.spec.hold == 0, drawn, state[:, :-1])
        action = self.policy.distribution(torch.cat([skill, self.policy.preprocessor(observation, task)], -1)).act(
            generator
        )
        return Decision(action, {SKILL: skill, AGE: age[:, 0]}, torch.cat([skill, age + 1], dim=-1))
