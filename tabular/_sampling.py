"""Learning values from experience (Sutton and Barto, 2018, chapters 5 and 6). Independent runs go side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from habitus.tabular._mdp import Mdp, Seed, draw
from habitus.tabular._representations import lambda_target


class Learned(NamedTuple):
    values: np.ndarray
    """By [run, state, action]."""
    rewards: np.ndarray
    """By [run, step], without any bonus."""


@dataclass(frozen=True)
class Bonus:
    """A reward for exploring, from a representation that is learned by TD as the agent goes.

    `successor` pays `weight` / ‖SR(s)‖₁ (Machado et al., 2020), and `first_occupancy` pays `weight` · ‖FR(s)‖₁
    (Moskovitz et al., 2022). s is the state that is left, or if `on_arrival`, the one that is reached.
    """

    kind: Literal["successor", "first_occupancy"]
    weight: float
    rate: float = 0.01
    discount: float = 0.95
    on_arrival: bool = False


def monte_carlo(mdp: Mdp, policy: ArrayLike, steps: int, *, discount: float, seed: Seed = None) -> np.ndarray:
    """The mean return from the first visit to each state, over the episodes that end within `steps`. NaN if none."""
    totals, counts, episode = np.zeros(mdp.states), np.zeros(mdp.states), []
    for state, reward, following in _experience(mdp, policy, steps, seed):
        episode.append((state, reward))
        if mdp.terminal[following]:
            earned, firsts = 0.0, {following: 0.0}
            while episode:
                state, reward = episode.pop()
                earned = firsts[state] = reward + discount * earned
            totals[[*firsts]] += [*firsts.values()]
            counts[[*firsts]] += 1
    return np.divide(totals, counts, out=np.full(mdp.states, np.nan), where=counts > 0)


def td0(mdp: Mdp, policy: ArrayLike, steps: int, *, discount: float, rate: float, seed: Seed = None) -> np.ndarray:
    """The value of each state, by one-step temporal differences."""
    values = np.zeros(mdp.states)
    for state, reward, following in _experience(mdp, policy, steps, seed):
        values[state] += rate * (reward + discount * values[following] - values[state])
    return values


def sarsa(
    mdp: Mdp,
    steps: int,
    *,
    discount: float,
    rate: float,
    epsilon: float = 0.1,
    initial: float = 0.0,
    bonus: Bonus | None = None,
    runs: int = 1,
    seed: Seed = None,
) -> Learned:
    """Learns the values of its own ε-greedy policy, from `initial`. Each target has a draw of its own from that."""
    return _control(mdp, steps, discount, rate, (epsilon, epsilon), initial, bonus, runs, seed)


def q_learning(
    mdp: Mdp,
    steps: int,
    *,
    discount: float,
    rate: float,
    epsilon: float = 0.1,
    initial: float = 0.0,
    bonus: Bonus | None = None,
    runs: int = 1,
    seed: Seed = None,
) -> Learned:
    """Learns the values of the greedy policy, from `initial`, while it acts ε-greedily."""
    return _control(mdp, steps, discount, rate, (epsilon, 0), initial, bonus, runs, seed)


def epsilon_greedy(values: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """An action for each row of values. Ties are broken at random."""
    allowed = (values >= values.max(-1, keepdims=True)) | (rng.random((len(values), 1)) < epsilon)
    return draw(allowed, rng, len(values))


def _experience(mdp: Mdp, policy: ArrayLike, steps: int, seed: Seed) -> Iterator[tuple[int, float, int]]:
    rng, probabilities = np.random.default_rng(seed), mdp.probabilities(policy)
    state = mdp.reset(1, rng)
    for _ in range(steps):
        following, reward = mdp.step(state, draw(probabilities[state], rng, 1), rng)
        yield state.item(), reward.item(), following.item()
        state = mdp.reset(1, rng) if mdp.terminal[following] else following


def _control(
    mdp: Mdp,
    steps: int,
    discount: float,
    rate: float,
    epsilons: tuple[float, float],
    initial: float,
    bonus: Bonus | None,
    runs: int,
    seed: Seed,
) -> Learned:
    """`epsilons` are those of the policy that acts, and of the one in the target."""
    rng, run = np.random.default_rng(seed), np.arange(runs)
    values, rewards = np.full((runs, mdp.states, mdp.actions), float(initial)), np.zeros((runs, steps))
    values[:, mdp.terminal] = 0
    curiosity = _Curiosity(bonus, mdp, runs) if bonus else None
    state = mdp.reset(runs, rng)
    for step in range(steps):
        action = epsilon_greedy(values[run, state], epsilons[0], rng)
        following, rewards[:, step] = mdp.step(state, action, rng)
        ahead = values[run, following, epsilon_greedy(values[run, following], epsilons[1], rng)]
        target = rewards[:, step] + (curiosity(state, following) if curiosity else 0) + discount * ahead
        values[run, state, action] += rate * (target - values[run, state, action])
        ended = mdp.terminal[following]
        state = np.where(ended, mdp.reset(runs, rng), following) if ended.any() else following
    return Learned(values, rewards)


class _Curiosity:
    def __init__(self, bonus: Bonus, mdp: Mdp, runs: int) -> None:
        self._bonus, self._run, self._states = bonus, np.arange(runs), np.eye(mdp.states)
        self._decay = {"successor": 1, "first_occupancy": 0}[bonus.kind]
        self._tables = np.tile((1 - self._decay) * self._states, (runs, 1, 1))

    def __call__(self, state: np.ndarray, following: np.ndarray) -> np.ndarray:
        """Learns from one step of each run, and returns its bonus."""
        bonus, run, tables = self._bonus, self._run, self._tables
        target = lambda_target(self._states[state], tables[run, following], bonus.discount, self._decay)
        tables[run, state] += bonus.rate * (target - tables[run, state])
        norm = tables[run, following if bonus.on_arrival else state].sum(-1)
        # An SR row that has had no update counts as one that has had its first.
        paid: np.ndarray = bonus.weight * (1 / np.maximum(norm, bonus.rate) if self._decay else norm)
        return paid
