"""Four rooms with two cued goals, one of them more frequent, after Ciaramelli (2008)."""

from typing import Any

from gymnasium.spaces import Dict, Discrete
from pydantic import validate_call

from habitus.core.settings import Share
from habitus.tasks.cognitive.parts import Observation, Outcome, show, space
from habitus.tasks.four_rooms import WALLS, Cell, FourRooms

GOALS = FREQUENT, RARE = (1, 1), (9, 9)


class Navigation(FourRooms):
    """`goal` is 0 when the top left corner pays, as it does in the share `frequent` of episodes, and 1 for the bottom
    right. A step's info has the `cell` that it reached."""

    @validate_call
    def __init__(self, frequent: Share = 0.7) -> None:
        super().__init__(GOALS)
        self._frequent = frequent
        place = space(len(WALLS), row=1, column=1)
        self.observation_space = Dict(place.spaces | {"goal": Discrete(2), "last_action": Discrete(5, start=-1)})

    def step(self, action: Any) -> Outcome:
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated, truncated, info | {"cell": self._position}

    def _draw_goal(self) -> Cell:
        return FREQUENT if self.np_random.random() < self._frequent else RARE

    def _observe(self, action: int | None, reward: float) -> Observation:
        (row, column), last = self._position, -1 if action is None else int(action)
        return show(row=row, column=column) | {"goal": GOALS.index(self._goal), "last_action": last}
