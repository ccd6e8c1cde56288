"""Do time and memory grow faster than the work? Makes one run ten times larger in each of several ways.

The tasks are cheap and the networks small, so that bookkeeping is as large a part of a run as it can be.
`shard.py` has ten times the replay.

Usage: python benchmarks/growth.py OUT
"""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
from results import command

STEPS, PHASES, TASKS = 10_000, 3, 3


def config(steps=STEPS, phases=PHASES, tasks=TASKS):
    pendulums = [{"id": "gym/Pendulum-v1", "name": f"g{g}", "kwargs": {"g": g}, "time_limit": 50} for g in range(tasks)]
    return {
        "phases": [{"tasks": pendulums, "steps": steps}] * phases,
        "control": {"hidden": [32, 32], "batch_size": 32, "updates_per_step": 0.005, "warmup_steps": 500},
        "default_policy": {"kind": "mdlc", "final_states": 1000, "final_updates": 50},
        "evaluation": {"episodes": 1},
        "checkpoint": {"every_seconds": 5},
        "learners": {"compile": False},
    }


def measure(run, settings):
    """Seconds after the start, the most memory of all processes together, and bytes on disk."""
    with subprocess.Popen(command(settings, run), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        most = 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                most = max(most, sum(member.memory_full_info().pss for member in family))
            time.sleep(1)
    assert process.returncode == 0, f"see {run}/events.jsonl"
    stages = json.loads((run / "summary.json").read_bytes())["time"]["coordinator"]
    return sum(stages.values()) - stages["starting"], most, sum(path.stat().st_size for path in run.rglob("*"))


def main(out):
    usual = measure(Path(out, "usual"), config())
    print(f"usual: {usual[0]:.1f} s, {usual[1] / 1e9:.2f} GB of memory, {usual[2] / 1e6:.1f} MB of disk")
    print("ten times the | time | memory | disk, each against the usual run")
    for name, size in {"steps": STEPS, "phases": PHASES, "tasks": TASKS}.items():
        larger = measure(Path(out, name), config(**{name: 10 * size}))
        print(" | ".join([name, *(f"{a / b:.2f}" for a, b in zip(larger, usual, strict=True))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
