"""Starts a private Ray instance, or joins a cluster."""

import contextlib
import importlib
import json
import logging
import os
import secrets
import shutil
import site
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock
from urllib.parse import urlsplit

import psutil
import ray
import torch
from ray._private import ray_constants
from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR

from habitus.core.environ import variables
from habitus.core.errors import InputError, RunError
from habitus.orchestration.runtime import janitor
from habitus.orchestration.runtime.capacity import usable_cpus
from habitus.orchestration.runtime.ray_runtime import RayRuntime

# Each role sets its own count of torch threads. These keep NumPy's BLAS from starting a pool in each process.
_WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# Workers that Ray starts ahead lack the run's environment, so none would be used.
_QUICK_START = {
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_maximum_startup_concurrency": "16",
}
# Ray would lower its workers' priority, and beside any other work on the machine they would starve.
_PRIORITY = {"RAY_worker_niceness": "0"}
# On a busy machine Ray would take a node, or a worker, that is slow to start for one that has failed.
_PATIENCE = {"RAY_agent_register_timeout_ms": "300000", "RAY_worker_register_timeout_seconds": "300"}
_STARTS = 4
# A socket's path may have 103 bytes, of which Ray takes 68, and the private folder with Ray's within it 16.
_LONGEST_TEMPORARY_ROOT = 19

T = TypeVar("T")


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
            earlier = psutil.Process().children()
            start_patiently(lambda: _start(home, resources))
            stack.enter_context(janitor.watching(home, _started_since(earlier)))
        else:
            _join(address, modules)
        stack.callback(ray.shutdown)
        yield RayRuntime(private=address is None)


def cluster_size() -> tuple[float, float]:
    """The CPUs and GPUs of the cluster that this process is connected to."""
    try:
        resources = ray.cluster_resources()
    except ray.exceptions.RayError as error:
        raise RunError(f"the Ray cluster has stopped answering ({error}). The same command goes on.") from None
    return resources.get("CPU", 0), resources.get("GPU", 0)


def start_patiently(start: Callable[[], T]) -> T:
    """Starts a Ray node, and again if that times out: a raylet aborts if its agents take 15 s, whatever is set."""
    for _ in range(_STARTS):
        earlier = psutil.Process().children()
        try:
            return start()
        except BaseException as error:
            # Ray does not keep the handles of a node that fails to start, so it cannot end its processes.
            for process in _started_since(earlier):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            if "timed out" not in (reason := str(error)).lower():
                raise
    raise RunError(
        f"Ray did not start in {_STARTS} tries ({reason.strip().splitlines()[0]}). The machine may be too busy: try "
        "again, or run with --in-process."
    )


def _started_since(earlier: Sequence[psutil.Process]) -> list[psutil.Process]:
    """This process's children that are not among those, with all their descendants."""
    started = []
    for child in set(psutil.Process().children()) - set(earlier):
        with contextlib.suppress(psutil.NoSuchProcess):
            started += [child, *child.children(recursive=True)]
    return started


@contextlib.contextmanager
def private_head() -> Iterator[Path]:
    """Within this, a Ray head listens on loopback alone, wants a token, and calls no other address.

    Start it with HOME set to the folder that this gives. Without `~/ray_bootstrap_config.yaml`, a head asks
    the clouds' metadata services where it is, even with usage statistics off. Only this user can enter the folder.
    Ray opens its own to everyone, so give it one inside.
    """
    root = tempfile.gettempdir()
    short = len(os.fsencode(root)) <= _LONGEST_TEMPORARY_ROOT
    home = Path(tempfile.mkdtemp(prefix="hab", dir=root if short else "/tmp"))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # A head that `ray.init` did not start reports that statistics are off. This is no address at all.
        "RAY_USAGE_STATS_REPORT_URL": "nowhere:",
        **_PATIENCE,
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
    # Within a Ray Job, Ray would add that job's files, which lie on another cluster.
    with variables(daemons | _PRIORITY | {RAY_JOB_CONFIG_JSON_ENV_VAR: "{}"}):
        _init(
            address="local",
            num_cpus=usable_cpus(),
            num_gpus=torch.cuda.device_count(),
            resources=dict.fromkeys(resources, 10_000),
            include_dashboard=False,
            runtime_env={"env_vars": workers},
            _temp_dir=str(home / "ray"),
        )


def _join(address: str, modules: Sequence[str]) -> None:
    runtime_env = _runtime_env(modules)
    try:
        if address != "auto":
            _knock(address)
        # Ray otherwise refuses a key that the Ray Job which runs this command has too, even with the same value.
        with variables({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):
            _init(address=address, runtime_env=runtime_env)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        remedies = {
            "No node info": f"Run this on one of its nodes, or make this machine one: ray start --address={address}",
            "Version mismatch": "Install the cluster's versions of Python and Ray.",
        }
        lines = [str(error).strip(), *(remedy for sign, remedy in remedies.items() if sign in str(error))]
        raise RunError(f"the Ray cluster at {address} cannot be joined: " + "\n".join(lines)) from None


def _runtime_env(modules: Sequence[str]) -> dict[str, Any]:
    """What workers need, with all that a Ray Job asks for under the same keys."""
    job = json.loads(os.environ.get(RAY_JOB_CONFIG_JSON_ENV_VAR, "{}")).get("runtime_env") or {}
    environment = _WORKER_ENVIRONMENT | {key: os.environ[key] for key in ["MUJOCO_GL"] if key in os.environ}
    runtime_env: dict[str, Any] = {"env_vars": environment | job.get("env_vars", {})}
    if sources := _sources(modules):
        runtime_env["py_modules"] = [*job.get("py_modules", ()), *sources]
    return runtime_env


def _knock(address: str) -> None:
    """Ray itself would go on trying a dead address for a quarter of an hour."""
    url = urlsplit(f"//{address}")
    socket.create_connection((url.hostname or "", url.port or 0), timeout=10).close()


def _init(**options: Any) -> None:
    try:
        ray.init(logging_level=logging.ERROR, **options)
    except BaseException:
        ray.shutdown()  # It may have failed half way.
        raise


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
