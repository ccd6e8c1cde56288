"""One task in any units, and parts whose right answers are known. Tests name them as `gym/gauges:Side-v0` and so on."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from habitus import extend


class Side(gymnasium.Env):
    """Pays for the action that says on which side of `shift` the first number lies: 10 at best, and 5 by chance."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, continuous=False, pay=1.0, cost=0.0, scale=1.0, shift=0.0, best=None, goal=None):
        self.goal = goal
        self.pay, self.cost, self.scale, self.shift, self.best_return = pay, cost, scale, shift, best
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        reward = self.pay * ((np.ravel(action)[0] > 0) == self.right) - self.cost
        return self.show(), float(reward), False, False, {}

    def show(self):
        self.right = bool(self.np_random.integers(2))
        seen = self.np_random.uniform(0.2, 1, 2) * [2 * self.right - 1, self.np_random.choice([-1, 1])]
        seen = seen * self.scale + self.shift
        return np.float32([seen[0], seen[1] if self.goal is None else self.goal])


class Codes(Side):
    """The side is that of a small code in a grid of bytes."""

    observation_space = spaces.Box(0, 255, (4, 4, 1), np.uint8)

    def show(self):
        self.right, grid = bool(self.np_random.integers(2)), np.ones((4, 4, 1), np.uint8)
        grid[self.np_random.integers(4), 3 * self.right] = 3
        return (grid * self.scale).astype(np.uint8)


gymnasium.register("Side-v0", "gauges:Side", max_episode_steps=10)
gymnasium.register("Codes-v0", "gauges:Codes", max_episode_steps=10)


def side(name="side", id="Side", **kwargs):
    return {"id": f"gym/gauges:{id}-v0", "name": name, "kwargs": kwargs}


class Tip(extend.Kind):
    """Adds `amount` to the reward of each step that is taken in the discrete state `state`."""

    state: int
    amount: float

    def build(self, context):
        return TipPart(self)


class TipPart(extend.Part):
    def __init__(self, config):
        super().__init__()
        self.config = config

    def reward_term(self, step, batch):
        return self.config.amount * batch.inputs[:, self.config.state]


class Scheduled(extend.RetentionKind):
    """Logs a weight that it keeps as a Python number, or in a new tensor each time."""

    keeps: str = "number"
    promises: bool = False

    def build(self, context):
        return (PromisingPart if self.promises else ScheduledPart)(context, self.keeps)


class ScheduledPart(extend.Retainer):
    def __init__(self, context, keeps):
        super().__init__(context)
        self.keep = {"number": float, "new tensor": torch.tensor}[keeps]

    def needs(self, moment):
        self.weight = self.keep(moment.progress)
        return extend.Needs()

    def policy_loss(self, step, batch, policy):
        step.log("weight", torch.zeros_like(step.progress) + self.weight)


class PromisingPart(ScheduledPart):
    repeatable = True
