"""Occupancy representations of a Markov chain: exact, by dynamic programming, and from experience."""

import numpy as np
from numpy.typing import ArrayLike

from habitus.core.errors import InputError
from habitus.tabular._solvers import visits


def lambda_representation(
    chain: ArrayLike, discount: float, decay: ArrayLike, *, sweeps: int | None = None
) -> np.ndarray:
    """The λR (Moskovitz et al., 2023): discounted visits, where each repeat counts λ times the one before.

    Entry [s, s'] counts visits to s' from s, beginning with s itself.

    Args:
        chain: The chance of the step from s to s' under a policy, as from `Mdp.chain`. A row may add up to less
            than 1 where episodes end.
        discount: Of each step.
        decay: λ, one for all states or one for each.
        sweeps: If given, the result is that of this many Bellman updates from the identity, and not exact.
    """
    steps = np.asarray(chain, float)
    decays = check_decay(decay, len(steps))
    if sweeps is not None:
        table = here = np.eye(len(steps))
        for _ in range(sweeps):
            table = lambda_target(here, steps @ table, discount, decays)
        return table
    successor = visits(steps, discount)
    returns = np.diag(successor)
    # If r is the expected discount until a return, `returns` is 1 / (1 - r), and with decay 1 / (1 - λr).
    return successor / returns / (1 - decays * (1 - 1 / returns))


def successor_representation(chain: ArrayLike, discount: float) -> np.ndarray:
    """The SR (Dayan, 1993), which counts every visit: the λR at 1."""
    return lambda_representation(chain, discount, 1)


def first_occupancy_representation(chain: ArrayLike, discount: float) -> np.ndarray:
    """The FR (Moskovitz et al., 2022), which counts only the first visit: the λR at 0."""
    return lambda_representation(chain, discount, 0)


def nth_occupancy_representation(chain: ArrayLike, discount: float, count: int) -> np.ndarray:
    """Counts the first `count` visits to each state."""
    successor = successor_representation(chain, discount)
    return successor * (1 - (1 - 1 / np.diag(successor)) ** count)


def update_representation(
    table: np.ndarray, state: int, following: int | None, *, discount: float, decay: ArrayLike, rate: float
) -> float:
    """One TD step on a λR, in place. `following` is None if the episode ended in `state`. Returns the error's norm."""
    here = np.arange(len(table)) == state
    error = lambda_target(here, 0 * here if following is None else table[following], discount, decay) - table[state]
    table[state] += rate * error
    return float(np.linalg.norm(error))


def lambda_target(here: np.ndarray, following: np.ndarray, discount: ArrayLike, decay: ArrayLike) -> np.ndarray:
    """The row of a state, given as one-hot `here`, from the row of the next."""
    target: np.ndarray = here + np.multiply(discount, 1 - np.subtract(1, decay) * here) * following
    return target


def check_decay(decay: ArrayLike, states: int) -> np.ndarray:
    decays = np.asarray(decay, float)
    if decays.shape not in ((), (states,)) or not ((decays >= 0) & (decays <= 1)).all():
        raise InputError(f"decay should be from 0 to 1: one number, or one for each of the {states} states.")
    return decays
