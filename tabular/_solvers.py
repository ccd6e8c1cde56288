"""Dynamic programming (Sutton and Barto, 2018, chapter 4)."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from habitus.core.errors import InputError
from habitus.tabular._mdp import Mdp

_TOLERANCE = 1e-10
_MOST_SWEEPS = 100_000


class Solution(NamedTuple):
    values: np.ndarray
    policy: np.ndarray
    """An action for each state."""
    iterations: int


def visits(chain: np.ndarray, discount: float) -> np.ndarray:
    """Expected discounted visits to each state, from each."""
    if not 0 <= discount <= 1:
        raise InputError(f"discount is {discount}, but should be from 0 to 1.")
    system = np.eye(len(chain)) - discount * chain
    if discount == 1 and np.linalg.matrix_rank(system) < len(chain):
        raise InputError("with a discount of 1, every episode must end, and under this policy some do not.")
    return np.linalg.inv(system)


def evaluate_policy(mdp: Mdp, policy: ArrayLike, discount: float, *, sweeps: int | None = None) -> np.ndarray:
    """The value of each state: exact, or after `sweeps` Bellman updates from 0."""
    chain, rewards = mdp.chain(policy), (mdp.probabilities(policy) * mdp.mean_rewards).sum(1)
    values: np.ndarray = visits(chain, discount) @ rewards if sweeps is None else np.zeros(mdp.states)
    for _ in range(sweeps or 0):
        values = rewards + discount * chain @ values
    return values


def action_values(mdp: Mdp, values: ArrayLike, discount: float) -> np.ndarray:
    """By [state, action], the value of one step after which states have these `values`."""
    worth: np.ndarray = mdp.mean_rewards + discount * (mdp.transitions @ np.asarray(values)) * ~mdp.terminal[:, None]
    return worth


def policy_iteration(mdp: Mdp, discount: float) -> Solution:
    """From the uniform policy. An action is given up only for a better one, so ties cannot make it cycle."""
    values = evaluate_policy(mdp, np.full((mdp.states, mdp.actions), 1 / mdp.actions), discount)
    policy = action_values(mdp, values, discount).argmax(1)
    for iteration in itertools.count(1):
        values = evaluate_policy(mdp, policy, discount)
        worth = action_values(mdp, values, discount)
        better = worth.max(1) > values + _TOLERANCE * (1 + np.abs(values))
        if not better.any():
            return Solution(values, policy, iteration)
        policy = np.where(better, worth.argmax(1), policy)
    raise AssertionError


def value_iteration(mdp: Mdp, discount: float, *, sweeps: int | None = None) -> Solution:
    """From 0, until the values stand still, or for at most `sweeps`."""
    values, done = np.zeros(mdp.states), 0
    while done != sweeps:
        before, values, done = values, action_values(mdp, values, discount).max(1), done + 1
        if np.allclose(values, before, rtol=_TOLERANCE, atol=_TOLERANCE):
            break
        if sweeps is None and done == _MOST_SWEEPS:
            raise InputError(f"the values still move after {_MOST_SWEEPS:,} sweeps. Lower the discount.")
    return Solution(values, action_values(mdp, values, discount).argmax(1), done)
