"""The task of Stroop (1935), with the choice of demand of Schouppe et al. (2014)."""

from typing import Any

import gymnasium
from gymnasium.spaces import Discrete
from pydantic import validate_call

from habitus.core.settings import Share
from habitus.tasks.cognitive.parts import Observation, Outcome, show, space

NAME_COLOUR, READ_WORD = -1, 1
_CONFLICT_BY_DEMAND = (0.1, 0.9)


class Stroop(gymnasium.Env):
    """An episode is one trial. `colour` and `word` are -1 for blue and 1 for red, and `task` says which to report.

    Action 0 says blue and 1 red, and the right one gives 1. If `neutral`, the feature that is not asked for is 0.
    With `demand`, a trial of colour naming begins with no stimulus. Action 0 then makes the word conflict with the
    colour one time in ten, and action 1 nine times in ten.
    """

    @validate_call
    def __init__(self, colour_naming: Share = 0.2, neutral: bool = False, demand: bool = False) -> None:
        self._colour_naming, self._neutral, self._demand = colour_naming, neutral, demand
        self.observation_space, self.action_space = space(colour=1, word=1, task=1), Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._task = NAME_COLOUR if self.np_random.random() < self._colour_naming else READ_WORD
        self._choosing = self._demand and self._task == NAME_COLOUR
        return show(colour=0, word=0, task=self._task) if self._choosing else self._present(conflict=0.5), {}

    def step(self, action: Any) -> Outcome:
        if self._choosing:
            self._choosing = False
            return self._present(_CONFLICT_BY_DEMAND[action]), 0.0, False, False, {}
        right = bool(2 * action - 1 == self._answer)
        return show(colour=0, word=0, task=self._task), float(right), True, False, {"success": right}

    def _present(self, conflict: float) -> Observation:
        self._answer = 1 if self.np_random.random() < 0.5 else -1
        other = 0 if self._neutral else -self._answer if self.np_random.random() < conflict else self._answer
        return stimulus(self._task, self._answer, other)


def stimulus(task: int, answer: int, other: int) -> Observation:
    """`answer` is the feature that the task asks for."""
    colour, word = (answer, other) if task == NAME_COLOUR else (other, answer)
    return show(colour=colour, word=word, task=task)
