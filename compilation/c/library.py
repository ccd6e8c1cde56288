"""Gives C to the system's compiler, and loads what that makes."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from importlib import resources
from pathlib import Path

from habitus.compilation.cache import CompileError, cached_path

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning, since a step with one is skipped.
_FLAGS = ["-O2", "-ftree-vectorize", "-shared", "-fPIC", "-pthread", "-fopenmp-simd", "-fno-strict-aliasing", "-w"]
_FLAGS += ["-fno-math-errno", "-fno-trapping-math", "-fno-signed-zeros", "-fassociative-math", "-ffp-contract=fast"]
_FLAGS += ["-march=native", "-mprefer-vector-width=512"] if platform.machine() == "x86_64" else ["-mcpu=native"]


def packaged(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def load(source: str) -> ctypes.CDLL:
    """It is compiled only if the cache does not have it."""
    flags = [*_FLAGS, *shlex.split(os.environ.get("CFLAGS", ""))]
    path = cached_path(source, flags).with_suffix(".so")
    try:
        if not path.exists():
            _compile(source, flags, path)
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise CompileError(f"{error}; it needs a C compiler, and {path.parent}, which can be deleted") from None


def _compile(source: str, flags: list[str], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        made = Path(scratch, path.name)
        command = [*shlex.split(os.environ.get("CC") or "cc"), *flags, "-x", "c", "-", "-o", str(made), "-lm"]
        ended = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
        if ended.returncode:
            reasons = [line for line in ended.stderr.splitlines() if "error" in line]
            raise CompileError(f"the C compiler failed: {[*reasons, f'status {ended.returncode}'][0]}")
        made.rename(path)
