"""Kills a run's processes, nodes and head on a three-node cluster, and times each recovery.

Each seed is one run with 100 kills, up to three at once, and is added to FILE if it is not there. A run with an odd
seed is in an S3 server. A third of the strikes are aimed at a checkpoint or a phase boundary, and the head's first
always at a checkpoint. Episodes are one step long, so a step that is counted twice, or not at all, shows in
episodes.csv. A wait of 4 minutes counts as a hang.

Usage: PYTHONPATH=tests/support python benchmarks/chaos.py OUT FILE [SEED ...]
"""

import contextlib
import json
import random
import sys
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import psutil
from clusters import nodes
from heads import Head
from runs import SMALL_SAC, Training, events, rows, small, summary, toy
from stores import s3_server

from habitus.orchestration.storage.checkpoints import CheckpointStore

COUNTS = {"actors": 2, "shards": 2, "learners": 1, "evaluators": 1}
KILLS = {"actors": 28, "shards": 46, "learners": 6, "evaluators": 11, "node": 4, "head": 5}
PHASES, STEPS = 60, 1000
SIGNS = {"checkpoint": "checkpoints/replay", "boundary": "policies"}
"""The folder that is first written to at such a moment."""


def config(folder):
    tasks = [{**toy("Spy", name, folder=str(folder), delay=0.02), "time_limit": 1} for name in "ab"]
    return small(
        *((tasks[index % 2], STEPS) for index in range(PHASES)),
        control={**SMALL_SAC, "updates_per_step": 0.02},
        default_policy={"kind": "mdlc", "final_states": 200, "final_updates": 100},
        actors={"count": COUNTS["actors"], "envs": 4, "unroll": 8},
        evaluation={"every": None, "episodes": 1},
        checkpoint={"every_seconds": 2},
        cluster={"lease_seconds": 10},
    )


def strikes(rng):
    """Each is a moment, and what is killed at it. The head takes all else with it, so it goes alone."""
    deck = [target for target, count in KILLS.items() if target != "head" for _ in range(count)]
    rng.shuffle(deck)
    groups = [["head"]] * KILLS["head"]
    while deck:
        groups.append([deck.pop()])
        for _ in range(rng.randrange(3)):
            if deck and deck[-1] not in groups[-1] and "node" not in (deck[-1], *groups[-1]):
                groups[-1].append(deck.pop())
    rng.shuffle(groups)
    moments = rng.choices(["any", *SIGNS], [4, 1, 1], k=len(groups))
    moments[groups.index(["head"])] = "checkpoint"
    return [*zip(moments, groups, strict=True)]


@contextlib.contextmanager
def at(moment, run, s3, rng):
    """In a store, the request that marks the moment is held until the kill is made."""
    if moment == "any":
        time.sleep(rng.uniform(0, 0.5))
        yield
    elif isinstance(run, Path):

        def newest():
            with contextlib.suppress(FileNotFoundError):
                folder = run / SIGNS[moment]
                return len([*folder.glob("phase-*")]) if moment == "boundary" else folder.stat().st_mtime_ns

        before, deadline = newest(), time.monotonic() + 240
        while newest() == before:
            assert time.monotonic() < deadline, f"no {moment} came"
            time.sleep(0.001)
        yield
    else:
        reached, done = threading.Event(), threading.Event()

        def hold(method, path):
            if method == "PUT" and SIGNS[moment] + "/phase-" * (moment == "boundary") in path:
                reached.set()
                done.wait()

        s3.fault = hold
        try:
            assert reached.wait(240), f"no {moment} came"
            yield
        finally:
            done.set()


def processes(status):
    return [entry for role in COUNTS for entry in status[role]]


def recover(training, gone=frozenset()):
    """Waits until every role is back and steps are stored again."""

    def whole(status):
        return all(len(status[role]) == count for role, count in COUNTS.items())

    training.until(lambda status: whole(status) and not gone & {entry["pid"] for entry in processes(status)})
    training.advance(1)
    return training.until(whole)


