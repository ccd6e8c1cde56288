"""The run's processes and the calls in flight to them. Everything else hears of both through callbacks."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from habitus.core.errors import PeerLostError, RunError
from habitus.core.messages import Arguments, Future, Peer, T
from habitus.orchestration.runtime.hosts import Host, Identity, Resources, Runtime

Role = TypeVar("Role")

_PING_SECONDS = 1.0
_BUILD_SECONDS = 300.0
"""Many processes that import torch at once, from a network disk, are slow but not hung."""
_POLL_SECONDS = 0.1
_CROWD = 32
_CROWD_SECONDS = 50e-6
"""To wait for an answer costs in proportion to the calls in flight. So a crowd is heard in batches, as seldom as this
many seconds for each of its workers, and the other roles at once."""
_MOST_PINGS_A_SECOND = 100
_CLOSE_SECONDS = 10.0
"""How long a role that is stopped has to finish its calls and close its environments."""


@dataclass(frozen=True)
class _Call:
    method: str
    future: Future[Any]
    then: Callable[[Any], object] | None


@dataclass(frozen=True)
class _Closing:
    peer: Peer[Any]
    deadline: float


@dataclass(eq=False)
class Worker(Generic[Role]):
    name: str
    peer: Peer[Role]
    resources: Resources
    timeout: float
    on_lost: Callable[["Worker[Any]", str], None]
    closes: bool
    """Whether its role is to be closed before its process is ended."""
    numerous: bool = False
    """Whether there may be a crowd of its role."""
    identity: Identity | None = None
    """None until there is room for it."""
    ready: bool = False
    alive: bool = True
    calls: deque[_Call] = field(default_factory=deque)
    since: float = field(default_factory=time.monotonic)
    """When it began its oldest call, or last answered one."""

    @property
    def load(self) -> int:
        """Calls that it has yet to answer, pings aside."""
        return sum(call.method != "identify" for call in self.calls)

    def describe(self) -> dict[str, Any]:
        assert self.identity
        return {"name": self.name, "pid": self.identity.pid, "node": self.identity.node}


class Fleet:
    """Callbacks run one at a time, from `poll`, and never wait."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.workers: list[Worker[Any]] = []
        self._closing: dict[Future[Any], _Closing] = {}
        self._crowd_due = 0.0
        self.heard_all = True
        """Whether the last `poll` did not pass a crowd over."""

    def start(
        self,
        name: str,
        resources: Resources,
        timeout: float,
        role: partial[Role],
        on_lost: Callable[[Worker[Any], str], None],
        on_ready: Callable[[Worker[Any]], None] | None = None,
        graceful: bool = True,
        numerous: bool = False,
    ) -> Worker[Role]:
        """Starts a process, and builds `role` in it. Unless `graceful`, its end waits for no `close`."""
        closes = graceful and hasattr(role.func, "close") and not self.runtime.serial
        worker: Worker[Any] = Worker(name, self.runtime.start(resources), resources, timeout, on_lost, closes, numerous)
        self.workers.append(worker)

        def placed(identity: Identity) -> None:
            worker.identity = identity
            self.call(worker, Host.build, role, then=built)

        def built(_: None) -> None:
            worker.ready = True
            if on_ready:
                on_ready(worker)

        self.call(worker, Host.identify, then=placed)
        return worker

    def call(
        self,
        worker: Worker[Role],
        method: Callable[[Role, *Arguments], T],
        *arguments: *Arguments,
        then: Callable[[T], object] | None = None,
    ) -> None:
        """`then` gets the answer, unless the worker is lost first."""
        if not worker.alive:
            return
        if not worker.calls:
            worker.since = time.monotonic()
        worker.calls.append(_Call(method.__name__, worker.peer.call(method, *arguments), then))

    def poll(self, only: Iterable[Worker[Any]] | None = None) -> None:
        """Waits a moment for answers, and acts on them and on any loss."""
        self._end_closed(0)
        workers = [worker for worker in (self.workers if only is None else only) if worker.alive]
        few, now, seconds = [worker for worker in workers if not worker.numerous], time.monotonic(), _POLL_SECONDS
        crowd = 0 if self.runtime.serial else len(workers) - len(few)
        self.heard_all = crowd <= _CROWD or now >= self._crowd_due
        if not self.heard_all:
            workers, seconds = few, min(seconds, self._crowd_due - now)
        elif crowd:
            self._crowd_due = now + crowd * _CROWD_SECONDS
        for worker in workers:
            idle = max(_PING_SECONDS, worker.numerous * crowd / _MOST_PINGS_A_SECOND)
            if not (worker.calls or self.runtime.serial) and now - worker.since > idle:
                self.call(worker, Host.identify)
        waiting = {worker.calls[0].future: worker for worker in workers if worker.calls}
        now = time.monotonic()
        if not waiting and not self.runtime.serial:
            time.sleep(seconds)
        for future in self.runtime.wait(list(waiting), seconds) if waiting else ():
            self._answer(waiting.pop(future))
        for worker in waiting.values():
            patience = max(worker.timeout, 0 if worker.ready else _BUILD_SECONDS)
            if worker.identity and worker.calls and now - worker.since > patience:
                self.lose(worker, f"silent for {patience:g} s in {worker.calls[0].method}")

    def excuse(self, seconds: float) -> None:
        """Nobody has listened for so long, which does not count as any worker's silence."""
        for worker in self.workers if seconds else ():
            worker.since = min(worker.since + seconds, time.monotonic())

    def stop(self, worker: Worker[Any], lost: bool = False) -> None:
        """Never waits. The process of a role that has environments ends later, once it has closed them."""
        if not worker.alive:
            return
        closes = worker.closes and worker.ready and not lost
        worker.alive = worker.ready = False
        worker.calls.clear()
        self.workers.remove(worker)
        if closes:
            self._closing[worker.peer.call(Host.close)] = _Closing(worker.peer, time.monotonic() + _CLOSE_SECONDS)
        else:
            self.runtime.kill(worker.peer, worker.identity.node if lost and worker.identity else None)

    def lose(self, worker: Worker[Any], reason: str) -> None:
        if worker.alive:
            self.stop(worker, lost=True)
            worker.on_lost(worker, reason)

    def close(self) -> None:
        for worker in list(self.workers):
            self.stop(worker)
        try:
            while self._closing:
                self._end_closed(_POLL_SECONDS)
        finally:  # After an interrupt: on the caller's own connection, nothing else would end them.
            while self._closing:
                self.runtime.kill(self._closing.popitem()[1].peer)

    def activity(self, longer_than: float) -> list[str]:
        """What each worker has been doing for that long."""
        sentences = []
        for worker in self.workers:
            seconds = time.monotonic() - worker.since
            if worker.calls and seconds > longer_than:
                doing = f"been in {worker.calls[0].method}" if worker.identity else "waited for room"
                sentences.append(f"{worker.name} has {doing} for {seconds:.0f} s")
        return sentences

    def _end_closed(self, seconds: float) -> None:
        done = self.runtime.wait(list(self._closing), seconds) if self._closing else []
        for future, closing in list(self._closing.items()):
            if future in done or time.monotonic() > closing.deadline:
                self.runtime.kill(self._closing.pop(future).peer)

    def _answer(self, worker: Worker[Any]) -> None:
        if not worker.alive:
            return
        call = worker.calls.popleft()
        worker.since = time.monotonic()
        try:
            answer = call.future.result()
        except PeerLostError as error:
            self.lose(worker, str(error))
        except RunError as error:
            raise RunError(f"{worker.name}: {error}") from None
        else:
            if call.then:
                call.then(answer)


class LossLimit:
    """Ends the run when a role is lost again and again with no work done in between."""

    def __init__(self, role: str) -> None:
        self._role, self._losses = role, 0

    def worked(self) -> None:
        self._losses = 0

    def lost(self, reason: str, members: int = 1) -> None:
        self._losses += 1
        if self._losses > members + 5:
            raise RunError(
                f"{self._role} was lost {self._losses} times with no work done in between (last: {reason}). "
                "Run with --in-process to see why, or raise its timeout_seconds if it is only slow."
            )
