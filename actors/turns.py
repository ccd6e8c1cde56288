"""Shares an actor's steps among tasks whose episodes are too long for a draw at each reset to do it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from habitus.tasks.samplers import Draws


class Turns:
    """Those of one phase. Once an episode has outlasted its turn, the task that is owed the most steps plays next."""

    def __init__(self) -> None:
        self.overlong: set[int] = set()
        """The tasks on which an episode has outlasted its turn."""
        self._owed: dict[int, float] = {}
        self._taken: Counter[int] = Counter()

    def count(self, task: int, steps: int) -> None:
        self._taken[task] += steps

    def choose(
        self, draws: Draws, playing: Sequence[int], lengths: Mapping[int, int], rng: np.random.Generator
    ) -> tuple[int, int]:
        """A task and a level. `playing` has the task of each episode that is being stepped, and `lengths` its turn."""
        if not self.overlong:
            return draws.draw(rng)
        shares, steps = np.bincount(draws.tasks, draws.probabilities), self._taken.total()
        for task in np.unique(draws.tasks).tolist():
            self._owed[task] = self._owed.get(task, 0) + shares[task] * steps - self._taken[task]
        self._taken.clear()
        busy, turn = Counter(playing), max(lengths.values(), default=0)
        # In a random order, so that actors break their ties differently.
        task = max(
            rng.permutation(np.flatnonzero(shares)).tolist(),
            key=lambda candidate: self._owed[candidate] - turn * busy[candidate],
        )
        return draws.among(draws.tasks == task).draw(rng)