def kill(targets, status, cluster, rng):
    """Returns the ids of the processes."""
    if targets == ["node"]:
        node = rng.choice(sorted({entry["node"] for entry in processes(status)} - {cluster.head}))
        cluster.remove(node)
        return {entry["pid"] for entry in processes(status) if entry["node"] == node}
    gone = {rng.choice(status[target])["pid"] for target in targets}
    victims = [process for process in cluster.processes() if process.pid in gone]
    assert len(victims) == len(targets), "a process had ended before it was killed"
    for process in victims:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return gone


def measure(folder, seed, s3):
    rng, made = random.Random(seed), []
    folder.mkdir(parents=True)
    run, plan = s3.bucket() / "run" if seed % 2 else folder / "run", strikes(rng)

    def note(moment, targets, began):
        made.append({"moment": moment, "targets": targets, "seconds": round(time.monotonic() - began, 1)})
        print(f"seed {seed}, {len(plan)} strikes to go: {made[-1]}", file=sys.stderr)

    beheaded = None
    for _ in range(KILLS["head"] + 1):
        # Leaving this kills all that is left of the cluster, as the loss of Ray's head does.
        with nodes(2, 2, 2) as cluster, start(run, folder, cluster.address) as training:
            status = recover(training)
            if beheaded:
                note(*beheaded)
            while plan:
                moment, targets = plan.pop(0)
                with at(moment, run, s3, rng):
                    began = time.monotonic()
                    if targets == ["head"]:
                        training.process.kill()
                        beheaded = moment, targets, began
                        break
                    gone = kill(targets, status, cluster, rng)
                if targets == ["node"]:
                    cluster.add(2)
                status = recover(training, gone)
                note(moment, targets, began)
            else:
                (folder / "hurry").touch()
                assert training.wait(1800) == 0
    check(run)
    return {"seed": seed, "steps": summary(run)["steps"], "strikes": made}


def start(run, folder, address):
    if isinstance(run, Path):
        return Training(config(folder), run, "--address", address)
    return Head(config(folder), run, folder, address)


def check(run):
    assert summary(run)["steps"] == PHASES * STEPS
    assert summary(run)["updates"] <= PHASES * (STEPS - STEPS // 5) // 50
    assert Counter(int(row["phase"]) for row in rows(run, "episodes.csv")) == dict.fromkeys(range(PHASES), STEPS)
    assert not events(run, "checkpoint_rejected") + events(run, "replay_lost")
    assert CheckpointStore(run / "checkpoints").load(print)[1]


def table(runs):
    made, alone = [strike for run in runs for strike in run["strikes"]], defaultdict(list)
    kills = Counter(target for strike in made for target in strike["targets"])
    for strike in made:
        alone[strike["targets"][0] if len(strike["targets"]) == 1 else "several"].append(strike["seconds"])
    moments, steps = dict(Counter(strike["moment"] for strike in made)), sum(run["steps"] for run in runs)
    print(f"{kills.total():,} kills, in strikes at {moments}. Each of {steps:,} steps counted once.")
    print("lost | kills | median seconds to recover, when lost alone | most")
    for target, seconds in sorted(alone.items()):
        print(f"{target} | {kills[target] or ''} | {median(seconds):.1f} | {max(seconds):.1f}")


def main(out, file, *seeds):
    (file := Path(file)).touch()

    def read():
        return [*map(json.loads, file.read_text(encoding="utf-8").splitlines())]

    for seed in map(int, seeds or range(1, 11)):
        if seed not in {run["seed"] for run in read()}:
            with s3_server() as s3:
                run = measure(Path(out).absolute() / str(seed), seed, s3)
            with file.open("a", encoding="utf-8") as lines:
                print(json.dumps(run, separators=(",", ":")), file=lines)
    table(read())


if __name__ == "__main__":
    main(*sys.argv[1:])
