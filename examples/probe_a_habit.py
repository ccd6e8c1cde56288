"""Defines an antisaccade task, trains MDL-C on it, and finds the habit that the default policy has formed.

Usage: python probe_a_habit.py
"""

import gymnasium
from gymnasium.spaces import Dict, Discrete

import habitus


class Antisaccade(gymnasium.Env):
    """Look towards the light, unless told to look away, as in one trial of ten."""

    observation_space = Dict(light=Discrete(2), away=Discrete(2))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.trial = {"light": int(self.np_random.integers(2)), "away": int(self.np_random.random() < 0.1)}
        return self.trial, {}

    def step(self, action):
        return self.trial, float(action == self.trial["light"] ^ self.trial["away"]), True, False, {}


gymnasium.register("Antisaccade-v0", Antisaccade)

config = {
    "phases": {"tasks": "gym/Antisaccade-v0", "steps": 9600},
    "control": {
        **{"kind": "impala", "synchronous": True, "batch_size": 32, "unroll": 1},
        **{"hidden": [], "lstm_size": 16, "learning_rate": 0.01, "entropy_weight": 0.05},
    },
    "default_policy": {
        **{"kind": "mdlc", "beta": 15, "beta_ramp": [0, 0.5], "kl": {"rule": "fixed", "weight": 0.2}},
        **{"distill_after": 0, "guide_after": 0, "final_updates": 0, "keep": "newest", "capacity": 640},
        **{"learning_rate": 0.01, "dropout_learning_rate": 0.05, "gate_learning_rate": 3e-4},
    },
    "actors": {"envs": 32},
}
probe = habitus.train(config, out="runs/habit", in_process=True, quiet=True).probe()

trials = {"towards": {"light": 0, "away": 0}, "away": {"light": 0, "away": 1}}
reading, passes = probe.read(trials.values()), probe.reaction_times(trials.values(), threshold=0.3)
for at, name in enumerate(trials):
    print(f"{name}: KL {reading.kl[at]:.2f}, reaction time {passes[at]}")
for name, gates in probe.gates.items():
    print(f"gate on {name}: {gates.max():.2f}")
for policy in ("control", "default"):
    right = [trace.rewards[0] for trace in probe.play(500, policy=policy) if trace.observations[0]["away"]]
    print(f"told to look away, the {policy} does so in {sum(right) / len(right):.0%} of trials")
