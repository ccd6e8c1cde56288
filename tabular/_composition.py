"""Values and policies for any reward, from representations (Barreto et al., 2017; Moskovitz et al., 2023).

Rewards here are by state, and paid on arrival. Where they diminish, give what is left of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from habitus.tabular._diminishing import Depletion, Supply
from habitus.tabular._mdp import Mdp, Seed
from habitus.tabular._representations import check_decay, lambda_target
from habitus.tabular._sampling import epsilon_greedy


def gpe(mdp: Mdp, representations: ArrayLike, rewards: ArrayLike) -> np.ndarray:
    """Generalised policy evaluation: by [policy, state, action], the value of that action and then that policy.

    `representations` is [policy, state, state].
    """
    values: np.ndarray = np.einsum("san,pn->psa", mdp.transitions, np.asarray(representations) @ np.asarray(rewards))
    return values


def gpi(mdp: Mdp, representations: ArrayLike, rewards: ArrayLike) -> np.ndarray:
    """Generalised policy improvement: for each state, the action that has the highest value under any policy."""
    policy: np.ndarray = gpe(mdp, representations, rewards).max(0).argmax(-1)
    return policy


class Foraged(NamedTuple):
    representations: np.ndarray
    """By [run, state, action, state]: the λR from the state that the action leads to."""
    returns: np.ndarray
    """By [run, episode], under `return_discount`."""


def q_lambda_learning(
    mdp: Mdp,
    rewards: ArrayLike,
    depletion: Depletion,
    episodes: int,
    length: int,
    *,
    decay: ArrayLike,
    discount: float,
    rate: float = 0.1,
    epsilon: float = 0.2,
    initial: float = 0.2,
    runs: int = 1,
    seed: Seed = None,
    return_discount: float = 1.0,
) -> Foraged:
    """Q_λ-learning: learns the λR of its greedy policy, and is told at each step what is left of the `rewards`.

    The rewards diminish by `depletion`, and the agent assumes `decay`. An episode has `length` steps, unless it ends.
    """
    rng, run, one_hot = np.random.default_rng(seed), np.arange(runs), np.eye(mdp.states)
    first, decays = np.asarray(rewards, float), check_decay(decay, mdp.states)
    tables, returns = np.full((runs, mdp.states, mdp.actions, mdp.states), initial), np.zeros((runs, episodes))

    def choose(state: np.ndarray, supply: Supply, epsilon: float) -> np.ndarray:
        left = np.where(first > 0, first * supply.shares, first)
        return epsilon_greedy(np.einsum("ran,rn->ra", tables[run, state], left), epsilon, rng)

    for episode in range(episodes):
        state, supply, going = mdp.reset(runs, rng), Supply(depletion, runs, mdp.states), np.ones(runs, bool)
        for t in range(length):
            action = choose(state, supply, epsilon)
            following, _ = mdp.step(state, action, rng)
            returns[:, episode] += return_discount**t * going * supply.take(following, first[following])
            ahead = tables[run, following, choose(following, supply, 0)] * ~mdp.terminal[following, None]
            error = lambda_target(one_hot[following], ahead, discount, decays) - tables[run, state, action]
            tables[run, state, action] += rate * going[:, None] * error
            state, going = following, going & ~mdp.terminal[following]
    return Foraged(tables, returns)
