"""Adds a phase to a finished run, and starts another run from its default policy.

Usage: python go_on.py
"""

import habitus


def phase(name, *goals):
    return {"tasks": {"id": "gym/own_environment:Slider-v0", "name": name, "kwargs": {"goals": goals}}, "steps": 1500}


def train(out, *phases, **default):
    config = {
        "phases": phases,
        "control": {"hidden": [32, 32], "discount": 0.8, "learning_rate": 3e-3},
        "default_policy": {"kind": "mdlc", "final_states": 1000, "final_updates": 300, **default},
    }
    return habitus.train(config, out=out, in_process=True)


left, right = phase("left", -1, 0), phase("right", 0, 1)
train("runs/first", left)
first = train("runs/first", left, right)  # Only the new phase is trained.
assert first.summary["steps"] == 3000

second = train("runs/second", phase("both", -1, 1) | {"steps": 200}, start_from="runs/first", final_updates=0)
earned = {policy: second.evaluate(policy=policy, episodes=20)["both"] for policy in second.policies}
print(f"After 200 steps, its control earns {earned['control']:.1f}, and its inherited default {earned['default']:.1f}.")
assert earned["default"] > 8, "a random walk earns about 4"
