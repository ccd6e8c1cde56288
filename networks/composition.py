"""Generalised policy improvement (Barreto et al., 2017) over stored policies and their λ-features."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn

from habitus.core.settings import Settings
from habitus.networks.distributions import Distribution
from habitus.networks.features import BaseFeatures, FeatureValues, FeatureValuesSpec, fit_rewards, reward_moments
from habitus.networks.heads import action_vector
from habitus.networks.policies import DISTRIBUTION, Aimable, Decision, Policy, PolicySpec
from habitus.networks.preprocessor import Preprocessor

GPI = "gpi"
"""The name under which a run evaluates and saves its composer."""
_RIDGE = 1e-4


class ComposerSpec(Settings):
    policy: PolicySpec
    values: FeatureValuesSpec
    count: int


class Composer(Aimable):
    """Takes the action that has the highest value under any policy: of all, or if continuous, of those proposed."""

    spec_type = ComposerSpec
    spec: ComposerSpec
    reward_weights: Tensor

    def __init__(self, spec: ComposerSpec, base: BaseFeatures | None = None) -> None:
        super().__init__(spec)
        self.base = base or BaseFeatures(spec.values.features, Preprocessor(spec.values.inputs))
        self.policies = nn.ModuleList(Policy(spec.policy, self.base.preprocessor) for _ in range(spec.count))
        self.values = nn.ModuleList(FeatureValues(spec.values, self.base) for _ in range(spec.count))
        self.register_buffer("reward_weights", torch.zeros(self.base.width))

    def aim(self, observation: Mapping[str, Tensor], task: Tensor, rewards: Tensor) -> None:
        features = self.base(self.base.preprocessor(observation, task))
        self.reward_weights.copy_(fit_rewards(reward_moments(features, rewards), _RIDGE))

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        inputs, action = self.base.preprocessor(observation, task), self.spec.policy.action
        proposals: list[Distribution] = [cast(Policy, policy).distribution(inputs) for policy in self.policies]
        if action.choices:
            candidates = torch.arange(action.choices)[:, None].expand(-1, len(inputs))
        else:
            candidates = torch.stack([proposal.act(generator) for proposal in proposals])
        pairs = inputs.repeat(len(candidates), 1), action_vector(action, candidates.flatten(0, 1))
        worth = torch.stack([cast(FeatureValues, v).lambda_features(*pairs) @ self.reward_weights for v in self.values])
        by_candidate, backers = worth.unflatten(1, (len(candidates), -1)).max(0)
        if action.choices and (available := self.base.preprocessor.available(inputs)) is not None:
            by_candidate = by_candidate.where(available.T, -torch.inf)
        best, rows = by_candidate.argmax(0), torch.arange(len(inputs))
        parameters = torch.stack([proposal.parameters for proposal in proposals])
        source = backers[best, rows] if action.choices else best
        return Decision(candidates[best, rows], {DISTRIBUTION: parameters[source, rows]}, state)
