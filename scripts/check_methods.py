"""Trains each example of a user's method on Ray with two learners, kills it, resumes it, and checks what it learned.

Run it in a folder that holds a copy of examples/. Usage: python check_methods.py [NAME ...]
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import habitus

LEAST_RETURNS = {"td3": -250, "residual_critic": 14, "critic_reset": 12, "curiosity": 14}
"""Untrained, a policy earns about -1,200 on the pendulum, and under 6 on the slider."""
PATIENCE_SECONDS = 600


def events(run, name):
    path = run / "events.jsonl"
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == name]


def check(name):
    run = Path("runs", name)
    command = [sys.executable, "-m", "habitus", "train", f"{name}.yaml", "learners.count=2"]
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
    summary = habitus.load(run).summary
    assert 0 < resumed["updates"] < summary["updates"], f"{name} was not killed in the middle"
    assert {saved["distinct_learner_states"] for saved in events(run, "checkpoint")} == {1}, "the learners differ"
    assert min(summary["final_return"].values()) > LEAST_RETURNS[name], summary["final_return"]
    print(f"{name}: resumed at step {resumed['step']:,}, and earned {summary['final_return']}.")


if __name__ == "__main__":
    for name in sys.argv[1:] or LEAST_RETURNS:
        check(name)
