"""Plays agents that are told, at each step, what is left of rewards that diminish."""

import math
from collections.abc import Callable

import numpy as np

from habitus import tabular
from habitus.tabular._diminishing import Supply

Choose = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From each episode's state and what is left of its rewards, its action."""
_NOTHING = 1e-3
"""The share of a reward under which the optimal forager takes it to be gone."""


def forage(
    mdp: tabular.Mdp,
    choose: Choose,
    rewards: np.ndarray,
    decay: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The states that are reached and the rewards, both [episode, step], given [episode, state] first rewards.

    Every agent meets the same starts.
    """
    rng, episode = np.random.default_rng(0), np.arange(len(rewards))
    state, supply = mdp.reset(len(rewards), rng), Supply(tabular.Depletion(decay), *rewards.shape)
    reached, paid = [], []
    for _ in range(steps):
        state, _ = mdp.step(state, choose(state, rewards * supply.shares), rng)
        reached.append(state)
        paid.append(supply.take(state, rewards[episode, state]))
    return np.transpose(reached), np.transpose(paid)


def discounted(rewards: np.ndarray, discount: float) -> np.ndarray:
    returns: np.ndarray = rewards @ discount ** np.arange(rewards.shape[-1])
    return returns


def optimal(grid: tabular.Grid, rewards: np.ndarray, decay: float, discount: float) -> Choose:
    """The best forager of these [episode, state] first rewards, where moves are sure and `decay` is above 0."""
    ahead = grid.transitions.argmax(-1)
    distinct, kinds = np.unique(rewards, axis=0, return_inverse=True)
    tables = [_arrival_values(ahead, first, decay, discount) for first in distinct]

    def choose(states: np.ndarray, left: np.ndarray) -> np.ndarray:
        actions = []
        for state, now, first, kind in zip(states, left, rewards, kinds, strict=True):
            shares, table = now[first > 0] / first[first > 0], tables[kind]
            visits = np.abs(shares[:, None] - decay ** np.arange(table.shape[-1])).argmin(1)
            actions.append(table[ahead[state], *visits].argmax())
        return np.array(actions)

    return choose


def _arrival_values(ahead: np.ndarray, first: np.ndarray, decay: float, discount: float) -> np.ndarray:
    """By the state, and the visits to each patch so far: value iteration on the process that counts them."""
    patches = np.flatnonzero(first > 0)
    shares = np.ones(1) if decay == 1 else np.append(decay ** np.arange(math.ceil(math.log(_NOTHING, decay))), 0)
    one_more = np.minimum(np.arange(len(shares)) + 1, len(shares) - 1)
    arriving = np.zeros((len(first), *[len(shares)] * len(patches)))
    while True:
        old, arriving = arriving, discount * arriving[ahead].max(1)
        for axis, patch in enumerate(patches):
            paid = (first[patch] * shares).reshape(-1, *[1] * (len(patches) - 1 - axis))
            arriving[patch] = paid + arriving[patch].take(one_more, axis)
        if np.abs(arriving - old).max() < 1e-9:
            return arriving


def undiminished(grid: tabular.Grid, discount: float) -> Choose:
    """The exact agent with λ = 1: at each step it plans anew, as if what is left would last."""
    ahead = grid.transitions.argmax(-1)

    def choose(states: np.ndarray, left: np.ndarray) -> np.ndarray:
        arriving = left / (1 - discount)  # That of staying, so that no plan needs more rounds than its path has steps.
        for _ in range(grid.states):
            arriving = left + discount * arriving[:, ahead].max(-1)
        actions: np.ndarray = np.take_along_axis(arriving, ahead[states], 1).argmax(1)
        return actions

    return choose


def at_random(grid: tabular.Grid) -> Choose:
    rng = np.random.default_rng(0)
    return lambda states, left: rng.integers(grid.actions, size=len(states))
