"""GPI from the last seven pictures of a grid, with convolutional λ-features that are learned offline."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional

from habitus import tabular
from habitus.core.spaces import Leaf, ObservationSpec
from habitus.networks.features import BaseFeatures, FeatureSpec, fit_rewards, reward_moments
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.studies import offline
from habitus.studies.foragers import Choose

_VIEW, _FRAMES, _FEATURES, _ITERATIONS = 9, 7, 50, 20
_PATHS, _LENGTH = 340, 19
_WIDTH = 128
"""Of the λ-features' hidden layers, as published. One with fewer units than there are features cannot hold them."""
_RANDOM = 0.4
"""The share of the stored actions that are random, without which only a policy's own would be valued."""
_INPUTS = InputSpec(
    observation=ObservationSpec(leaves=(Leaf(kind="image", shape=(_VIEW, _VIEW, 1)),), frames=_FRAMES),
    convolutions=((32, 3, 2), (32, 3, 1)),
)


class _Indicators(BaseFeatures):
    """One for each picture that the newest frame can be."""

    def __init__(self, pictures: Tensor) -> None:
        super().__init__(FeatureSpec(convolutional=True), Preprocessor(_INPUTS))
        self._pictures = pictures.unique(dim=0)
        self.width = len(self._pictures)

    def forward(self, inputs: Tensor) -> Tensor:
        nearness = 2 * inputs[..., -_VIEW * _VIEW :] @ self._pictures.T - self._pictures.square().sum(-1)
        return functional.one_hot(nearness.argmax(-1), self.width).float()


class Pictures:
    """Each policy's paths, and the base features of all. A picture is the map around the agent, from above."""

    def __init__(
        self,
        grid: tabular.Grid,
        rewards: np.ndarray,
        policies: list[np.ndarray],
        indicators: bool,
        updates: int,
        rng: np.random.Generator,
    ) -> None:
        self._grid, self._updates, self._rng = grid, updates, rng
        floor = np.pad(np.nan_to_num(grid.picture(rewards / 20), nan=1), _VIEW // 2, constant_values=1)
        views = sliding_window_view(floor, (_VIEW, _VIEW))[tuple(np.transpose(grid.cells))]
        self._seen = torch.tensor(views).flatten(1).float()
        self._steps = [self._follow(policy) for policy in policies]
        pairs, _, states = map(torch.cat, zip(*self._steps, strict=True))
        self._base: BaseFeatures = _Indicators(self._seen)
        if not indicators:
            base = BaseFeatures(
                FeatureSpec(kind="laplacian", count=_FEATURES, convolutional=True), Preprocessor(_INPUTS)
            )
            self._base = offline.fit_laplacian(base, pairs, _ITERATIONS * updates, rng)
        features = self._base(pairs[:, 1])
        fits = [fit_rewards(reward_moments(features, states == at), offline.RIDGE) for at in range(grid.states)]
        self._weights = torch.stack(fits).float()
        """By state, those of a reward of 1 there."""

    def learn(self, discount: float, decay: float) -> Choose:
        """An agent for one batch of episodes, whose frames it remembers."""
        learners = [
            offline.lambda_learner(self._base, discount, decay, self._grid.actions, 0, _WIDTH) for _ in self._steps
        ]
        for learner, (pairs, actions, _) in zip(learners, self._steps, strict=True):
            offline.fitted_iteration(learner, pairs, actions, _ITERATIONS, self._updates, self._rng)
        frames, before = None, None

        @torch.no_grad()
        def choose(states: np.ndarray, left: np.ndarray) -> np.ndarray:
            nonlocal frames, before
            # ψ counts the present state as a visit, so it goes with the rewards as they were before that.
            weights, before = torch.tensor(left if before is None else before).float() @ self._weights, left
            frames = self._stacked(frames, states)
            features = torch.cat([learner.values.network.of_each_action(frames) for learner in learners])
            actions: np.ndarray = torch.einsum("peaf,ef->pea", features, weights).amax(0).argmax(-1).numpy()
            return actions

        return choose

    def _follow(self, policy: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """For each step: the frames and the actions before and after it, and the state that it reaches."""
        rng, steps = self._rng, []
        states = rng.integers(self._grid.states, size=_PATHS)
        frames = self._stacked(None, states)
        for _ in range(_LENGTH):
            random = rng.integers(self._grid.actions, size=_PATHS)
            actions = np.where(rng.random(_PATHS) < _RANDOM, random, policy[states])
            states = self._grid.step(states, actions, rng)[0]
            pairs = torch.stack([frames, frames := self._stacked(frames, states)], 1)
            steps.append((pairs, torch.tensor(np.transpose([actions, policy[states]])), torch.tensor(states)))
        pairs, taken, reached = map(torch.cat, zip(*steps, strict=True))
        return pairs, taken, reached

    def _stacked(self, frames: Tensor | None, states: np.ndarray) -> Tensor:
        """Those before an episode's first are black."""
        earlier = torch.zeros(len(states), _INPUTS.width) if frames is None else frames
        return torch.cat([earlier[:, _VIEW * _VIEW :], self._seen[states]], 1)
