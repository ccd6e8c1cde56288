"""The λ representation of a Markov chain, in closed form."""

import numpy as np
from numpy.typing import ArrayLike


def lambda_representation(transitions: ArrayLike, discount: float, decay: ArrayLike) -> np.ndarray:
    """The λR (Moskovitz et al., 2023): discounted visits, where each repeat counts λ times the one before.

    `transitions[s, s']` is the chance of the step from s to s' under the policy; a row may add up to
    less than 1 where episodes end. `decay` is λ, one for all states or one for each: 1 gives the successor
    representation, and 0 the first-occupancy representation. Entry [s, s'] counts visits to s' from s.
    """
    chain = np.asarray(transitions, dtype=float)
    successor = np.linalg.inv(np.eye(len(chain)) - discount * chain)
    visits = np.diag(successor)
    # If r is the expected discount until a return, `visits` is 1 / (1 - r), and with decay 1 / (1 - λr).
    return successor / visits / (1 - np.asarray(decay) * (1 - 1 / visits))
