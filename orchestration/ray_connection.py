"""Starts a private Ray instance, or joins a cluster."""

import contextlib
import importlib
import logging
import os
import secrets
import shutil
import site
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import psutil
import ray
import torch
from ray._private import ray_constants

from habitus.core.environ import variables
from habitus.core.errors import InputError, RunError
from habitus.orchestration import janitor
from habitus.orchestration.ray_runtime import RayRuntime
from habitus.orchestration.runtime import usable_cpus

# Each role sets its own count of torch threads. These keep NumPy's BLAS from starting a pool in each process.
_WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# Workers that Ray starts ahead lack the run's environment, so none would be used.
_QUICK_START = {
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_maximum_startup_concurrency": "16",
}
# A socket's path may have about 100 bytes, of which Ray takes 68.
_LONGEST_TEMPORARY_ROOT = 22


@contextlib.contextmanager
def connect(address: str | None, modules: Sequence[str], resources: Sequence[str] = ()) -> Iterator[RayRuntime]:
    """A runtime on the cluster at `address`, on the caller's own connection, or on a private instance.

    `modules` are sent to a cluster's workers, unless they are installed packages. A private instance has
    plenty of each of the custom `resources`, so that a cluster's config runs on it unchanged.
    """
    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise InputError(f"this program is connected to a cluster other than {address}. Call ray.shutdown first.")
        yield RayRuntime(private=False)
        return
    with contextlib.ExitStack() as stack:
        # Under `uv run`, Ray would upload the working directory and install the project again for each worker.
        stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        if address is None:
            home = stack.enter_context(private_head())
            earlier = set(psutil.Process().children(recursive=True))
            stack.callback(ray.shutdown)  # For a start that fails half way.
            _start(home, resources)
            stack.enter_context(janitor.watching(home, [*set(psutil.Process().children(recursive=True)) - earlier]))
            stack.callback(ray.shutdown)
        else:
            stack.callback(ray.shutdown)
            _join(address, modules)
        yield RayRuntime(private=address is None)


def cluster_size(address: str) -> tuple[float, float]:
    """Its CPUs and GPUs."""
    with connect(address, ()):
        resources = ray.cluster_resources()
    return resources.get("CPU", 0), resources.get("GPU", 0)


@contextlib.contextmanager
def private_head() -> Iterator[Path]:
    """Within this, a Ray head listens on loopback alone, wants a token, and calls no other address.

    Start it with HOME set to the folder that this gives. Without `~/ray_bootstrap_config.yaml`, a head asks
    the clouds' metadata services where it is, even with usage statistics off.
    """
    root = tempfile.gettempdir()
    home = Path(tempfile.mkdtemp(prefix="hab", dir=root if len(root) <= _LONGEST_TEMPORARY_ROOT else "/tmp"))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # A head that `ray.init` did not start reports that statistics are off. This is no address at all.
        "RAY_USAGE_STATS_REPORT_URL": "nowhere:",
    }
    try:
        with (
            variables(environment),
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        ):
            _reload_authentication()
            yield home
    finally:
        _reload_authentication()
        shutil.rmtree(home, ignore_errors=True)


def _reload_authentication() -> None:
    """Ray reads these settings once, which may have been before they were changed."""
    raylet: Any = ray._raylet
    raylet.Config.initialize("")
    raylet.AuthenticationTokenLoader.instance().reset_cache()


def _start(home: Path, resources: Sequence[str]) -> None:
    search_path = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path if not _is_installed(Path(entry)))
    workers = {"HOME": str(Path.home()), "PYTHONPATH": search_path}
    daemons = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase(), **_WORKER_ENVIRONMENT, **_QUICK_START}
    with variables(daemons):
        _init(
            address="local",
            num_cpus=usable_cpus(),
            num_gpus=torch.cuda.device_count(),
            resources=dict.fromkeys(resources, 10_000),
            include_dashboard=False,
            runtime_env={"env_vars": workers},
            _temp_dir=str(home),
        )


def _join(address: str, modules: Sequence[str]) -> None:
    environment = _WORKER_ENVIRONMENT | {key: os.environ[key] for key in ["MUJOCO_GL"] if key in os.environ}
    runtime_env: dict[str, Any] = {"env_vars": environment}
    if sources := _sources(modules):
        runtime_env["py_modules"] = sources
    try:
        if address != "auto":
            _knock(address)
        _init(address=address, runtime_env=runtime_env)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise RunError(f"the Ray cluster at {address} cannot be joined: {error}") from None


def _knock(address: str) -> None:
    """Ray itself would go on trying a dead address for a quarter of an hour."""
    url = urlsplit(f"//{address}")
    socket.create_connection((url.hostname or "", url.port or 0), timeout=10).close()


def _init(**options: Any) -> None:
    ray.init(logging_level=logging.ERROR, **options)


def _sources(modules: Sequence[str]) -> list[str]:
    """The files or folders of those top-level modules that are the user's own."""
    sources = []
    for name in sorted({module.partition(".")[0] for module in modules} - {"habitus", "__main__"}):
        module = importlib.import_module(name)
        for source in getattr(module, "__path__", None) or [module.__file__]:
            if source and not _is_installed(Path(source)):
                sources.append(str(Path(source).resolve()))
    return sources


def _is_installed(path: Path) -> bool:
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return any(path.resolve().is_relative_to(Path(library).resolve()) for library in libraries)
