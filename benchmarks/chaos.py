"""Kills a run's processes and nodes at random on a three-node cluster, and times each recovery.

A third of the kills are aimed at a checkpoint or a phase boundary. Episodes are one step long, so a step
that is counted twice, or not at all, shows in episodes.csv.

Usage: PYTHONPATH=tests/support python benchmarks/chaos.py OUT [KILLS [SEED]]
"""

import contextlib
import os
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from clusters import nodes
from runs import SMALL_SAC, Training, events, rows, small, summary, toy

import habitus
from habitus.orchestration.storage.checkpoints import CheckpointStore

COUNTS = {"actors": 2, "shards": 2, "learners": 1, "evaluators": 1}
TARGETS = {"actors": 34, "shards": 34, "learners": 14, "evaluators": 12, "node": 6}
PHASES, STEPS = 100, 1500


def config(folder):
    tasks = [{**toy("Spy", name, folder=str(folder), delay=0.004), "time_limit": 1} for name in "ab"]
    return small(
        *((tasks[index % 2], STEPS) for index in range(PHASES)),
        control={**SMALL_SAC, "updates_per_step": 0.02},
        default_policy={"kind": "mdlc", "final_states": 200, "final_updates": 100},
        actors={"count": COUNTS["actors"], "envs": 4, "unroll": 8},
        checkpoint={"every_seconds": 1},
    )


def wait_for_moment(training, moment, rng):
    if moment == "boundary":
        training.until(lambda status: status["steps"] % STEPS == 0)
    elif moment == "checkpoint":
        # A new page is the first sign of a checkpoint that is being written.
        pages = training.out / "checkpoints" / "replay"
        training.until(lambda _: pages.exists())
        before = pages.stat().st_mtime_ns
        while pages.stat().st_mtime_ns == before and training.process.poll() is None:
            time.sleep(0.0005)
    else:
        time.sleep(rng.uniform(0, 0.5))


def processes(status):
    return [entry for role in COUNTS for entry in status[role]]


def whole_without(gone):
    return lambda s: (
        all(len(s[role]) == n for role, n in COUNTS.items()) and not gone & {e["pid"] for e in processes(s)}
    )


def strike(training, cluster, rng):
    """Returns what was killed, when, and the seconds until every role was back and steps were stored again."""
    status = training.until(whole_without(set()))
    target = rng.choices(list(TARGETS), list(TARGETS.values()))[0]
    moment = rng.choices(["any", "checkpoint", "boundary"], [4, 1, 1])[0]
    wait_for_moment(training, moment, rng)
    began = time.monotonic()
    if target == "node":
        node = rng.choice(sorted({entry["node"] for entry in processes(status)} - {cluster.head}))
        gone = {entry["pid"] for entry in processes(status) if entry["node"] == node}
        cluster.remove(node)
        cluster.add(2)
    else:
        gone = {rng.choice(status[target])["pid"]}
        with contextlib.suppress(ProcessLookupError):
            os.kill(*gone, signal.SIGKILL)
    training.until(whole_without(gone))
    training.advance(1)
    return target, moment, time.monotonic() - began


def main(out, kills="100", seed="0"):
    folder, rng = Path(out).absolute(), random.Random(seed)
    folder.mkdir(parents=True)
    run, seconds, moments = folder / "run", defaultdict(list), Counter()
    with nodes(2, 2, 2) as cluster, Training(config(folder), run, "--address", cluster.address) as training:
        for number in range(int(kills)):
            target, moment, took = strike(training, cluster, rng)
            seconds[target].append(took)
            moments[moment] += 1
            print(
                f"{number + 1}: {target}, {moment}, {took:.1f} s, step {habitus.status(run)['steps']}", file=sys.stderr
            )
        (folder / "hurry").touch()
        assert training.wait(900) == 0

    assert summary(run)["steps"] == PHASES * STEPS
    assert summary(run)["updates"] <= PHASES * (STEPS - STEPS // 5) // 50
    assert Counter(int(row["phase"]) for row in rows(run, "episodes.csv")) == dict.fromkeys(range(PHASES), STEPS)
    assert not events(run, "checkpoint_rejected")
    assert CheckpointStore(run / "checkpoints").load(print)[1]
    print(f"Each of {PHASES * STEPS:,} steps counted once, after kills aimed at {dict(moments)}.")
    print(Counter(event["event"] for event in events(run)))
    print("loss | kills | median seconds to recover | most")
    for target, times in seconds.items():
        print(f"{target} | {len(times)} | {median(times):.1f} | {max(times):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
