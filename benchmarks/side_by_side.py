"""Times habitus beside its peers, and beside its own first release, in alternation. Run nothing else meanwhile.

sac, ppo, atari, a2c: steps a second, at the same work.
demo: the demo's seconds, with an empty cache and a full one, and evaluation's share of its CPU time.
solve: seconds from the command to an evaluation return of 800 on walker-walk.

Each peer is installed in an environment of its own, in OUT/environments. The release comes from this clone's history.

Usage: python benchmarks/side_by_side.py OUT [COMPARISON ...]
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

import psutil
import torch
from results import command, progress, spread, steady_rate

import habitus
from habitus.orchestration.runtime.capacity import usable_cpus
from habitus.orchestration.runtime.ray_connection import private_head

PEERS, RELEASE = Path(__file__).parent / "peers", "6af560e"
ROUNDS, SEEDS, SOLVED = 3, (41, 42, 43, 44, 45), 800
UNEVALUATED = {"evaluation": {"every": None, "episodes": 1, "max_length": 100}}
DEFAULTS = {"phases": [{"tasks": "dmc/walker-walk", "steps": 1_000_000}], "actors": {"backend": "native"}}
SAC = {
    **DEFAULTS,
    **UNEVALUATED,
    "action_repeat": 1,
    "control": {
        **{"hidden": [256, 256], "batch_size": 256, "updates_per_step": 1, "warmup_steps": 256},
        **{"learning_rate": 3e-4, "polyak": 0.005, "n_step": 1, "layer_norm": False, "combine_critics": "min"},
    },
}
TANH = {"activation": "tanh"}
PPO = {
    **UNEVALUATED,
    "phases": [{"tasks": "gym/CartPole-v1", "steps": 10**8}],
    "control": {"kind": "ppo", "hidden": [64, 64], "network": TANH, "critic_network": TANH, "learning_rate": 3e-4},
}
BREAKOUT = {"id": "atari/Breakout", "kwargs": {"full_action_space": False, "episodic_life": True}}
ATARI = {
    **UNEVALUATED,
    "phases": [{"tasks": [BREAKOUT], "steps": 10**7}],
    "control": {"kind": "ppo", "hidden": [512], "learning_rate": 3e-4, "reward_clip": 1},
}
A2C = {
    **UNEVALUATED,
    "phases": [{"tasks": "gym/habitus/FourRooms-v0", "steps": 10**7}],
    "control": {"kind": "impala", "synchronous": True, "hidden": [], "value_weight": 0.05, "batch_size": 2},
}
FLOAT32, VECTOR, IN_PROCESS = "learners.precision=float32", "actors.backend=vector", "--in-process"


def install(out, name):
    environment = out / "environments" / name
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    python = environment / "bin" / "python"
    for_gpu = ["jax[cuda13]"] if name == "sbx" and torch.cuda.is_available() else []
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", PEERS / f"{name}.txt", *for_gpu], check=True)
    return python


def release(out):
    """The environment variables with which `habitus` is the first release."""
    source, installed = out / "release", out / "environments" / "release"
    if not installed.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", PEERS.parents[1], source], check=True)
        subprocess.run(["git", "-C", source, "checkout", "--quiet", RELEASE], check=True)
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", installed, source], check=True
        )
    return {**os.environ, "PYTHONPATH": str(installed)}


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


def compare_rates(ours, theirs, seconds, measure="steps"):
    """Prints each system's rate, and each of ours over each of theirs, round by round."""
    systems = ours | theirs
    rates = {name: [] for name in systems}
    for seed, name in itertools.product(range(ROUNDS), systems):
        steps, updates = steady_rate(systems[name](seed=seed), seconds)
        print(f"{name}: {steps:.0f} steps and {updates:.1f} updates a second", file=sys.stderr)
        rates[name].append(steps if measure == "steps" else updates)
    print(" | ".join(["system", "steps a second", *(f"over {name}" for name in theirs)]))
    for name, own in rates.items():
        ratios = [spread([a / b for a, b in zip(own, rates[other], strict=True)], 2) for other in theirs]
        print(" | ".join([name, spread(own), *ratios * (name in ours)]))


def baselines(out, setting, names=("SBX", "SB3")):
    modules = {"SBX": "sbx", "SB3": "stable_baselines3"}
    return {name: partial(peer, install(out, name.lower()), "baselines.py", modules[name], setting) for name in names}


def ways(config, *settings):
    return {" ".join(["habitus", *setting]): partial(progress, config, *setting) for setting in settings}


def sac(out):
    compare_rates(ways(SAC, [FLOAT32], []), baselines(out, "batched"), 10, measure="updates")


def rllib(out):
    theirs = {"RLlib": partial(peer, install(out, "rllib"), "rllib_sac.py")}
    compare_rates(ways(SAC, [FLOAT32]), theirs, 15, measure="updates")


def ppo(out):
    compare_rates(ways(PPO, [], [IN_PROCESS], [VECTOR], [VECTOR, IN_PROCESS]), baselines(out, "cartpole"), 6)


def atari(out):
    compare_rates(ways(ATARI, [FLOAT32], []), baselines(out, "atari", ["SB3"]), 15)


def a2c(out):
    released = partial(progress, A2C, env=release(out))
    theirs = {"the release": released, f"the release {IN_PROCESS}": partial(released, IN_PROCESS)}
    compare_rates(ways(A2C, [], [IN_PROCESS]), theirs, 6)


def timed_demo(run, cache):
    """Its seconds, and the evaluator's share of the CPU time of all its processes."""
    used, evaluators, began = {}, set(), time.monotonic()
    env = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    with psutil.Popen(command("demo", run), stdout=subprocess.DEVNULL, env=env) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
                used |= {each.pid: sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True))}
                evaluators |= {each["pid"] for each in json.loads((run / "status.json").read_bytes())["evaluators"]}
            time.sleep(1)
    if process.returncode:
        sys.exit(f"the demo in {run} failed")
    return time.monotonic() - began, sum(used[pid] for pid in evaluators) / sum(used.values())


def demo(out):
    """Each phase's policy is evaluated afterwards."""
    print("system | seconds | evaluation's share of CPU time | return after each phase, on its task")
    with tempfile.TemporaryDirectory() as folder:
        for name in "empty cache", "full cache":
            run = Path(folder, name)
            seconds, share = timed_demo(run, Path(folder, "cache"))
            returns = [
                habitus.load(run, phase=phase).evaluate(task, episodes=10)[task]
                for phase, task in enumerate(f"dmc/walker-{name}" for name in ("stand", "walk", "run"))
            ]
            print(
                f"{name} | {seconds:.0f} | {share:.2f} | {', '.join(f'{value:.0f}' for value in returns)}", flush=True
            )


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
    systems = {
        "habitus": partial(progress, DEFAULTS),
        "SBX with its defaults": partial(peer, sbx, "baselines.py", "sbx", "defaults"),
        "SBX with the recipe of habitus": partial(peer, sbx, "baselines.py", "sbx", "recipe"),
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


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "an unnamed processor")
    known = [name for name in ("avx2", "avx512_f", "avx512_bf16", "amx_bf16") if torch.cpu.get_capabilities().get(name)]
    return f"{usable_cpus()} CPUs of {model}, with {', '.join(known)}"


def main(out, *only):
    comparisons = {comparison.__name__: comparison for comparison in (sac, ppo, atari, a2c, demo, rllib, solve)}
    print(processor())
    for comparison in [comparisons[name] for name in only or comparisons]:
        print(f"\n{comparison.__name__}", flush=True)
        comparison(Path(out).absolute())


if __name__ == "__main__":
    main(*sys.argv[1:])
