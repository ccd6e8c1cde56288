"""SAC on walker-walk with RLlib, at one update of 256 a step. It prints as `baselines.py` does.

Start it within `private_head`, with HOME set to the folder that that gives.

Usage: python rllib_sac.py SEED
"""

import json
import os
import sys
import time

import gymnasium
import numpy as np
import ray
import shimmy
from ray.rllib.algorithms.sac import SACConfig
from ray.tune.registry import register_env


def walker(_):
    gymnasium.register_envs(shimmy)
    env = gymnasium.wrappers.FlattenObservation(gymnasium.make("dm_control/walker-walk-v0"))
    return gymnasium.wrappers.DtypeObservation(env, np.float32)


def main(seed):
    ray.init(address="local", include_dashboard=False, _temp_dir=os.environ["HOME"])
    register_env("walker", walker)
    warmup = 256
    config = SACConfig().environment("walker").debugging(seed=int(seed))
    config.training(
        training_intensity=256, train_batch_size_per_learner=256, num_steps_sampled_before_learning_starts=warmup
    )
    algorithm = config.reporting(min_time_s_per_iteration=1, min_sample_timesteps_per_iteration=1).build_algo()
    while True:
        result = algorithm.train()
        rows = result.get("learners", {}).get("default_policy", {}).get("num_module_steps_trained_lifetime", 0)
        line = {"clock": time.monotonic(), "steps": int(result["num_env_steps_sampled_lifetime"])}
        print(json.dumps(line | {"updates": int(rows) // 256, "return": None}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
