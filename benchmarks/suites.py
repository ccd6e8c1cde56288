"""Runs the Atari, Procgen and Meta-World presets through all their tasks on a small budget, stopping and resuming each.

Usage: python benchmarks/suites.py OUT [PRESET ...]
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from results import command, train

import habitus
from habitus.core.stopwatch import busy
from habitus.orchestration.config.files import presets, read_yaml

PPO = ["control=ppo", "control.hidden=[512]", "control.reward_clip=1", "control.reset=false"]
METHODS = {
    "atari-6": {
        "PPO": PPO,
        "EWC": ["retention.kind=ewc", "retention.weight=1e4", "retention.fisher_batches=10"],
        "progressive": ["retention.kind=progressive", "control.reset=true"],
        "CLEAR": ["retention.kind=clear"],
    },
    "procgen-6": {
        "PPO": PPO,
        "UCB": [*PPO, "sampler=ucb"],
        "PLR": [*PPO, "sampler=plr"],
        "CLEAR": ["retention.kind=clear"],
    },
    "continual-world": {"fine-tuning": [], "rehearsal": ["retention.kind=rehearsal"]},
}
SMALL = {
    "atari-6": ["phases.*.steps=1280", "evaluation.max_length=200"],
    "procgen-6": ["phases.*.steps=1280", "evaluation.max_length=100"],
    "continual-world": ["phases.*.steps=600", "evaluation.max_length=50", "learners.compile=false"],
}


def first_cycle(preset):
    config = read_yaml(presets()[preset])
    return config | {"phases": list({str(phase): phase for phase in config["phases"]}.values())}


def stop_in_second_phase(config, run, *arguments):
    with subprocess.Popen(
        command(config, run, *arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            time.sleep(0.2)
            with contextlib.suppress(habitus.InputError):
                if habitus.status(run)["phase"]:
                    process.terminate()
                    return process.wait()
    return process.returncode


def main(out, *names):
    print("preset | method | stopped at | steps | steps a second while training")
    for preset in names or METHODS:
        for name, overrides in METHODS[preset].items():
            run = Path(out, preset, name)
            arguments = [*overrides, *SMALL[preset], "evaluation.episodes=1", f"name={name}", "--in-process"]
            stop_in_second_phase(first_cycle(preset), run, *arguments)
            stopped = habitus.status(run)["steps"]
            summary = habitus.load(train(first_cycle(preset), run, *arguments)).summary
            seconds = busy(summary["time"]["actors"]) + busy(summary["time"]["learners"])
            print(
                f"{preset} | {name} | {stopped:,} | {summary['steps']:,} | {summary['steps'] / seconds:,.0f}",
                flush=True,
            )
        habitus.report(Path(out, preset))


if __name__ == "__main__":
    main(*sys.argv[1:])
