"""FR planning (Moskovitz et al., 2022): the quickest way to a goal, as legs that each follow one known policy."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from habitus.core.errors import InputError

MOST_GOALS = 8


@dataclass(frozen=True)
class Plan:
    """Each array is by state."""

    goal: int
    discounts: np.ndarray
    """The expected discount on reaching the goal. It is 0 where no way is known."""
    policies: np.ndarray
    """Which policy to follow."""
    subgoals: np.ndarray
    """Up to which state."""
    refinements: int
    """How many of them improved it."""

    def legs(self, start: int) -> list[tuple[int, int]]:
        """The policies to follow from `start`, each with the state at which to leave it."""
        if not self.discounts[start] > 0:
            raise InputError(f"no way is known from state {start} to state {self.goal}.")
        legs = []
        while start != self.goal:
            legs.append((int(self.policies[start]), start := int(self.subgoals[start])))
        return legs


def plan(representations: ArrayLike, goal: int, *, refinements: int | None = None) -> Plan:
    """From the [policy, state, state] FRs of the known policies. Each refinement allows one more leg.

    With none, it picks the best single policy, as GPI does. By default, it goes on until nothing improves.
    """
    tables = np.asarray(representations, float)
    if tables.ndim != 3 or tables.max() > 1 + 1e-9:
        raise InputError("representations should be [policy, state, state] first occupancies, which are at most 1.")
    best, which = tables.max(0), tables.argmax(0)
    states = np.arange(len(best))
    discounts, subgoals, done = best[:, goal], np.full(len(best), goal), 0
    while done != refinements:
        ways = best * discounts
        # Only a better way replaces one, so a state is never its own subgoal, although its FR to itself is 1.
        better = ways.max(1) > discounts * (1 + 1e-9)
        if not better.any():
            break
        subgoals, discounts = np.where(better, ways.argmax(1), subgoals), np.where(better, ways.max(1), discounts)
        done += 1
    return Plan(goal, discounts, which[states, subgoals], subgoals, done)


def plan_tour(representations: ArrayLike, start: int, goals: Sequence[int]) -> list[Plan]:
    """A plan for each goal, in the order that reaches the last of them soonest. It tries every order."""
    if len(goals) > MOST_GOALS:
        raise InputError(f"a tour has at most {MOST_GOALS} goals, and this has {len(goals)}.")

    def discount(tour: Sequence[Plan]) -> float:
        starts = [start, *(leg.goal for leg in tour)]
        return math.prod(leg.discounts[at] for leg, at in zip(tour, starts, strict=False))

    return list(max(itertools.permutations([plan(representations, goal) for goal in goals]), key=discount))
