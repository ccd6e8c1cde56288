"""Trains each example of a user's method, and checks what it learned.

Those that are named run on Ray with two learners, and are killed and resumed. The others run in one process.
Run it in a folder that holds a copy of examples/. Usage: python check_methods.py [NAME ...]
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import habitus

LEAST_RETURNS = {"td3": -250, "residual_critic": 14, "critic_reset": 12, "curiosity": 14}
"""Untrained, a policy earns about -1,200 on the pendulum, and under 6 on the slider."""
PATIENCE_SECONDS = 600


def events(run, name):
    path = run / "events.jsonl"
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == name]


def kill_and_resume(name, command, run):
    training, deadline = (
        subprocess.Popen([*command, "checkpoint.every_seconds=0.2"]),
        time.monotonic() + PATIENCE_SECONDS,
    )
    try:
        while not any(saved["updates"] for saved in events(run, "checkpoint")):
            assert training.poll() is None and time.monotonic() < deadline, f"{name} wrote no checkpoint of an update"
            time.sleep(0.02)
    finally:
        training.kill()
        training.wait()
    subprocess.run(command, check=True)
    (resumed,) = events(run, "resumed")
    assert 0 < resumed["updates"] < habitus.load(run).summary["updates"], f"{name} was not killed in the middle"
    assert {saved["distinct_learner_states"] for saved in events(run, "checkpoint")} == {1}, "the learners differ"


def check(name, on_ray):
    command, run = [sys.executable, "-m", "habitus", "train", f"{name}.yaml"], Path("runs", name)
    if on_ray:
        kill_and_resume(name, [*command, "learners.count=2"], run)
    else:
        subprocess.run([*command, "--in-process"], check=True)
    earned = habitus.load(run).summary["final_return"]
    assert min(earned.values()) > LEAST_RETURNS[name], earned
    print(f"{name} earned {earned}.")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(LEAST_RETURNS):
        sys.exit(f"{min(unknown)} is none of {', '.join(LEAST_RETURNS)}.")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: check(name, on_ray=name in sys.argv[1:]), LEAST_RETURNS))
