"""Hosts each role in a Ray actor."""

import gc
import pickle
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import cloudpickle
import ray
from ray.exceptions import RayActorError, RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from habitus.core.errors import HabitusError, PeerLostError, RunError
from habitus.core.messages import Arguments, Future, Peer, T
from habitus.orchestration.runtime.hosts import Host, Identity, Resources, raised_in

_SUSPECT_SECONDS = 60.0
"""Ray can take this long to notice that a node is dead."""


@dataclass(frozen=True)
class _Failure:
    """A role's own exception, sent as a value so that it is never taken for the loss of the process."""

    error: HabitusError


class _RayHost(Host):
    def __init__(self) -> None:
        super().__init__()
        gc.disable()  # Until the role is built: to look for garbage among imports takes a fifth of their time.

    def build(self, role: Callable[[], Any]) -> None:
        super().build(role)
        gc.freeze()
        gc.enable()

    def identify(self) -> Identity:
        node = ray.get_runtime_context().get_node_id()
        return Identity(super().identify().pid, node, ray.util.get_node_ip_address())

    def dispatch(self, method: str, *arguments: Any) -> Any:
        try:
            return super().dispatch(method, *arguments)
        except HabitusError as error:
            return _Failure(error)
        except Exception:
            return _Failure(raised_in(method))


@dataclass(frozen=True, eq=False)
class _RayFuture:
    ref: ray.ObjectRef

    def result(self) -> Any:
        try:
            value = ray.get(self.ref)
        except RayError as error:
            never_built = isinstance(error, RayActorError) and error.actor_init_failed
            if never_built or isinstance(error, RayTaskError | RuntimeEnvSetupError):
                raise RunError(f"a worker cannot load the run's code. Install it on every node.\n{error}") from None
            raise PeerLostError(_reason(error)) from None
        if isinstance(value, _Failure):
            raise value.error
        return value


@dataclass(frozen=True, eq=False)
class _RayPeer:
    handle: Any

    def call(self, method: Callable[[Any, *Arguments], T], *arguments: *Arguments) -> Future[T]:
        return _RayFuture(self.handle.dispatch.remote(method.__name__, *arguments))


@dataclass(frozen=True)
class _Packed:
    data: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self.data,)


@lru_cache(maxsize=8)
def _unpacked(data: bytes) -> Any:
    return pickle.loads(data)


class RayRuntime:
    """Ray restarts and retries nothing here: the coordinator must know of each loss to account for it."""

    serial = False

    def __init__(self, private: bool) -> None:
        self.private = private
        self._host: Any = ray.remote(_RayHost)
        self._spread: dict[Peer[Any], str] = {}
        self._suspects: dict[str, float] = {}

    def gpus(self) -> int:
        return int(ray.cluster_resources().get("GPU", 0))

    def start(self, resources: Resources) -> Peer[Any]:
        options: dict[str, Any] = {
            "num_cpus": resources.cpus,
            "num_gpus": resources.gpus,
            "resources": {**resources.custom},
        }
        if resources.memory:
            options["memory"] = resources.memory
        if node := resources.spread and self._emptiest_node(resources):
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(node, soft=True, _spill_on_unavailable=True)
        peer = _RayPeer(self._host.options(**options).remote())
        if node:
            self._spread[peer] = node
        return peer

    def kill(self, peer: Peer[Any], suspect: str | None = None) -> None:
        self._spread.pop(peer, None)
        if suspect:
            self._suspects[suspect] = time.monotonic()
        ray.kill(cast(_RayPeer, peer).handle)

    def wait(self, futures: Sequence[Future[Any]], seconds: float) -> list[Future[Any]]:
        by_ref = {cast(_RayFuture, future).ref: future for future in futures}
        if not ray.wait(list(by_ref), timeout=seconds)[0]:
            return []
        return [by_ref[ref] for ref in ray.wait(list(by_ref), num_returns=len(by_ref), timeout=0)[0]]

    def share(self, value: bytes) -> Future[bytes]:
        # The coordinator owns it, so it outlives the learner that made it.
        return _RayFuture(ray.put(value))

    def pack(self, value: T) -> T:
        return cast(T, _Packed(cloudpickle.dumps(value)))

    def shortage(self, resources: Resources) -> str:
        wanted, free, total = _bundle(resources), ray.available_resources(), ray.cluster_resources()
        return (
            "; ".join(
                f"it needs {amount:,g} {name} on one node, and the cluster has {free.get(name, 0):,g} free of "
                f"{total.get(name, 0):,g}"
                for name, amount in wanted.items()
            )
            or "it reserves nothing, and Ray has not started it"
        )

    def could_fit(self, resources: Resources, beside: Sequence[Resources]) -> bool:
        left = Counter(ray.cluster_resources())
        for other in beside:
            left.subtract(_bundle(other))
        return bool(self._emptiest_node(resources)) and _fits(resources, left)

    def _emptiest_node(self, resources: Resources) -> str | None:
        nodes = [node for node in ray.nodes() if node["Alive"] and _fits(resources, node["Resources"])]
        suspects = {node for node, at in self._suspects.items() if time.monotonic() - at < _SUSPECT_SECONDS}
        taken = Counter(self._spread.values())
        # A node without CPUs is a head that is meant to run nothing.
        nodes.sort(
            key=lambda node: (not node["Resources"].get("CPU"), node["NodeID"] in suspects, taken[node["NodeID"]])
        )
        return nodes[0]["NodeID"] if nodes else None


def _reason(error: RayError) -> str:
    """Ray's text, on one line. Its indented lines only name the actor."""
    text = " ".join(line for line in str(error).splitlines() if not line.startswith("\t"))
    text = text.removeprefix(getattr(error, "BASE_ERROR_MSG", ""))
    return textwrap.shorten(f"{type(error).__name__}: {text}", 300, placeholder=" ...").removesuffix(":")


def _bundle(resources: Resources) -> dict[str, float]:
    amounts = {"CPU": resources.cpus, "GPU": resources.gpus, "memory": resources.memory, **resources.custom}
    return {name: amount for name, amount in amounts.items() if amount}


def _fits(resources: Resources, available: Mapping[str, float]) -> bool:
    return all(available.get(name, 0) >= amount for name, amount in _bundle(resources).items())
