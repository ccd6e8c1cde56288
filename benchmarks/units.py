"""Do units matter? Trains each control at several scales of reward, and on observations that are shifted or scaled.

Usage: python benchmarks/units.py OUT
"""

import sys
from pathlib import Path
from statistics import fmean

import gymnasium
import numpy as np
from gymnasium import spaces

import habitus

SEEDS, STEPS = 3, 4096
REWARD_SCALES = (1, 1e-3, 1e-2, 1e2, 1e6)
OBSERVATIONS = {"+ 1000": {"shift": 1000}, "× 1000": {"scale": 1000}, "÷ 1000": {"scale": 1e-3}}
CONTROLS = [("sac", 0), ("ddpg", 0), ("dqn", 5), ("ppo", 0), ("impala", 5)]
"""Each with its count of discrete actions."""
ON_POLICY = {"batch_size": 8, "unroll": 8, "lstm_size": 0, "learning_rate": 2e-3}


class Aim(gymnasium.Env):
    """Pays up to `pay` for an action near a goal, which it shows beside a number that means nothing."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, choices, pay=1, scale=1, shift=0):
        self.choices, self.pay, self.scale, self.shift = choices, pay, scale, shift
        self.action_space = spaces.Discrete(choices) if choices else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        aim = (2 * action + 1) / self.choices - 1 if self.choices else float(action[0])
        reward = self.pay * max(0, 1 - 2 * abs(aim - self.goal))
        return self.show(), reward, False, False, {}

    def show(self):
        self.goal, other = self.np_random.uniform(-1, 1, 2)
        return np.float32([self.goal * self.scale + self.shift, other * self.scale + self.shift])


gymnasium.register("UnitsAim-v0", Aim, max_episode_steps=10)


def final_returns(folder, kind, *tasks, reset=True):
    """By seed, on the last of these tasks, in units of its pay."""
    config = {
        "phases": [
            {"steps": STEPS, "tasks": {"id": "gym/UnitsAim-v0", "name": f"task {at}", "kwargs": kwargs}}
            for at, kwargs in enumerate(tasks)
        ],
        "seed": 81,
        "control": {"kind": kind, "discount": 0.8, "reset": reset, **(ON_POLICY if kind in ("ppo", "impala") else {})},
        "evaluation": {"every": None, "episodes": 32},
    }
    runs = sorted(habitus.compare(config, seeds=SEEDS, out=folder, quiet=True).glob("seed-*"))
    name, pay = f"task {len(tasks) - 1}", tasks[-1].get("pay", 1)
    return [habitus.load(run).summary["final_return"][name] / pay for run in runs]


def main(out):
    for kind, choices in CONTROLS:
        folder, usual = Path(out, f"{kind}-{choices}"), {"choices": choices}
        print(f"{kind}, with {'discrete' if choices else 'continuous'} actions | by seed | against its baseline")

        def show(label, returns, baseline):
            print(
                f"{label} | {', '.join(f'{r:.2f}' for r in returns)} | {fmean(returns) / fmean(baseline):.3f}",
                flush=True,
            )

        by_scale = {pay: final_returns(folder / f"pay {pay:g}", kind, usual | {"pay": pay}) for pay in REWARD_SCALES}
        for pay, returns in by_scale.items():
            show(f"rewards × {pay:g}", returns, by_scale[1])
        for label, change in OBSERVATIONS.items():
            alone = final_returns(folder / f"{label} alone", kind, usual | change)
            for way, reset in {"a new control": True, "fine-tuned": False}.items():
                second = final_returns(folder / f"{label} {way}", kind, usual, usual | change, reset=reset)
                show(f"observations {label}, second, {way}", second, alone)


if __name__ == "__main__":
    main(*sys.argv[1:])
