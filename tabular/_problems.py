"""Two MDPs in which the large reward is hard to find (Strehl and Littman, 2008)."""

import numpy as np

from habitus.core.errors import InputError
from habitus.tabular._mdp import Mdp

_LEFT, _RIGHT = 0, 1


def river_swim(states: int = 6) -> Mdp:
    """Action 0 drifts left, to a bank that pays 5. Action 1 swims against the current, to one that pays 10,000."""
    if not 3 <= states <= 1000:
        raise InputError(f"states is {states}, but should be from 3 to 1,000.")
    probabilities, rewards = np.zeros((2, states, 2, states))
    probabilities[:, _LEFT] = np.eye(states, k=-1)
    probabilities[:, _RIGHT] = 0.1 * np.eye(states, k=-1) + 0.6 * np.eye(states) + 0.3 * np.eye(states, k=1)
    probabilities[0, :, 0], probabilities[-1, _RIGHT, -2:] = (1, 0.7), (0.7, 0.3)
    rewards[0, _LEFT, 0], rewards[-1, _RIGHT, -1] = 5, 10_000
    return Mdp(probabilities, rewards, start=np.isin(range(states), (1, 2)) / 2)


def six_arms() -> Mdp:
    """From the hub, state 0, each action may enter one arm. The less likely that is, the more it pays to stay there."""
    probabilities, rewards = np.zeros((7, 6, 7)), np.zeros((7, 6))
    arms = zip((1, 0.15, 0.1, 0.05, 0.03, 0.01), (50, 133, 300, 800, 1666, 6000), strict=True)
    for action, (entry, pay) in enumerate(arms):
        staying = [action] if action else [0, 1, 2, 3, 5]
        probabilities[0, action, action + 1], probabilities[action + 1, staying, action + 1] = entry, 1
        rewards[action + 1, staying] = pay
    probabilities[..., 0] = 1 - probabilities.sum(-1)
    return Mdp(probabilities, rewards, start=0)
