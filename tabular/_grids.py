"""Gridworlds from text maps."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from habitus.core.errors import InputError, suggest
from habitus.tabular._mdp import Mdp

MOST_CELLS = 1600
"""Transitions are a dense table, which grows with the square of this."""

_STEPS = {"^": (-1, 0), ">": (0, 1), "v": (1, 0), "<": (0, -1), "o": (0, 0)}
_STEPS |= {"9": (-1, 1), "3": (1, 1), "1": (1, -1), "7": (-1, -1)}  # Diagonals, as on a keypad.

FOUR_ROOMS = """
    ###########
    #....#....#
    #.........#
    #....#....#
    #....#....#
    #.#####.###
    #....#....#
    #....#....#
    #.........#
    #....#....#
    ###########
"""


class Grid(Mdp):
    """States are the free cells, row by row.

    Args:
        layout: Rows of equal length, apart by any white space or as a list. `#` is a wall, and `S` a start; with no
            `S`, any cell may be. Any other character is a free cell.
        rewards: By character, what it pays to arrive or stay in such a cell.
        terminal: The characters of the cells in which an episode ends.
        moves: A character for each action: `^>v<`, `o` to stay, and `9317` for the diagonals, as on a keypad.
        step_reward: Added to every step's reward.
        bump_reward: If given, a move into a wall or off the map pays this, in place of the reward for staying.
        slip: The chance that the action is replaced by a random one.
    """

    def __init__(
        self,
        layout: str | Sequence[str],
        rewards: Mapping[str, float] | None = None,
        *,
        terminal: str = "",
        moves: str = "^>v<",
        step_reward: float = 0.0,
        bump_reward: float | None = None,
        slip: float = 0.0,
    ) -> None:
        self.map, self.moves, rewards = _read(layout), moves, rewards or {}
        self.cells = [(row, column) for row, column in np.argwhere(self.map != "#").tolist()]
        """The row and column of each state."""
        letters = self.map[self.map != "#"]
        for letter in [*rewards, *terminal]:
            if letter not in letters:
                raise InputError(f"the map has no cell {letter}. {suggest(letter, set(letters))}")
        if not moves or not set(moves) <= set(_STEPS):
            raise InputError(f"moves is {moves!r}, but should be some of {''.join(_STEPS)}.")
        if not 0 < len(letters) <= MOST_CELLS:
            raise InputError(f"the map has {len(letters):,} free cells, but should have from 1 to {MOST_CELLS:,}.")
        self.cell_rewards = np.array([rewards.get(letter, 0.0) for letter in letters], float)
        """By state."""

        states = {cell: state for state, cell in enumerate(self.cells)}
        steps = [_STEPS[move] for move in moves]
        ahead = np.array([[states.get((row + d, column + r), -1) for d, r in steps] for row, column in self.cells])
        bumps = ahead < 0
        meant = np.where(bumps, np.arange(len(states))[:, None], ahead)[..., None] == np.arange(len(states))
        paid = meant * self.cell_rewards
        if bump_reward is not None:
            paid[bumps] = bump_reward * meant[bumps]
        probabilities, paid = ((1 - slip) * table + slip * table.mean(1, keepdims=True) for table in (meant, paid))
        starts = letters == "S"
        super().__init__(
            probabilities,
            np.divide(paid, probabilities, out=np.zeros_like(paid), where=probabilities > 0) + step_reward,
            start=starts / starts.sum() if starts.any() else None,
            terminal=np.flatnonzero(np.isin(letters, list(terminal))),
        )

    def state(self, row: int, column: int) -> int:
        if (row, column) not in self.cells:
            raise InputError(f"({row}, {column}) is not a free cell.")
        return self.cells.index((row, column))

    def policy(self, arrows: str | Sequence[str]) -> np.ndarray:
        """An action for each state, from a map with a move in each free cell, or from one move for all."""
        drawn = _read(arrows)
        if drawn.shape not in ((1, 1), self.map.shape):
            raise InputError(f"the arrows have shape {drawn.shape}, but the map has {self.map.shape}.")
        moves = np.broadcast_to(drawn, self.map.shape)[self.map != "#"]
        if unknown := set(moves) - set(self.moves):
            raise InputError(f"{min(unknown)} is not one of this grid's moves, {self.moves}.")
        return np.array([self.moves.index(move) for move in moves])

    def picture(self, values: ArrayLike) -> np.ndarray:
        """A value for each state, in the map's shape, with NaN for walls."""
        picture = np.full(self.map.shape, np.nan)
        picture[self.map != "#"] = values
        return picture


def _read(layout: str | Sequence[str]) -> np.ndarray:
    rows = layout.removeprefix("\ufeff").split() if isinstance(layout, str) else layout
    if len(lengths := {len(row) for row in rows}) != 1:
        raise InputError(f"a map's rows should be of one length, and these have {sorted(lengths)}. Write . for a gap.")
    return np.array([list(row) for row in rows])
