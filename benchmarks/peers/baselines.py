"""SAC or PPO with Stable-Baselines3 or SBX, which share an interface. It runs until it is killed.

It prints a line of JSON every half second, and after each evaluation.

Usage: python baselines.py stable_baselines3|sbx SETTING SEED
"""

import importlib
import json
import sys
import time

import gymnasium
import shimmy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, sync_envs_normalization

gymnasium.register_envs(shimmy)

# Both libraries' defaults are the common work: 2x256, batch 256, one update a step.
SAC = {
    "defaults": {},
    "batched": {"envs": 8, "train_freq": 8, "gradient_steps": 64},
    "recipe": {
        **{"envs": 8, "repeat": 2, "normalise": True, "train_freq": 32, "gradient_steps": 64, "learning_starts": 2000},
        **{"batch_size": 128, "learning_rate": 1e-3, "n_steps": 3, "tau": 0.02, "gamma": 0.99**2},
        **{"ent_coef": "auto_0.1", "target_entropy": -3, "policy_kwargs": {"net_arch": [128, 128], "layer_norm": True}},
    },
}
PPO = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "ent_coef": 0.01}
EVALUATE_EVERY, EPISODES = 10_000, 4


class Repeat(gymnasium.Wrapper):
    def __init__(self, env, times):
        super().__init__(env)
        self.times = times

    def step(self, action):
        outcomes = [self.env.step(action) for _ in range(self.times)]
        return outcomes[-1][0], sum(outcome[1] for outcome in outcomes), *outcomes[-1][2:]


def walkers(count, repeat, normalise, seed, training):
    def make():
        return Repeat(gymnasium.wrappers.FlattenObservation(gymnasium.make("dm_control/walker-walk-v0")), repeat)

    envs = make_vec_env(make, count, seed)
    return VecNormalize(envs, training=training, norm_reward=False) if normalise else envs


class Reporter(BaseCallback):
    def __init__(self, repeat=1, trials=None):
        super().__init__()
        self.repeat, self.trials = repeat, trials
        self.reported = self.evaluating = self.evaluated = 0

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        """Here, every update that is owed for the steps so far has been made."""
        steps, began = self.num_timesteps * self.repeat, time.monotonic()
        if self.trials and steps // EVALUATE_EVERY > self.evaluated:
            self.evaluated += 1
            sync_envs_normalization(self.training_env, self.trials)
            earned, _ = evaluate_policy(self.model, self.trials, EPISODES)
            self.evaluating += time.monotonic() - began
            self.report(steps, earned)
        elif began - self.reported > 0.5:
            self.report(steps, None)

    def report(self, steps, earned):
        self.reported = time.monotonic()
        line = {"clock": self.reported - self.evaluating, "steps": steps, "updates": self.model._n_updates}
        print(json.dumps(line | {"return": earned}), flush=True)


def sac(library, setting, seed):
    options = dict(SAC[setting])
    envs, repeat, normalise = options.pop("envs", 1), options.pop("repeat", 1), options.pop("normalise", False)
    model = library.SAC("MlpPolicy", walkers(envs, repeat, normalise, seed, training=True), seed=seed, **options)
    model.learn(10**9, Reporter(repeat, walkers(EPISODES, repeat, normalise, seed + 1000, training=False)))


def ppo(library, setting, seed):
    """Both libraries' default networks are the common work: two of 2x64 with tanh, or that of Mnih et al. (2015)."""
    if setting == "atari":
        gymnasium.register_envs(importlib.import_module("ale_py"))
        policy, envs = "CnnPolicy", VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", 8, seed), 4)
    else:
        policy, envs = "MlpPolicy", make_vec_env("CartPole-v1", 8, seed)
    library.PPO(policy, envs, seed=seed, **PPO).learn(10**9, Reporter())


def main(library, setting, seed):
    (sac if setting in SAC else ppo)(importlib.import_module(library), setting, int(seed))


if __name__ == "__main__":
    main(*sys.argv[1:])
