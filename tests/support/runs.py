"""Starts runs and reads their directories as a user's own script would."""

import contextlib
import csv
import ctypes.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import habitus

EXAMPLES = Path(__file__).parents[2] / "examples"
NEEDS_QT = pytest.mark.skipif(not ctypes.util.find_library("Qt5Gui"), reason="no Qt 5")
SMALL_SAC = {"kind": "sac", "hidden": [32, 32], "batch_size": 32, "learning_rate": 3e-3, "discount": 0.5}


def toy(kind, name=None, **kwargs):
    return {"id": f"gym/toys:{kind}-v0", "name": name or kind.lower(), "kwargs": kwargs}


def grid(layout, name="grid", **kwargs):
    return {"id": "gym/habitus/Grid-v0", "name": name, "kwargs": {"layout": layout, **kwargs}, "time_limit": 20}


def reach(name, *target):
    return {"id": "gym/habitus/Reach-v0", "name": name, "kwargs": {"target": target, "radius": 0.9}, "time_limit": 25}


def small(*phases, **sections):
    """A config of (tasks, steps) phases, with small networks, on the CPU: a GPU does not give the same result twice."""
    return {
        "phases": [{"tasks": tasks, "steps": steps} for tasks, steps in phases],
        "control": SMALL_SAC,
        "evaluation": {"every": 500, "episodes": 2},
        "actors": {"envs": 4, "unroll": 8},
        **sections,
        "learners": {"compile": False, "device": "cpu", **sections.get("learners", {})},
    }


def train(config, out, *overrides):
    """On the CPU, unless the config or the overrides name a device."""
    if not (isinstance(config, dict) and "device" in config.get("learners", {})):
        overrides = ("learners.device=cpu", *overrides)
    return habitus.train(config, overrides, out=out, in_process=True, quiet=True)


def environment(**more):
    return {**os.environ, "PYTHONPATH": str(Path(__file__).parent), **more}


def saved(config, folder):
    path = folder / "experiment.yaml"
    path.write_text(json.dumps(config))
    return path


def command(*arguments, **options):
    options = {"env": environment(), **options}
    return subprocess.run(
        [sys.executable, "-m", "habitus", *map(str, arguments)], capture_output=True, text=True, **options
    )


class Training:
    """`habitus train` in a process group of its own, as a shell would start it."""

    def __init__(self, config, out, *arguments, env=None, prefix=(), cwd=None):
        self.out, self.log = out, out.with_suffix(".log")
        line = [*prefix, sys.executable, "-m", "habitus", "train", saved(config, out.parent), "--out", out, *arguments]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                line,
                stdout=log,
                stderr=log,
                env=env or environment(),
                cwd=cwd,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()
        print(self.log.read_text(), file=sys.stderr)

    def until(self, condition, seconds=240):
        """The first status for which `condition` holds."""

        def check():
            assert self.process.poll() is None, "the run has ended"
            with contextlib.suppress(habitus.InputError):
                status = habitus.status(self.out)
                return status if status["state"] == "running" and condition(status) else None

        return eventually(check, seconds)

    def advance(self, steps):
        start = self.until(bool)["steps"]
        return self.until(lambda status: status["steps"] >= start + steps)

    def signal(self, number):
        os.killpg(self.process.pid, number) if number == signal.SIGINT else self.process.send_signal(number)

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait(self, seconds=240):
        return self.process.wait(seconds)


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.15)
    return result


def alive(processes):
    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if running(process)]


def rows(out, name):
    with (out / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def events(out, name=None):
    lines = (out / "events.jsonl").read_text().split("\n")[:-1]
    return [event for event in map(json.loads, lines) if name in (None, event["event"])]


def summary(out):
    return json.loads((out / "summary.json").read_text())


def curves(out):
    """(step, value) points by tag, through the loader that TensorBoard's own pages use."""
    loaded = EventAccumulator(
        str(out / "tensorboard"), size_guidance={"tensors": 0}, tensor_size_guidance={"scalars": 0}
    ).Reload()
    return {
        tag: [(event.step, float(make_ndarray(event.tensor_proto))) for event in loaded.Tensors(tag)]
        for tag in loaded.Tags()["tensors"]
    }


def notes(folder, key):
    """What `Spy` environments noted under `key`, by pid."""
    found = {int(path.stem): path.read_text().split("\n")[:-1] for path in folder.glob("*.jsonl")}
    return {pid: [note[key] for note in map(json.loads, lines) if key in note] for pid, lines in found.items()}
