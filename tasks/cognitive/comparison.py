"""Paired comparisons whose cues are ranked, from Binz et al. (2022)."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import validate_call

from habitus.core.settings import Count, NonNegative
from habitus.tasks.cognitive.parts import Observation, Outcome, show, space

_LARGEST_CUE = 10.0


class PairedComparison(gymnasium.Env):
    """Which of two options is worth more? `cues` are the features of option 1 less those of option 0.

    Worth is a weighted sum of the features, plus Gaussian `noise`. Each episode draws new weights, and new correlations
    between the features. If `ranked`, the first weight is the largest in size, and so on. The right choice gives 1.
    `evidence` is the last trial's cues, as the better option's features less the other's.
    If `weighing`, it alone is observed, and an action is a weight for each cue, which picks the option that it favours.
    """

    @validate_call
    def __init__(
        self, trials: Count = 10, cues: Count = 4, noise: NonNegative = 0.1, ranked: bool = True, weighing: bool = False
    ) -> None:
        self._trials, self._width, self._noise, self._ranked = trials, cues, noise, ranked
        self.observation_space, self.action_space = space(_LARGEST_CUE, cues=cues, evidence=cues), Discrete(2)
        self._weighing = weighing
        if weighing:
            self.observation_space, self.action_space = space(_LARGEST_CUE, evidence=cues), Box(-1, 1, (cues,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        normal, count = self.np_random.normal, self._trials + 1
        weights = normal(size=self._width)
        if self._ranked:
            weights = weights[np.argsort(-abs(weights))]
        # The correlations of a Wishart matrix with cues + 3 degrees of freedom follow LKJ(2).
        mixing = normal(size=(self._width + 3, self._width))
        cues = normal(0, 2**0.5, (count, len(mixing))) @ (mixing / np.linalg.norm(mixing, axis=0))
        self._cues, self._trial = cues.clip(-_LARGEST_CUE, _LARGEST_CUE), 0
        self._better = (cues @ weights + normal(0, 2**0.5 * self._noise, count) > 0).tolist()
        return self._observe(np.zeros(self._width)), {}

    def step(self, action: Any) -> Outcome:
        cues, better = self._cues[self._trial], self._better[self._trial]
        self._trial += 1
        right = (cues @ action > 0 if self._weighing else action) == better
        return self._observe(cues if better else -cues), float(right), self._trial == self._trials, False, {}

    def _observe(self, evidence: np.ndarray) -> Observation:
        return show(evidence=evidence) if self._weighing else show(cues=self._cues[self._trial], evidence=evidence)
