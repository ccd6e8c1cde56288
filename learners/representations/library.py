"""Keeps the policy and the λ-features of each phase, and says when to act by composing them."""

from typing import Any, cast

import torch
from torch import nn

from habitus.extend import Count, Natural, Policy, Settings, Share
from habitus.networks.composition import Composer, ComposerSpec
from habitus.networks.features import FeatureValues


class ComposeConfig(Settings):
    enabled: bool = False
    """Whether each phase's policy and λ-features are kept, to act on later tasks by GPI."""
    keep: Count = 8
    """The number of phases, of the newest, whose policies are kept."""
    final_updates: Natural = 2000
    """The number of updates of the λ-features at the end of a phase, once their policy has stopped changing."""
    hand_over: Share = 0.5
    """The share of a phase over which GPI's share of the steps falls from all to none."""


class Library(nn.Module):
    def __init__(self, config: ComposeConfig, policy: Policy, values: FeatureValues) -> None:
        super().__init__()
        self._config, self.base = config, values.base
        self._spec = ComposerSpec(policy=policy.spec, values=values.spec.model_copy(update={"tasks": 1}), count=0)
        self.composer = Composer(self._spec, self.base)
        self.acting, self._owed = False, 0.0

    def add(self, policy: Policy, values: FeatureValues) -> None:
        old = self.composer
        policies, networks = [*old.policies, policy], [estimator.network for estimator in (*old.values, values)]
        self._resize(min(len(policies), self._config.keep))
        for place in range(-self.composer.spec.count, 0):
            self.composer.policies[place].load_state_dict(policies[place].state_dict())
            cast(FeatureValues, self.composer.values[place]).network.load_state_dict(networks[place].state_dict())
        self.composer.reward_weights.copy_(old.reward_weights)

    def take_turn(self, progress: float) -> None:
        """Decides who acts until the next block."""
        self._owed += max(0, 1 - progress / self._config.hand_over) if self._config.hand_over else 0
        self.acting = self._owed >= 0.5 and bool(self.composer.spec.count)
        self._owed -= self._owed >= 0.5

    def get_extra_state(self) -> dict[str, Any]:
        return {"count": self.composer.spec.count, "acting": self.acting, "owed": self._owed}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Torch calls this before it loads the composer's weights."""
        self.acting, self._owed = state["acting"], state["owed"]
        self._resize(state["count"])

    def _resize(self, count: int) -> None:
        device = self.composer.reward_weights.device
        with torch.random.fork_rng(devices=[]):
            self.composer = Composer(self._spec.model_copy(update={"count": count}), self.base).to(device)
