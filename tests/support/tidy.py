"""An environment that leaves a file for as long as it is open, and can end its process as a bad library would."""

import os
import resource
import signal
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Tidy(gymnasium.Env):
    """Its files in `folder` are called `open-PID-*`, and then `closed-PID-*`. A step heeds a file called `crash`."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, folder):
        descriptor, name = tempfile.mkstemp(prefix=f"open-{os.getpid()}-", dir=folder)
        os.close(descriptor)
        self.mark = Path(name)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if (crash := self.mark.with_name("crash")).exists() and crash.read_text() != str(os.getpid()):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.raise_signal(signal.SIGSEGV)
        return np.zeros(1, np.float32), 1.0, False, False, {}

    def close(self):
        if self.mark.exists():
            self.mark.rename(self.mark.with_name(self.mark.name.replace("open", "closed")))


def task(folder):
    return {"id": "gym/tidy:Tidy-v0", "name": "tidy", "kwargs": {"folder": str(folder)}}


gymnasium.register("Tidy-v0", Tidy, max_episode_steps=5)
