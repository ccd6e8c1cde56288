"""Four rooms (Sutton et al., 1999), in the layout and with the observations of Moskovitz et al. (2023)."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from habitus.core.errors import InputError, suggest

Cell = tuple[int, int]

# A letter says which room a cell belongs to.
_LAYOUT = np.array(
    [
        list(row)
        for row in (
            "###########",
            "#aaaa#bbbb#",
            "#aaaabbbbb#",
            "#aaaa#bbbb#",
            "#aaaa#bbbb#",
            "#c#####d###",
            "#cccc#dddd#",
            "#cccc#dddd#",
            "#ccccddddd#",
            "#cccc#dddd#",
            "###########",
        )
    ]
)
WALLS = _LAYOUT == "#"
DOORS = ((2, 5), (5, 1), (5, 7), (8, 5))
_ROOMS = {"top-left": "a", "top-right": "b", "bottom-left": "c", "bottom-right": "d"}
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def _cells(chosen: np.ndarray) -> list[Cell]:
    return [(row, column) for row, column in np.argwhere(chosen).tolist()]


_FREE = _cells(~WALLS)
_INDICES = {cell: np.array([np.ravel_multi_index(cell, WALLS.shape)], np.float32) for cell in _FREE}
_VIEWS = {(r, c): WALLS[r - 1 : r + 2, c - 1 : c + 2].ravel().astype(np.float32) for r, c in _FREE}
_ACTIONS = {action: np.array([move == action for move in range(4)], np.float32) for action in (None, *range(4))}


class FourRooms(gymnasium.Env):
    """Each episode draws a goal from `goals`, which are rooms by name or [row, column] cells, and a start.

    The actions are up, right, down and left. The goal gives 50 and ends the episode; a bump into a wall gives -1.
    If `misleading`, the observation shows one of the other goals in place of the one that pays.
    """

    best_return = 50.0

    def __init__(self, goals: Sequence[str | Sequence[int]] = tuple(_ROOMS), misleading: bool = False) -> None:
        places = [goals] if isinstance(goals, str) else goals
        self._goals, self._misleading = sorted({cell for place in places for cell in _place(place)}), misleading
        if len(self._goals) < 1 + misleading:
            raise InputError(f"goals should hold at least {'two cells, to mislead' if misleading else 'one cell'}.")
        self.action_space = Discrete(len(_MOVES))
        index = Box(0, WALLS.size - 1, (1,))
        parts = {
            "last_action": Box(0, 1, (4,)),
            "last_reward": Box(-1, self.best_return, (1,)),
            "view": Box(0, 1, (9,)),
        }
        self.observation_space = Dict({"goal": index, "position": index, **parts})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._goal = self._draw_goal()
        self._shown = self._draw(self._goals, but=self._goal) if self._misleading else self._goal
        self._position = self._draw(_FREE, but=self._goal)
        return self._observe(None, 0.0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        down, right = _MOVES[action]
        ahead = self._position[0] + down, self._position[1] + right
        free = ahead in _VIEWS
        if free:
            self._position = ahead
        arrived = self._position == self._goal
        reward = self.best_return if arrived else 0.0 if free else -1.0
        return self._observe(int(action), reward), reward, arrived, False, {"success": arrived}

    def scene(self) -> np.ndarray:
        scene = np.where(WALLS, "#", ".")
        scene[self._goal], scene[self._position] = "G", "@"
        return scene

    def _draw_goal(self) -> Cell:
        return self._draw(self._goals, but=None)

    def _draw(self, cells: list[Cell], but: Cell | None) -> Cell:
        while (cell := cells[self.np_random.integers(len(cells))]) == but:
            pass
        return cell

    def _observe(self, action: int | None, reward: float) -> dict[str, Any]:
        return {
            "goal": _INDICES[self._shown].copy(),
            "last_action": _ACTIONS[action].copy(),
            "last_reward": np.array([reward], np.float32),
            "position": _INDICES[self._position].copy(),
            "view": _VIEWS[self._position].copy(),
        }


def _place(place: str | Sequence[int]) -> list[Cell]:
    if isinstance(place, str):
        if place.lower() not in _ROOMS:
            raise InputError(f"there is no room {place}. {suggest(place.lower(), _ROOMS)}")
        return _cells(np.isin(_LAYOUT, _ROOMS[place.lower()]))
    if not isinstance(place, Sequence) or tuple(place) not in _FREE:
        raise InputError(f"{place} is not a free cell. Write goals as a list of rooms and of [row, column] cells.")
    return [(int(place[0]), int(place[1]))]
