"""The two-step task (Daw et al., 2011), with the cued reversals of Moskovitz (2024)."""

from typing import Any

import gymnasium
from gymnasium.spaces import Discrete
from pydantic import validate_call

from habitus.core.settings import Count, Positive, Share
from habitus.tasks.cognitive.parts import Observation, Outcome, one_hot, show, space

_A, _B, _CHOICE, _FIXATION = range(4)
_FIXATE = 2
_GOOD_PAYS = 0.9


class TwoStep(gymnasium.Env):
    """Left (0) commonly leads to state A and right (1) to B, or the other way round while `setting` is 1.

    One of the states pays 9 times in 10, and the other once in 10. Before each trial, the states swap with
    probability `reward_switch`, and the setting with `transition_switch`. A trial is three steps: fixate (2), choose,
    and any action to collect. A wrong action gives -1. Without `fixation`, a trial is just the choice, and the next
    observation shows where it led. The step that ends a trial has `choice`, `setting`, `state`, `common` and `paid` in
    its info.
    """

    @validate_call
    def __init__(
        self,
        trials: Count = 100,
        common: Share = 0.8,
        reward_switch: Share = 0.025,
        transition_switch: Share = 0.05,
        reward_scale: Positive = 1.0,
        fixation: bool = True,
    ) -> None:
        self._steps, self._actions = (3 * trials, 3) if fixation else (trials, 2)
        self._common, self._scale, self._fixation = common, reward_scale, fixation
        self.reward_switch, self.transition_switch = reward_switch, transition_switch
        self.observation_space = space(stage=2 + 2 * fixation, setting=1, last_action=self._actions, last_reward=1)
        self.action_space = Discrete(self._actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._good, self._setting = self.np_random.integers(2, size=2).tolist()
        self._stage, self._left = _FIXATION if self._fixation else _CHOICE, self._steps
        return self._observe(None, 0.0), {}

    def step(self, action: Any) -> Outcome:
        reward, info = 0.0, dict[str, Any]()
        if not self._fixation:
            self._choose(int(action))
            reward, info = self._collect()
        elif self._stage in (_A, _B):
            reward, info = self._collect()
            self._stage = _FIXATION
        elif (action == _FIXATE) != (self._stage == _FIXATION):
            reward = -1.0
        elif self._stage == _FIXATION:
            self._stage = _CHOICE
        else:
            self._choose(int(action))
        self._left -= 1
        return self._observe(action, reward), self._scale * reward, False, not self._left, info

    def _choose(self, choice: int) -> None:
        common = self.np_random.random() < self._common
        self._stage = choice ^ self._setting ^ (not common)
        self._trial = {"choice": choice, "setting": self._setting, "state": self._stage, "common": common}

    def _collect(self) -> tuple[float, dict[str, Any]]:
        pay, reward_switch, transition_switch = self.np_random.random(3).tolist()
        paid = (pay < _GOOD_PAYS) == (self._stage == self._good)
        self._good ^= reward_switch < self.reward_switch
        self._setting ^= transition_switch < self.transition_switch
        return float(paid), self._trial | {"paid": paid}

    def _observe(self, action: int | None, reward: float) -> Observation:
        return show(
            stage=one_hot(self._stage, 2 + 2 * self._fixation),
            setting=self._setting,
            last_action=one_hot(action, self._actions),
            last_reward=reward,
        )
