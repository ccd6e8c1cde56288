"""Regularised policy gradients with softmax tables, and TVPO (Moskovitz et al., 2022), for many agents at once.

The tasks are deterministic and start in state 0. Every step leads to a higher state, or ends the episode.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Method:
    default: Literal["uniform", "distilled", "habit", "given"] = "uniform"
    """distilled: it descends the same KL as the control. habit: TVPO's, from the best action of each task."""
    forward: float = 0.0
    """The weight of KL(default ‖ control) in each visited state."""
    reverse: float = 0.0
    """The weight of KL(control ‖ default)."""
    entropy: float = 0.0
    delay: float = 0.0
    """The share of each task before a distilled default learns."""
    recency: float = 0.0
    """The least weight of the newest task in a habit. Above 0, the mean over tasks turns into an exponential one."""


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def kl_gradients(log_p: np.ndarray, log_q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of KL(p ‖ q), with respect to the logits of p and those of q."""
    p, gap = np.exp(log_p), log_p - log_q
    return p * (gap - (p * gap).sum(-1, keepdims=True)), np.exp(log_q) - p


def expected_returns(successors: np.ndarray, rewards: np.ndarray, policies: np.ndarray) -> np.ndarray:
    """Undiscounted and exact. `successors` is [states, actions]; the others are [agents, states, actions]."""
    values = np.zeros((len(policies), len(successors) + 1))
    for state in reversed(range(len(successors))):
        values[:, state] = (policies[:, state] * (rewards[:, state] + values[:, successors[state]])).sum(-1)
    return values[:, 0]


class Agents:
    """One agent for each of `methods`. The control is new in each task, and the default lasts."""

    def __init__(
        self,
        successors: np.ndarray,
        methods: Sequence[Method],
        rng: np.random.Generator,
        learning_rate: float = 0.02,
        discount: float = 0.99,
        given: np.ndarray | float = 0.0,
    ) -> None:
        """A successor of `len(successors)` ends the episode. `given` are the logits of the default of that name."""
        self._successors, self._rng, self._rate, self._discount = successors, rng, learning_rate, discount
        self._shape = (len(methods), *successors.shape)
        self._forward, self._reverse, self._entropy, self._delay = np.reshape(
            np.transpose([(m.forward, m.reverse, m.entropy, m.delay) for m in methods]), (4, -1, 1, 1)
        )
        self._distilled, self._habitual = (
            np.array([m.default == kind for m in methods]) for kind in ("distilled", "habit")
        )
        self._default_logits = self._random_logits() * self._distilled[:, None, None]
        self._default_logits[[m.default == "given" for m in methods]] = given
        self._recency = np.reshape([m.recency for m in methods], (-1, 1, 1))
        self._habits = np.zeros(self._shape)
        self._tasks = 0

    @property
    def defaults(self) -> np.ndarray:
        """[agents, states, actions] of probabilities."""
        return np.exp(log_softmax(self._default_logits))

    def learn(self, rewards: np.ndarray, steps: int, points: int) -> np.ndarray:
        """Gives each agent `steps` steps of its task, with an update an episode.

        Returns [agents, points]: the expected return at the end of each equal part of those steps.
        """
        logits, values = self._random_logits(), self._rng.standard_normal(self._shape[:2])
        taken, curves = np.zeros(len(logits), int), []
        for point in range(1, points + 1):
            while (going := taken < steps * point / points).any():
                taken += self._update(logits, values, rewards, going, taken / steps)
            curves.append(expected_returns(self._successors, rewards, np.exp(log_softmax(logits))))
        self.remember(logits.argmax(-1))
        return np.transpose(curves)

    def remember(self, best_actions: np.ndarray) -> None:
        """TVPO: the default is a softmax, ever sharper, of how often each action was best."""
        self._tasks += 1
        self._habits += (np.eye(self._shape[2])[best_actions] - self._habits) * self._recency.clip(1 / self._tasks)
        self._default_logits[self._habitual] = self._habits[self._habitual] / np.exp(-self._tasks / 10)

    def _update(
        self, logits: np.ndarray, values: np.ndarray, rewards: np.ndarray, going: np.ndarray, progress: np.ndarray
    ) -> np.ndarray:
        """REINFORCE with a learned baseline, on one episode of each agent that is `going`. Returns their lengths."""
        control, default = log_softmax(logits), log_softmax(self._default_logits)
        # An episode meets no state twice, so one action drawn for each state decides it.
        actions = (control + self._rng.gumbel(size=self._shape)).argmax(-1)
        chosen = np.eye(self._shape[2])[actions]
        visited, returns = self._follow(actions, (rewards * chosen).sum(-1), going)
        errors = (returns - values) * visited

        forward_default, forward_control = kl_gradients(default, control)
        reverse_control, reverse_default = kl_gradients(control, default)
        sharpening, _ = kl_gradients(control, np.zeros(self._shape))
        penalty = self._forward * forward_control + self._reverse * reverse_control + self._entropy * sharpening
        logits += self._rate * (errors[..., None] * (chosen - np.exp(control)) - visited[..., None] * penalty)
        values += self._rate * errors
        learning = (visited & self._distilled[:, None])[..., None] & (progress[:, None, None] >= self._delay)
        distance = self._forward * forward_default + self._reverse * reverse_default
        self._default_logits -= self._rate / 2 * learning * distance
        return visited.sum(1)

    def _follow(self, actions: np.ndarray, earned: np.ndarray, going: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which states these actions visit, and the discounted return from each."""
        count, states = actions.shape
        agents, following = np.arange(count), self._successors[np.arange(states), actions]
        visited, returns = np.zeros((count, states + 1), bool), np.zeros((count, states + 1))
        visited[:, 0] = going
        for state in range(states):
            visited[agents, following[:, state]] |= visited[:, state]
        for state in reversed(range(states)):
            returns[:, state] = earned[:, state] + self._discount * returns[agents, following[:, state]]
        return visited[:, :-1], returns[:, :-1]

    def _random_logits(self) -> np.ndarray:
        return self._rng.standard_normal(self._shape) / 2**0.5  # The difference of two is standard normal.
