"""A finite Markov decision process, as arrays and as a Gymnasium environment."""

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from habitus.core.errors import InputError

Seed = int | np.random.Generator | None


class Mdp:
    """States and actions are numbered from 0.

    Args:
        transitions: [state, action, next state] probabilities.
        rewards: By [state, action, next state], by [state, action], or by [next state], which is paid on arrival.
        start: A state, or the chance of each. By default, all but the terminal ones are alike.
        terminal: The states in which an episode ends.
    """

    def __init__(
        self, transitions: ArrayLike, rewards: ArrayLike, *, start: ArrayLike | None = None, terminal: ArrayLike = ()
    ) -> None:
        self.transitions = np.array(transitions, float)
        shape = self.transitions.shape
        if len(shape) != 3 or shape[0] != shape[2]:
            raise InputError(f"transitions has shape {shape}, but should be [states, actions, states].")
        self.states, self.actions = shape[:2]
        _check_chances("transitions", self.transitions)
        given = np.array(rewards, float)
        if given.shape not in (shape, shape[:2], shape[:1]):
            raise InputError(f"rewards has shape {given.shape}, but should have {shape}, {shape[:2]} or {shape[:1]}.")
        self.rewards = np.broadcast_to(given[..., None] if given.ndim == 2 else given, shape)
        self.terminal = self._among_states("terminal", terminal)
        if start is None or np.ndim(start) == 0:
            chosen = ~self.terminal if start is None else self._among_states("start", start)
            start = chosen / max(1, chosen.sum())
        self.start = np.array(start, float)
        if self.start.shape != shape[:1]:
            raise InputError(f"start has shape {self.start.shape}, but should be a state or have {shape[:1]}.")
        _check_chances("start", self.start)

    @cached_property
    def mean_rewards(self) -> np.ndarray:
        """By [state, action]."""
        return np.einsum("san,san->sa", self.transitions, self.rewards) * ~self.terminal[:, None]

    def probabilities(self, policy: ArrayLike) -> np.ndarray:
        """A policy as [state, action] probabilities. It may be given so, or as an action for each state."""
        table = np.asarray(policy)
        if table.shape == (self.states,):
            table = table[:, None] == np.arange(self.actions)
        if table.shape != (self.states, self.actions):
            raise InputError(
                f"the policy has shape {table.shape}, but should have ({self.states},) or {self.states, self.actions}."
            )
        _check_chances("the policy", table)
        return table.astype(float)

    chances = probabilities

    def chain(self, policy: ArrayLike) -> np.ndarray:
        """[state, next state] probabilities under a policy. The rows of terminal states are 0."""
        return np.einsum("sa,san->sn", self.probabilities(policy), self.transitions) * ~self.terminal[:, None]

    def reset(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The first states of `count` episodes."""
        return draw(self.start, rng, count)

    def step(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The next states and the rewards of several episodes."""
        following = draw(self.transitions[states, actions], rng, len(states))
        return following, self.rewards[states, actions, following]

    def _among_states(self, name: str, states: ArrayLike) -> np.ndarray:
        if not np.isin(states, range(self.states)).all():
            raise InputError(f"{name} is {states!r}, but the states are 0 to {self.states - 1}.")
        return np.isin(range(self.states), states)


def draw(probabilities: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """An index for each of `count` rows of probabilities, or `count` for one row."""
    totals = probabilities.cumsum(-1)
    indices: np.ndarray = (totals <= rng.random((count, 1)) * totals[..., -1:]).sum(-1)
    return indices


def _check_chances(name: str, probabilities: np.ndarray) -> None:
    if not ((probabilities >= 0).all() and np.allclose(probabilities.sum(-1), 1)):
        raise InputError(f"{name} should hold probabilities: at least 0, and adding up to 1 along the last axis.")


class MdpEnv(gymnasium.Env):
    """An `Mdp` as an environment, whose observation is the state."""

    def __init__(self, mdp: Mdp) -> None:
        self.mdp = mdp
        self.observation_space = gymnasium.spaces.Discrete(mdp.states)
        self.action_space = gymnasium.spaces.Discrete(mdp.actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.mdp.reset(1, self.np_random)
        return self._state.item(), {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._state, reward = self.mdp.step(self._state, np.array([action]), self.np_random)
        return self._state.item(), reward.item(), self.mdp.terminal[self._state].item(), False, {}
