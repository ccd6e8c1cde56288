"""Acts with the policy that own_environment.py trained, films it, and exports it to run without habitus.

Usage: python use_a_policy.py
"""

import subprocess
import sys

import gymnasium

import habitus

run = habitus.load("runs/slider")
env = gymnasium.make("own_environment:Slider-v0")
observation, _ = env.reset(seed=0)
for _ in range(20):
    observation, *_ = env.step(run.act(observation))
print(f"The goal was at {observation['goal'].item():.2f}, and it went to {observation['position'].item():.2f}.")

run.evaluate(video="runs/slider.mp4")
run.export("runs/slider.pt2")

ELSEWHERE = """
import torch

policy = torch.export.load("runs/slider.pt2").module()
print(policy({"goal": torch.tensor([0.1]), "position": torch.tensor([0.0])}).item())
"""
action = float(subprocess.check_output([sys.executable, "-c", ELSEWHERE]))
assert abs(action - run.act({"goal": [0.1], "position": [0.0]}).item()) < 1e-6
print(f"With torch alone, it moves by {action:.3f} towards a goal at 0.1.")
