"""Small environments whose right answers are known. Tests name them as `gym/toys:NAME-v0`."""

import json
import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))
    episode = -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        reward = self.reward(action)
        return self.observe(), reward, self.terminated(), False, {}

    def observe(self):
        return np.array([self.episode, self.t], np.float32)

    def reward(self, action):
        return 1.0

    def terminated(self):
        return False


class Counter(Toy):
    """Observes [episode, t], pays 1, and terminates after `length` steps."""

    def __init__(self, length=3):
        self.length = length

    def terminated(self):
        return self.t == self.length


class Constant(Counter):
    def observe(self):
        return np.ones(2, np.float32)


class Aim(Toy):
    """Pays 1 less the distance from the action to `gain` times the first number observed. The second is noise."""

    def __init__(self, gain=1.0, bound=1.0, pay=1.0):
        self.gain, self.pay = gain, pay
        self.action_space = spaces.Box(np.float32(-float(bound)), np.float32(float(bound)), (1,))

    def observe(self):
        self.seen = self.np_random.uniform(-0.8, 0.8, 2).astype(np.float32)
        return self.seen

    def reward(self, action):
        return self.pay * (1 - abs(float(action[0]) - self.gain * float(self.seen[0])))


class Raise(Aim):
    """Pays 1 for each of its first `after` steps, over all episodes, and `pay` for each later one."""

    def __init__(self, after, pay):
        super().__init__(pay=pay)
        self.left = after

    def reward(self, action):
        self.left -= 1
        return 1.0 if self.left >= 0 else self.pay


class Nested(Toy):
    """Pays 1 for the action that the cue, deep in the observation, names. Neither space starts at 0."""

    observation_space = spaces.Dict(
        {
            "noise": spaces.Box(-1, 1, (2, 2), np.float64),
            "inner": spaces.Dict(
                {
                    "cue": spaces.Discrete(3, start=5),
                    "pair": spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
                }
            ),
        }
    )
    action_space = spaces.Discrete(3, start=-1)

    def observe(self):
        rng = self.np_random
        self.cue = int(rng.integers(5, 8))
        pair = (rng.integers(2, size=2), rng.integers([2, 3]))
        return {"noise": rng.uniform(-1, 1, (2, 2)), "inner": {"cue": self.cue, "pair": pair}}

    def reward(self, action):
        return float(action == self.cue - 6)


class Chain(Toy):
    """Steps left or right along 4 states, staying put at the ends. Acting in the last state pays `pay`."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)
    pay = 0.01

    def observe(self):
        if self.t == 0:
            self.state = int(self.np_random.integers(4))
        return self.state

    def reward(self, action):
        paid = self.pay * (self.state == 3)
        self.state = int(np.clip(self.state + 2 * action - 1, 0, 3))
        return paid


class Arms(Toy):
    """One state, in which action 1 pays 1."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def observe(self):
        return 0

    def reward(self, action):
        return float(action)


class Ring(Toy):
    """Goes round 3 states whatever is done, and pays 1 on reaching the last. With `placed`, a state is its place."""

    action_space = spaces.Discrete(2)

    def __init__(self, placed=False):
        self.placed, self.observation_space = placed, spaces.Box(-1, 1, (1,)) if placed else spaces.Discrete(3)

    def observe(self):
        return np.float32([self.t % 3 - 1]) if self.placed else self.t % 3

    def reward(self, action):
        return float(self.t % 3 == 2)


class Recall(Toy):
    """The first picture is bright on one side; the action after the third, blank one should name that side."""

    observation_space = spaces.Box(0, 255, (4, 4, 1), np.uint8)
    action_space = spaces.Discrete(2)

    def observe(self):
        picture = np.zeros((4, 4, 1), np.uint8)
        if self.t == 0:
            self.side = int(self.np_random.integers(2))
            picture[:, 2 * self.side : 2 * self.side + 2] = 255
        return picture

    def reward(self, action):
        return float(self.t == 3 and action == self.side)

    def terminated(self):
        return self.t == 3


class Faulty(Aim):
    """At the second step of every `period`-th episode in a process, goes wrong in the way that `fault` names."""

    episodes = 0

    def __init__(self, fault, period=1):
        super().__init__()
        self.fault, self.period = fault, period

    def reset(self, **kwargs):
        Faulty.episodes += 1
        self.doomed = Faulty.episodes % self.period == 0
        return super().reset(**kwargs)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.doomed and self.t == 2:
            if self.fault == "raise":
                raise RuntimeError("the gearbox fell out")
            if self.fault == "exit":
                os._exit(1)
            reward = np.nan if self.fault == "reward" else reward
            observation = observation + np.inf if self.fault == "observation" else observation
        return observation, reward, *rest


