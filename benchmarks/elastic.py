"""Does a run learn as well when its size changes, or it loses parts? On Ray nodes of this machine.

Usage: PYTHONPATH=tests/support python benchmarks/elastic.py OUT disturbed|actors|auto
"""

import os
import signal
import sys
import time
from pathlib import Path
from statistics import fmean

from clusters import nodes
from results import over_seeds
from runs import SMALL_SAC, Training, curves, events, small, summary, toy

import habitus

TASK, STEPS, SEEDS = "dmc/cartpole-swingup", 64_000, (21, 22, 23)
CONFIG = {
    "phases": [{"tasks": TASK, "steps": STEPS}],
    "action_repeat": 2,
    "evaluation": {"every": None, "episodes": 8},
    "checkpoint": {"every_seconds": 2},
}


def final_return(run):
    ended = summary(run)
    assert (ended["finished"], ended["steps"], ended["updates"]) == (True, STEPS, (STEPS - 4000) // 8)
    return ended["final_return"][TASK]


def disturb(training, cluster):
    """Scales to 4 actors and to 2, and then kills an actor, a shard, the learner and a node."""
    training.until(lambda status: status["updates"])
    for count in (4, 2):
        began = time.monotonic()
        habitus.scale(training.out, count)
        status = training.until(lambda status, count=count: len(status["actors"]) == count)
        print(f"{count} actors after {time.monotonic() - began:.1f} s, at step {status['steps']}")
    for role in ("actors", "shards", "learners"):
        count, pid = len(status[role]), status[role][0]["pid"]
        os.kill(pid, signal.SIGKILL)
        training.until(lambda s, r=role, n=count, pid=pid: len({entry["pid"] for entry in s[r]} - {pid}) == n)
        status = training.advance(1000)
    cluster.remove(next(shard["node"] for shard in status["shards"] if shard["node"] != cluster.head))


def disturbed(folder):
    with nodes(2, 2, 2) as cluster:
        for seed in SEEDS:
            with Training(
                CONFIG, folder / f"actors-1-{seed}", f"seed={seed}", "--address", cluster.address
            ) as training:
                assert training.wait(900) == 0
        with Training(CONFIG, folder / "disturbed", f"seed={SEEDS[0]}", "--address", cluster.address) as training:
            disturb(training, cluster)
            assert training.wait(900) == 0
    print("undisturbed |", over_seeds([final_return(folder / f"actors-1-{seed}") for seed in SEEDS]))
    print(f"disturbed | {final_return(training.out):.0f}")


def actors(folder):
    """The runs with one actor are those of `disturbed`, if that has run."""
    with nodes(6, 6, 6) as cluster:
        for count in (1, 4, 16):
            runs = [folder / f"actors-{count}-{seed}" for seed in SEEDS]
            for seed, run in zip(SEEDS, runs, strict=True):
                with Training(
                    CONFIG, run, f"seed={seed}", f"actors.count={count}", "--address", cluster.address
                ) as training:
                    assert training.wait(900) == 0
            most = min(max(value for _, value in curves(run)["system/actors"]) for run in runs)
            lag = fmean(value for run in runs for _, value in curves(run)["system/policy_lag"])
            print(f"{most:.0f} actors | {over_seeds([*map(final_return, runs)])} | policy lag {lag:.0f}")


def auto(folder):
    """An environment that sleeps 10 ms a step."""
    config = small((toy("Spy", folder=str(folder), delay=0.01), 10**9), control=SMALL_SAC, evaluation={"every": None})
    with Training(config, folder / "auto", "actors.count=auto", "control.warmup_steps=200") as training:
        training.until(bool)
        time.sleep(60)
        habitus.stop(training.out)
    logged = curves(training.out)
    counts, speeds = dict(logged["system/actors"]), logged["system/steps_per_second"]
    print("scaled to", [event["actors"] for event in events(training.out, "scaled")])
    for count in sorted(set(counts.values())):
        print(f"{count:.0f} actors | {fmean(v for step, v in speeds[1:] if counts[step] == count):.0f} steps a second")


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    out.mkdir(parents=True, exist_ok=True)
    {"disturbed": disturbed, "actors": actors, "auto": auto}[sys.argv[2]](out)
