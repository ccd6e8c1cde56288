"""Plays agents that are told, at each step, what is left of rewards that diminish."""

from collections.abc import Callable

import numpy as np

from habitus import tabular
from habitus.tabular._diminishing import Supply


def forage(
    mdp: tabular.Mdp,
    choose: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rewards: np.ndarray,
    decay: float,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The states that are reached and the rewards, both [episode, step], given [episode, state] first rewards.

    `choose` takes each episode's state and what is left. Every agent meets the same starts.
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