class Spy(Aim):
    """Notes its seeds, actions and torch threads in `folder`, a file a process. It sleeps `delay` a step
    until the folder has a file called `hurry`, and for ever while the folder has a file called `hang-PID`.
    With one called `slow-PID`, it sleeps ten times as long."""

    def __init__(self, folder, delay=0.0):
        super().__init__()
        self.folder, self.delay = Path(folder), delay

    def note(self, **facts):
        with (self.folder / f"{os.getpid()}.jsonl").open("a") as file:
            file.write(json.dumps(facts) + "\n")

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.note(seed=seed)
        return super().reset(seed=seed)

    def step(self, action):
        if self.t == 0:
            self.note(action=float(action[0]), threads=sys.modules["torch"].get_num_threads())
        if self.delay and not (self.folder / "hurry").exists():
            time.sleep(self.delay)
        if (self.folder / f"slow-{os.getpid()}").exists():
            time.sleep(9 * self.delay)
        while (self.folder / f"hang-{os.getpid()}").exists():
            time.sleep(0.1)
        return super().step(action)


class Pixels(Toy):
    observation_space = spaces.Box(0, 255, (84, 84, 4), np.uint8)

    def observe(self):
        return np.full((84, 84, 4), self.t, np.uint8)


class Copy(Toy):
    """Pays 1 less the mean distance of `motors` actions from `gain` times the first of `numbers` numbers."""

    def __init__(self, numbers, motors, gain=1.0):
        self.gain = gain
        self.observation_space, self.action_space = spaces.Box(-1, 1, (numbers,)), spaces.Box(-1, 1, (motors,))

    def observe(self):
        self.seen = self.np_random.uniform(-0.8, 0.8, self.observation_space.shape).astype(np.float32)
        return self.seen

    def reward(self, action):
        assert action in self.action_space
        return 1 - float(np.abs(action - self.gain * self.seen[0]).mean())


class Match(Toy):
    """Shows one of `choices` cues, and pays 1 for the action that is `shift` further on."""

    def __init__(self, choices=3, shift=0):
        self.shift = shift
        self.observation_space, self.action_space = spaces.Box(0, 1, (choices,)), spaces.Discrete(choices)

    def observe(self):
        self.cue = int(self.np_random.integers(self.action_space.n))
        return np.eye(self.action_space.n, dtype=np.float32)[self.cue]

    def reward(self, action):
        assert action in self.action_space
        return float(action == (self.cue + self.shift) % self.action_space.n)


class Moving(Toy):
    """A bar is at a new place in each picture. The action should say whether it has moved left or right."""

    observation_space = spaces.Box(0, 255, (8, 8, 1), np.uint8)
    action_space = spaces.Discrete(2)

    def observe(self):
        self.right = int(self.np_random.integers(2))
        self.place = (self.place + 2 * self.right - 1) % 4 if self.t else int(self.np_random.integers(4))
        picture = np.zeros((8, 8, 1), np.uint8)
        picture[:, 2 * self.place] = 255
        return picture

    def reward(self, action):
        return float(self.t > 1 and action == self.right)


class Drawn(Aim):
    """Draws a picture of odd sides, which brightens with each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}

    def __init__(self, render_mode=None, side=15):
        super().__init__()
        self.render_mode, self.side = render_mode, side

    def render(self):
        return np.full((self.side, 21, 3), 40 * self.t, np.uint8)


class Wordy(Toy):
    observation_space = spaces.Text(5)


for cls, limit in [(Counter, None), (Constant, None), (Aim, 5), (Nested, 5), (Chain, 20), (Recall, None)]:
    gymnasium.register(f"{cls.__name__}-v0", f"toys:{cls.__name__}", max_episode_steps=limit)
gymnasium.register("Ring-v0", "toys:Ring", max_episode_steps=12)
for cls in (Arms, Raise, Faulty, Spy, Pixels, Wordy, Copy, Match, Moving, Drawn):
    gymnasium.register(f"{cls.__name__}-v0", f"toys:{cls.__name__}", max_episode_steps=5)
