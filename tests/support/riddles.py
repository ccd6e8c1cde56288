"""Environments that ask one question at each step, in every kind of space. Ten right answers make a perfect episode."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple


class Riddle(gymnasium.Env):
    """Shows a number, and pays 1 for saying it."""

    numbers = 4
    observation_space = action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked, self.options = 0, options
        return self._ask(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        pay, self.asked = float(self.pay(action)), self.asked + 1
        return self._ask(), pay, self.asked == 10, False, self.info()

    def _ask(self):
        self.number = int(self.np_random.integers(self.numbers))
        return self.shown()

    def shown(self):
        return self.number

    def pay(self, action):
        return action == self.number

    def info(self):
        return {}


class Dials(Riddle):
    """The answer is the number's two bits."""

    def __init__(self, binary=False, start=0):
        self.start = start
        self.action_space = MultiBinary(2) if binary else MultiDiscrete([[2], [2]], start=[[start], [start]])

    def pay(self, action):
        return (np.ravel(action) - self.start).tolist() == [*divmod(self.number, 2)]


class Parity(Dials):
    """The bits' sum has to be as even as the number, so neither bit has a value of its own."""

    def pay(self, action):
        return np.sum(action) % 2 == self.number % 2


class Console(Riddle):
    """The button is the number's high bit. With the right one, the pay is for a lever near the low bit."""

    action_space = Dict(button=Discrete(2, start=5), rest=Tuple([Box(-1, 3, (1,)), MultiDiscrete([3])]))

    def pay(self, action):
        high, low = divmod(self.number, 2)
        return (action["button"] - 5 == high) * (1 - abs(action["rest"][0][0] - 2 * low) / 3)


class Lever(Riddle):
    action_space = Box(-1, 1, (1,))

    def pay(self, action):
        return 1 - abs(action[0] - (self.number % 2 - 0.5))


class Gated(Riddle):
    """Action k pays k / 2, and the last is legal half the time. An illegal one raises. The best mean return is 7.5."""

    numbers, action_space = 2, Discrete(3)

    def __init__(self, by="observation"):
        self.by = by
        self.observation_space = Dict(action_mask=MultiBinary(3)) if by == "observation" else Discrete(1)
        if by == "method":
            self.action_masks = self.legal

    def legal(self):
        return np.int8([1, 1, self.number or (self.by == "later" and not self.asked)])

    def shown(self):
        return {"action_mask": self.legal()} if self.by == "observation" else 0

    def info(self):
        key = {"info": "action_mask", "later": "action_mask" * bool(self.asked), "odd": "legal"}.get(self.by)
        return {key: self.legal()} if key else {}

    def pay(self, action):
        if not self.legal()[action]:
            raise ValueError("illegal move")
        return action / 2


class GatedDials(Gated):
    """The first dial is as in `Gated`. The second has one legal option."""

    action_space = MultiDiscrete([3, 2])

    def __init__(self):
        super().__init__("method")
        self.action_masks = lambda: (self.legal(), np.eye(2, dtype=bool)[self.number])

    def pay(self, action):
        if action[1] != self.number:
            raise ValueError("illegal move")
        return super().pay(action[0])


class Switched(Riddle):
    """Pays only in an episode that was reset with the option `on`."""

    def pay(self, action):
        return bool(self.options and self.options["on"]) and super().pay(action)


class Picture(Riddle):
    """The number is the quarter of the columns that is lit. With `text`, that is beside an order, in small codes."""

    def __init__(self, shape=(40, 40, 3), dtype="float32", top=1, text=False):
        self.box, self.top, self.text = Box(0, 255 if dtype == "uint8" else top, shape, np.dtype(dtype).type), top, text
        self.observation_space = Dict(order=Text(8), view=self.box) if text else self.box

    def shown(self):
        view, width = np.zeros(self.box.shape, self.box.dtype), self.box.shape[1] // 4
        view[:, self.number * width : (self.number + 1) * width] = self.top
        return {"order": "answer", "view": view} if self.text else view


class Passing(Riddle):
    """Is at its goal after the third step only, and says so under `key`."""

    def __init__(self, key="is_success"):
        self.key = key

    def info(self):
        return {self.key: self.asked == 3, "clock": {"asked": self.asked}}


def riddle(cls, name=None, **kwargs):
    return {"id": f"python/riddles:{cls.__name__}", "name": name or cls.__name__.lower(), "kwargs": kwargs}


QUICK = {
    "sac": {"kind": "sac", "hidden": [32, 32], "batch_size": 32, "learning_rate": 5e-3, "discount": 0.2},
    "ppo": {
        "kind": "ppo",
        "hidden": [32],
        "unroll": 8,
        "learning_rate": 1e-2,
        "discount": 0.2,
        "epochs": 2,
        "minibatches": 1,
    },
    "impala": {"kind": "impala", "hidden": [32], "lstm_size": 0, "unroll": 4, "learning_rate": 1e-2, "discount": 0.2},
    "dqn": {"kind": "dqn", "hidden": [32], "batch_size": 32, "learning_rate": 5e-3, "discount": 0.2},
}
