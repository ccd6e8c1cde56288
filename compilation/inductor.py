"""Compiles a recorded update for a GPU with AOTInductor, in a process of its own, and keeps it for later runs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import resources

import torch
from torch import Tensor

from habitus.compilation.cache import CompileError, cached_path

_WORKER = "inductor_worker"


class Compilation:
    """It begins at once, unless the cache has the result."""

    def __init__(self, source: str, inputs: Sequence[Tensor]) -> None:
        job = {
            "source": source,
            "inputs": [[t.shape, t.stride(), str(t.dtype).removeprefix("torch."), t.device.type] for t in inputs],
        }
        worker = resources.files(__package__).joinpath(f"{_WORKER}.py").read_text(encoding="utf-8")
        gpu = torch.cuda.get_device_name(inputs[0].device) if inputs[0].is_cuda else None
        self._package = cached_path(job, torch.__version__, worker, gpu).with_suffix(".pt2")
        self._process: subprocess.Popen[str] | None = None
        if not self._package.exists():
            self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.{_WORKER}", self._package],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                text=True,
                env={"AOT_INDUCTOR_ENABLE_LINE_TABLES": "0", **os.environ},
                start_new_session=True,
            )
            print(json.dumps(job | {"asked_at": time.time()}), file=self._process.stdin, flush=True)

    @property
    def done(self) -> bool:
        return self._process is None or self._process.poll() is not None

    def result(self) -> Callable[[list[Tensor]], Tensor]:
        """Waits for the compiled function."""
        if self._process and self._process.wait():
            self._errors.seek(0)
            raise CompileError([f"status {self._process.returncode}", *self._errors.read().strip().splitlines()][-1])
        try:
            # `torch._inductor.aoti_load_package` wraps this, and takes seconds to import.
            loader = torch._C._aoti.AOTIModelPackageLoader(str(self._package), "model", True, 1, -1)
        except RuntimeError as error:
            raise CompileError(f"{self._package} does not load, and can be deleted: {error}") from None
        return lambda inputs: loader.run(inputs)[0]

    def close(self) -> None:
        """Ends the worker, which also ends when this process dies."""
        if self._process:
            self._process.communicate()
            self._errors.close()
            self._process = None
