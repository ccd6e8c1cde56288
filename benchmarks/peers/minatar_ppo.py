"""PPO with Stable-Baselines3 on MinAtar's Breakout, with the network and settings of the preset `minatar`.

It prints the step and return of each training episode, as JSON.

Usage: python minatar_ppo.py STEPS SEED
"""

import json
import sys

import gymnasium
import minatar.gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Torso(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 128)
        self.layers = nn.Sequential(
            nn.Conv2d(space.shape[-1], 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(1024, 128), nn.ReLU()
        )

    def forward(self, images):
        return self.layers(images.movedim(-1, 1))


class Episodes(BaseCallback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_step(self):
        self.seen += [(self.num_timesteps, info["episode"]["r"]) for info in self.locals["infos"] if "episode" in info]
        return True


def breakout():
    return gymnasium.wrappers.DtypeObservation(gymnasium.make("MinAtar/Breakout-v1"), np.float32)


def main(steps, seed):
    torch.set_num_threads(1)
    minatar.gym.register_envs()
    settings = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "ent_coef": 0.01, "learning_rate": 1e-3}
    network, episodes = {"features_extractor_class": Torso, "net_arch": []}, Episodes()
    PPO("MlpPolicy", make_vec_env(breakout, 8, seed), seed=seed, policy_kwargs=network, **settings).learn(
        steps, episodes
    )
    print(json.dumps(episodes.seen))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
