"""Times habitus and its peers on walker-walk, in alternation. Run nothing else meanwhile.

`work`: steps a second, at the same work. `solve`: seconds from the command to an evaluation return of 800.
Each peer is installed in an environment of its own, in OUT/environments. All step dm_control itself.

Usage: python benchmarks/side_by_side.py OUT [work|solve [SECONDS]]

SECONDS is how long `work` times each system in a round, or after how long `solve` gives a run up.
"""

import contextlib
import itertools
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from results import progress, spread, steady_rate, warm_cache

from habitus.orchestration.runtime.ray_connection import private_head

PEERS = Path(__file__).parent / "peers"
ROUNDS, SEEDS, SOLVED = 3, (41, 42, 43, 44, 45), 800
DEFAULTS = {"phases": [{"tasks": "dmc/walker-walk", "steps": 1_000_000}], "actors": {"backend": "native"}}
SAME_WORK = {
    **DEFAULTS,
    "action_repeat": 1,
    "control": {
        **{"hidden": [256, 256], "batch_size": 256, "updates_per_step": 1, "warmup_steps": 256},
        **{"learning_rate": 3e-4, "polyak": 0.005, "n_step": 1, "layer_norm": False, "combine_critics": "min"},
    },
    "learners": {"compile": True},
    "evaluation": {"every": None, "episodes": 1},
}


def install(out, name):
    environment = out / "environments" / name
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    python = environment / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", PEERS / f"{name}.txt"], check=True)
    return python


def peer(python, script, *arguments, seed):
    """Yields what `results.progress` does. The time that a peer spends evaluating is not counted."""
    with private_head() as home, tempfile.TemporaryFile("w+") as errors:
        began = time.monotonic()
        process = subprocess.Popen(
            [python, PEERS / script, *arguments, str(seed)],
            env={**os.environ, "HOME": str(home), "MUJOCO_GL": "disable"},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
        try:
            for point in (json.loads(line) for line in process.stdout if line.startswith('{"clock"')):
                yield point | {"seconds": point["clock"] - began}
            errors.seek(0)
            sys.exit(errors.read())
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def work(out, seconds=15):
    sbx, sb3, rllib = (install(out, name) for name in ("sbx", "sb3", "rllib"))
    warm_cache(SAME_WORK)
    warm_cache(SAME_WORK, "learners.precision=float32")
    systems = {
        "habitus": partial(progress, SAME_WORK),
        "habitus, float32": partial(progress, SAME_WORK, "learners.precision=float32"),
        "SBX, 8 environments and 64 updates a call": partial(peer, sbx, "baselines_sac.py", "sbx", "batched"),
        "Stable-Baselines3, likewise": partial(peer, sb3, "baselines_sac.py", "stable_baselines3", "batched"),
        "RLlib": partial(peer, rllib, "rllib_sac.py"),
    }
    rates = {name: [] for name in systems}
    for seed, name in itertools.product(range(ROUNDS), systems):
        steps, updates = steady_rate(systems[name](seed=seed), seconds)
        print(f"{name}: {steps:.0f} steps and {updates:.0f} updates a second", file=sys.stderr)
        rates[name].append(updates)
    print("system | steps a second | habitus against it")
    for name, own in rates.items():
        print(f"{name} | {spread(own)} | {spread([a / b for a, b in zip(rates['habitus'], own, strict=True)], 2)}")


def seconds_to_solve(points, limit):
    """Infinite if it takes longer than `limit`. Also the steps until then, and the best return."""
    best = 0
    with contextlib.closing(points):
        for point in points:
            best = max(best, point["return"] or 0)
            if best >= SOLVED or point["seconds"] > limit:
                break
    return point["seconds"] if best >= SOLVED else math.inf, point["steps"], best


def solve(out, limit=900):
    sbx = install(out, "sbx")
    warm_cache(DEFAULTS)
    systems = {
        "habitus": partial(progress, DEFAULTS),
        "SBX with its defaults": partial(peer, sbx, "baselines_sac.py", "sbx", "defaults"),
        "SBX with the recipe of habitus": partial(peer, sbx, "baselines_sac.py", "sbx", "recipe"),
    }
    times = {name: [] for name in systems}
    for seed, name in itertools.product(SEEDS, systems):
        if times[name].count(math.inf) > len(SEEDS) / 2:
            continue  # Its median is over the limit, whatever the other seeds would do.
        seconds, steps, best = seconds_to_solve(systems[name](seed=seed), limit)
        print(f"{name}, seed {seed}: {seconds:.0f} s, {steps:,} steps, best return {best:.0f}", file=sys.stderr)
        times[name].append(seconds)
    print(f"system | seconds, by seed (inf: over {limit:g}) | median | against habitus")
    for name, own in times.items():
        ratio = min(median(own), limit) / median(times["habitus"])
        over = "over " * math.isinf(median(own))
        print(f"{name} | {', '.join(f'{s:.0f}' for s in own)} | {median(own):.0f} | {over}{ratio:.1f}")


def main(out, only=None, *seconds):
    for name, comparison in {"work": work, "solve": solve}.items():
        if only in (None, name):
            comparison(Path(out).absolute(), *map(float, seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
