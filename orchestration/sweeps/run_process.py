"""The process of one run of a comparison. It is forked from a server that has imported torch, which takes seconds."""

import faulthandler
import multiprocessing
import os
import pickle
import sys
import time
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from unittest import mock

import cloudpickle

from habitus.core.errors import exiting
from habitus.core.paths import Location
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.coordinator.machine import GPUS_WITHHELD
from habitus.orchestration.coordinator.training import train
from habitus.orchestration.storage.writing import growing
from habitus.orchestration.sweeps.placement import Share

LOG = "train.log"


def start(plan: Plan, out: Location, address: str | None, share: Share) -> BaseProcess:
    out.mkdir(parents=True, exist_ok=True)
    (log := growing(out / LOG)).touch()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"{__package__}.fork_server", __name__])
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": share.visible} if share.visible else {})
    process = context.Process(target=_train, args=(cloudpickle.dumps(plan), out, log, address, environment, share))
    # The plan holds what the user's script or notebook defined, so the child is not to run that again.
    with mock.patch.dict(sys.modules, __main__=ModuleType("__main__")):
        process.start()
    return process


def _train(
    plan: bytes, out: Location, log: Path, address: str | None, environment: dict[str, str], share: Share
) -> None:
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    faulthandler.enable()
    GPUS_WITHHELD.set(not share.gpus)
    with exiting():
        train(pickle.loads(plan), out, address, in_process=address is None, quiet=False, began=time.monotonic())
