"""One environment, alone and as a vector in each of Gymnasium's modes of resetting."""

import itertools
from functools import partial

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

MODES = [mode.value for mode in AutoresetMode]


class Tally(gymnasium.Env):
    """Shows its episode's number, the time and the last action. An episode's number says how and when it ends."""

    numbers = itertools.count()
    action_space = Discrete(3, start=5)
    observation_space = Dict({"state": Box(0, np.inf, (3,)), "view": Box(0, 255, (2, 2, 3), np.uint8)})

    def __init__(self, breaks_at=None):
        self._breaks_at = breaks_at

    @staticmethod
    def length(number):
        return 1 + number % 6

    def reset(self, *, seed=None, options=None):
        self._number, self._time = next(self.numbers), 0
        return self._seen(0), {"success": True}

    def step(self, action):
        self._time += 1
        if self._breaks_at == self._time and self._number % 5 == 0:
            raise OSError("a loose cable")
        over, odd = self._time == self.length(self._number), bool(self._number % 2)
        return self._seen(action), float(action * self._time), over and odd, over and not odd, {"success": over and odd}

    def _seen(self, action):
        state = np.array([self._number, self._time, action], np.float32)
        return {"state": state, "view": np.full((2, 2, 3), self._time, np.uint8)}


def tallies(num_envs, mode, max_episode_steps=None, **kwargs):
    return SyncVectorEnv([partial(Tally, **kwargs)] * num_envs, copy=False, autoreset_mode=mode)


def cartpoles(num_envs, mode, max_episode_steps):
    make = partial(gymnasium.make, "CartPole-v1", max_episode_steps=max_episode_steps)
    return SyncVectorEnv([make] * num_envs, autoreset_mode=mode)


def mute(num_envs):
    env = gymnasium.make_vec("CartPole-v1", num_envs)
    env.metadata = {}
    return env


gymnasium.register("Tally-v0", Tally)
gymnasium.register("Tallies-v0", vector_entry_point=tallies)
gymnasium.register("CartPoles-v0", vector_entry_point=cartpoles, max_episode_steps=200)
gymnasium.register("Mute-v0", vector_entry_point=mute)
