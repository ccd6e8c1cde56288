"""Environments and wrappers with habits. Tests name the environments as `gym/quirks:NAME-v0`."""

import fcntl
import random
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces


def quirk(kind, name=None, **kwargs):
    return {"id": f"gym/quirks:{kind}-v0", "name": name or kind.lower(), "kwargs": kwargs}


class Lamp(gymnasium.Env):
    """Lights one of three lamps, and pays `pay` for naming it. An episode has `length` steps, or with 0 no end."""

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Discrete(3)
    live = 0
    most_live = 0

    def __init__(self, length=4, pay=1.0):
        self.length, self.pay = length, pay
        Lamp.live += 1
        Lamp.most_live = max(Lamp.most_live, Lamp.live)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.light(), {}

    def step(self, action):
        self.t += 1
        reward = self.pay * (action == self.lit)
        return self.light(), reward, False, self.t == self.length, {}

    def light(self):
        self.lit = self.draw()
        return np.eye(3, dtype=np.float32)[self.lit]

    def draw(self):
        return int(self.np_random.integers(3))

    def close(self):
        Lamp.live -= 1


FORMS = {
    "array": lambda value: np.array([value]),
    "list": lambda value: np.array([value]).tolist(),
    "tensor": lambda value: torch.tensor(np.array([value], np.float32), requires_grad=True),
    "bfloat16": lambda value: torch.tensor(np.array(value, np.float32)).bfloat16(),
    "tensors": lambda value: [*torch.tensor(np.array([value], np.float32), requires_grad=True)],
}


class Dressed(Lamp):
    """Gives everything in one of the `FORMS`, and succeeds at its last step."""

    def __init__(self, form):
        super().__init__()
        self.dress = FORMS[form]

    def step(self, action):
        torch.ones(1, requires_grad=True).sum().backward()
        observation, _, terminated, truncated, _ = super().step(action)
        return *map(self.dress, (observation, 0.5, terminated, truncated)), {"success": self.dress(truncated)}


class Telling(Lamp):
    """Says the same `info` at every step, in which the word nan stands for NaN."""

    def __init__(self, info):
        super().__init__()
        self.info = info and {key: np.nan if value == "nan" else value for key, value in info.items()}

    def step(self, action):
        return *super().step(action)[:4], self.info


class Thrifty(gymnasium.Env):
    """All copies write to one observation and one info. It pays its action, and spoils that and its `path`."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))
    shown, info = np.zeros(1, np.float32), {"at": np.zeros(1)}

    def __init__(self, path):
        self.start = path.pop()

    def reset(self, *, seed=None, options=None):
        self.shown[:] = self.at = self.start + 100 * ((seed or 0) % 7)
        return self.shown, self.info

    def step(self, action):
        reward, action[:] = float(action[0]), 9
        self.shown[:] = self.info["at"][:] = self.at = self.at + 1
        return self.shown, reward, False, False, self.info


DICE = {
    "numpy": lambda: int(np.random.randint(3)),
    "random": lambda: random.randrange(3),
    "torch": lambda: int(torch.randint(3, ())),
}


class Gambler(Lamp):
    """Draws from a global generator, from its step `after` on. With `reseeds`, each reset seeds NumPy's with 7."""

    def __init__(self, dice, after=0, reseeds=False, length=4):
        super().__init__(length)
        self.dice, self.after, self.reseeds = dice, after, reseeds

    def reset(self, **kwargs):
        if self.reseeds:
            np.random.seed(7)
        return super().reset(**kwargs)

    def draw(self):
        return DICE[self.dice]() if self.t >= self.after else 0


class Furnished(Lamp):
    """Draws its pay from NumPy's global generator when it is built."""

    def __init__(self):
        super().__init__(pay=np.random.uniform(1, 2))


class Shared(Lamp):
    """All copies in a process have one lamp."""

    lit = property(lambda self: Shared.lamp, lambda self, lamp: setattr(Shared, "lamp", lamp))


class Tuned(Lamp):
    """Pays at every step what the last copy to be built was told to."""

    def __init__(self, pay):
        super().__init__()
        Tuned.rate = pay

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, Tuned.rate, *rest


class Exclusive(Lamp):
    """No second copy can be built in its process or, with a file to `lock`, on its machine."""

    taken = False

    def __init__(self, lock=None):
        if Exclusive.taken:
            raise RuntimeError("the simulator is running already")
        self.file = lock and Path(lock).open("w")  # noqa: SIM115
        if lock:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        Exclusive.taken = True
        super().__init__()

    def close(self):
        Exclusive.taken = False
        if self.file:
            self.file.close()


class UnspeakableError(Exception):
    def __str__(self):
        raise TypeError


ERRORS = {error.__name__: error for error in (SystemExit, GeneratorExit, StopIteration, OSError, UnspeakableError)}


class Raising(Lamp):
    """Raises in the method that `where` names. `late` is its second step."""

    def __init__(self, error, where, render_mode=None):
        self.error, self.where = ERRORS[error], where
        self.visit("__init__")
        super().__init__()

    def visit(self, method):
        if method == self.where:
            raise self.error("out of order")  # The line that messages name.

    def reset(self, **kwargs):
        self.visit("reset")
        return super().reset(**kwargs)

    def step(self, action):
        self.visit("late" if self.t else "step")
        return super().step(action)

    def render(self):
        self.visit("render")

    def close(self):
        super().close()
        self.visit("close")


class Jinxed(Lamp):
    """The next `faults` episodes that start from one of `seeds` fail at their second step."""

    seeds, faults = (), 0

    def reset(self, *, seed=None, options=None):
        self.doomed = seed in Jinxed.seeds
        return super().reset(seed=seed)

    def step(self, action):
        if self.doomed and self.t and Jinxed.faults:
            Jinxed.faults -= 1
            raise ConnectionError("the line dropped")
        return super().step(action)


class Tiring(Lamp):
    """Pays less with each step of an episode, whatever is done. A reset puts `slope` back."""

    slope = 1.0

    def reset(self, **kwargs):
        self.slope = 1.0
        return super().reset(**kwargs)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -self.slope * self.t, *rest


class Unseeded(Lamp):
    def draw(self):
        return int(np.random.default_rng().integers(3))


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Centred(gymnasium.ObservationWrapper):
    """Takes off the mean of all that it has seen."""

    total, count = 0, 0

    def observation(self, observation):
        self.total, self.count = self.total + observation, self.count + 1
        return observation - self.total / self.count


for cls in (Lamp, *Lamp.__subclasses__(), Thrifty):
    gymnasium.register(f"{cls.__name__}-v0", f"quirks:{cls.__name__}")
gymnasium.register("Normalised-v0", lambda: gymnasium.wrappers.NormalizeObservation(Lamp()))
gymnasium.register("Clipped-v0", lambda: gymnasium.wrappers.ClipReward(Tiring(), min_reward=-1))
