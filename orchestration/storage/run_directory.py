"""The files of a run, and who may write them."""

import contextlib
import errno
import json
import platform
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Any

import filelock

from habitus.core import codec
from habitus.core.errors import DamagedDataError, InputError, reading
from habitus.core.manifests import FORMAT, MANIFEST, read_json, read_manifest
from habitus.core.paths import Location, Where, location
from habitus.core.settings import Settings
from habitus.core.store import StorePath
from habitus.core.task_spec import TaskSpec
from habitus.orchestration.runtime.capacity import usable_cpus, usable_memory
from habitus.orchestration.storage.lease import LEASE_SECONDS, Lease, LeaseHeldError
from habitus.orchestration.storage.writing import write_atomically

_LOCK = "writer.lock"
_PACKAGES = (
    "habitus",
    "torch",
    "ray",
    "numpy",
    "gymnasium",
    "dm-control",
    "mujoco",
    "envpool",
    "msgpack",
    "tensorboard",
)


class SavedPolicies(Settings):
    """Snapshots by name, with all that is needed to act with them."""

    step: int
    policies: dict[str, bytes]
    tasks: tuple[TaskSpec, ...]
    task_input: bool
    last_task: int
    """A task of the phase in which they were trained."""
    drift: Sequence[dict[str, float]]
    """By task, where its drift stood."""
    phase: int | None = None
    """That in which they were trained. The first release did not say."""
    contexts: tuple[int, ...] = ()
    """Where phases are hidden: by task, the context in which it is played."""

    def known_as(self, task: int) -> int:
        """The index by which the policies know a task."""
        return self.contexts[task] if self.contexts else task


class RunDirectory:
    def __init__(self, path: Where) -> None:
        self.path = location(path).absolute()
        self.config = self.path / "config.yaml"
        self.manifest = self.path / MANIFEST
        self.summary = self.path / "summary.json"
        self.status = self.path / "status.json"
        self.events = self.path / "events.jsonl"
        self.evaluations = self.path / "evaluations.csv"
        self.episodes = self.path / "episodes.csv"
        self.tensorboard = self.path / "tensorboard"
        self.checkpoints = self.path / "checkpoints"
        self.policies = self.path / "policies"
        self.scale_request = self.path / "scale.request"
        self.stop_request = self.path / "stop.request"

    @classmethod
    def open(cls, path: Where) -> "RunDirectory":
        """A directory that holds a run, in a format that this version reads."""
        directory = cls(path)
        read_manifest(directory.path)
        return directory

    def read(self, path: Location) -> dict[str, Any]:
        """Empty if the file is not there yet, and also for a torn summary or status, which training writes again."""
        try:
            return read_json(path)
        except DamagedDataError:
            if path in (self.summary, self.status):
                return {}
            raise

    def write(self, path: Location, value: dict[str, Any], durable: bool = True) -> None:
        write_atomically(path, json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n", durable)

    def request(self, path: Location) -> bytes | None:
        """The contents of `stop_request` or `scale_request`, if it is there. It is quick enough to be asked often."""
        if isinstance(path, StorePath) and (lease := Lease.over(path)):
            return lease.seen(path)
        with contextlib.suppress(FileNotFoundError):
            return path.read_bytes()
        return None

    @contextlib.contextmanager
    def writing(self, lease_seconds: float = LEASE_SECONDS) -> Iterator[None]:
        """Makes this process the only writer: on a disk by a lock, and in a store by a lease."""
        with contextlib.ExitStack() as stack:
            try:
                if isinstance(self.path, StorePath):
                    stack.enter_context(Lease.holding(self.path, lease_seconds))
                else:
                    self.path.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(filelock.FileLock(self.path / _LOCK, timeout=1))  # `is_running` takes it too.
            except (filelock.Timeout, LeaseHeldError):
                raise InputError(
                    f"another process is training in {self.path}. End it with `habitus stop`, or choose another --out."
                ) from None
            except OSError as error:
                cause = (
                    "its bucket does not exist"
                    if error.errno == errno.ENOENT and isinstance(self.path, StorePath)
                    else error.strerror
                )
                raise InputError(f"{self.path} cannot be written ({cause}). Choose another --out.") from None
            yield

    def is_running(self) -> bool:
        if isinstance(self.path, StorePath):
            return Lease.is_held(self.path)
        try:
            with filelock.FileLock(self.path / _LOCK, timeout=0.2):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # A directory that may only be read.
            return self.read(self.status).get("state") in ("starting", "running")

    def create(self, facts: dict[str, Any]) -> None:
        ours = [self.config, self.summary, self.status, self.events, self.evaluations, self.episodes]
        for path in [*ours, self.tensorboard, self.checkpoints, self.policies]:
            if path.exists():
                raise InputError(f"{self.path} holds no run, but has a {path.name}. Choose another --out.")
        self.write(self.manifest, {"format": FORMAT, "epoch": 0, **_environment(), **facts})

    def next_epoch(self) -> int:
        """A number that no earlier start of this run has had, even one that left no checkpoint."""
        manifest = self.read(self.manifest)
        manifest["epoch"] += 1
        self.write(self.manifest, manifest)
        return int(manifest["epoch"])

    def save_policies(self, saved: SavedPolicies, phase: int | None, best: bool = False) -> None:
        """As those that ended `phase` or were its `best`, or with None as the latest."""
        write_atomically(self.policy_file(phase, best), codec.seal(saved.model_dump()))

    def load_policies(self, phase: int | None, best: bool = False) -> SavedPolicies:
        if best and phase is None:
            phase = max(
                (int(path.stem[5:]) for path in self.policies.glob("best-*.msgpack") if path.stem[5:].isdecimal()),
                default=0,
            )
        path = self.policy_file(phase, best)
        with reading(path):
            if best and not path.exists():
                raise InputError(f"{path} does not exist. A run saves it at an evaluation in phase {phase}.")
            if not path.exists():
                when = (
                    "at each checkpoint once its first warm-up is over" if phase is None else f"when phase {phase} ends"
                )
                raise InputError(f"{path} does not exist. A run saves it {when}, so resume the run, or wait for it.")
            data = path.read_bytes()
        try:
            return SavedPolicies.model_validate(codec.unseal(data))
        except (DamagedDataError, ValueError) as error:
            raise DamagedDataError(f"{path} is damaged: {error}.") from None

    def policy_file(self, phase: int | None, best: bool = False) -> Location:
        return self.policies / ("latest.msgpack" if phase is None else f"{'best' if best else 'phase'}-{phase}.msgpack")


def _environment() -> dict[str, Any]:
    return {
        "python": sys.version.split()[0],
        "packages": {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)},
        "hardware": {
            "platform": platform.platform(),
            "cpus": usable_cpus(),
            "memory_bytes": usable_memory(),
        },
    }
