"""What the coordinator needs of whatever hosts its roles, and the host that runs in one thread."""

import math
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from habitus.core.errors import RunError
from habitus.core.messages import Arguments, Future, Peer, T


@dataclass(frozen=True)
class Resources:
    """What one process reserves."""

    cpus: float = 0
    gpus: int = 0
    memory: int = 0
    custom: Mapping[str, float] = field(default_factory=dict)
    spread: bool = False
    """Whether it should go to the node that has the fewest such processes."""


@dataclass(frozen=True)
class Identity:
    pid: int
    node: str
    address: str


class Host:
    """Holds one role, wherever it runs, and passes calls on to it."""

    def __init__(self) -> None:
        self.role: Any = None

    def identify(self) -> Identity:
        return Identity(os.getpid(), "local", "127.0.0.1")

    def build(self, role: Callable[[], Any]) -> None:
        self.role = role()

    def close(self) -> None:
        if close := getattr(self.role, "close", None):
            close()

    def dispatch(self, method: str, *arguments: Any) -> Any:
        return getattr(self if method in ("identify", "build", "close") else self.role, method)(*arguments)


def raised_in(method: str) -> RunError:
    """The exception that is being handled, as the error of a role's call."""
    return RunError(f"{method} raised an exception.\n{traceback.format_exc()}")


class Runtime(Protocol):
    serial: bool
    """Whether each call runs as it is made. Nothing then overlaps, and nothing depends on the clock."""
    private: bool
    """Whether it is this machine alone, started for this run."""

    def gpus(self) -> int: ...

    def start(self, resources: Resources) -> Peer[Any]:
        """A new, empty `Host`. It answers once there is room for it."""

    def kill(self, peer: Peer[Any], suspect: str | None = None) -> None:
        """`suspect` is a node that may have died with it, and is to be avoided for a while."""

    def wait(self, futures: Sequence[Future[Any]], seconds: float) -> list[Future[Any]]:
        """Those that are done, as soon as one is, or after `seconds`."""

    def share(self, value: bytes) -> Future[bytes]:
        """Stores a value once, for any number of roles to fetch."""

    def pack(self, value: T) -> T:
        """Stands for a value in the arguments of many calls. It is serialised once, and each role reads it once."""

    def shortage(self, resources: Resources) -> str:
        """What `resources` asks for, beside what is free."""

    def could_fit(self, resources: Resources, beside: Sequence[Resources]) -> bool:
        """Whether the present nodes have room for all of these, when other jobs leave it."""


@dataclass(frozen=True, eq=False)
class _Done:
    value: Any

    def result(self) -> Any:
        return self.value


class LocalPeer:
    """A role in this thread. Its exceptions reach the caller, and a debugger, with their tracebacks."""

    def __init__(self, role: Any = None) -> None:
        self.host = Host()
        self.host.role = role

    def call(self, method: Callable[[Any, *Arguments], T], *arguments: *Arguments) -> Future[T]:
        try:
            return _Done(self.host.dispatch(method.__name__, *arguments))
        except OSError as error:  # No role writes the run's files, so this must not be taken for their disk's.
            raise raised_in(method.__name__) from error


class LocalRuntime:
    serial = True
    private = True

    def gpus(self) -> int:
        import torch

        return torch.cuda.device_count()

    def start(self, resources: Resources) -> Peer[Any]:
        return LocalPeer()

    def kill(self, peer: Peer[Any], suspect: str | None = None) -> None:
        # No process ends here, so nothing else would close the role's environments.
        peer.call(Host.close)

    def wait(self, futures: Sequence[Future[Any]], seconds: float) -> list[Future[Any]]:
        return list(futures)

    def share(self, value: bytes) -> Future[bytes]:
        return _Done(value)

    def pack(self, value: T) -> T:
        return value

    def shortage(self, resources: Resources) -> str:
        return ""

    def could_fit(self, resources: Resources, beside: Sequence[Resources]) -> bool:
        return True


def slice_seconds(runtime: Runtime, timeout: float) -> float:
    """How long a role may work in one call, so that silence past `timeout` means a hang."""
    return math.inf if runtime.serial else min(2.0, timeout / 4)
