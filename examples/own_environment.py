"""Trains on an environment of your own, which is a family of tasks: each episode draws a goal.

Usage: python own_environment.py
"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

import habitus


class Slider(gymnasium.Env):
    """A bead on a wire, which is paid for being near its goal."""

    observation_space = Dict(position=Box(-1, 1), goal=Box(-1, 1))
    action_space = Box(-0.2, 0.2)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, goals=(-1, 1), render_mode=None):
        self.goals, self.render_mode = goals, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = np.zeros(1), self.np_random.uniform(*self.goals, size=1)
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + action, -1, 1)
        distance = abs(self.position - self.goal).item()
        return self.observe(), max(0, 1 - 3 * distance), False, False, {}

    def observe(self):
        return {"position": self.position.astype(np.float32), "goal": self.goal.astype(np.float32)}

    def render(self):
        picture = np.full((24, 208, 3), 255, np.uint8)
        for place, colour in ((self.goal, (0, 160, 0)), (self.position, (0, 0, 0))):
            left = round(100 * (place.item() + 1))
            picture[8:16, left : left + 8] = colour
        return picture


gymnasium.register("Slider-v0", Slider, max_episode_steps=20)

if __name__ == "__main__":
    config = {
        "phases": [{"tasks": "gym/Slider-v0", "steps": 3000}],
        "control": {"hidden": [32, 32], "discount": 0.8, "learning_rate": 3e-3},
    }
    run = habitus.train(config, out="runs/slider")
    (earned,) = run.evaluate(episodes=20).values()
    print(f"On 20 goals, it earns {earned:.1f} of at most 20.")
    assert earned > 12, "a random walk earns about 4"
