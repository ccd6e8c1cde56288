"""The right to write one folder of a store, which has no locks.

Leases are numbered files in `leases/`. Each is created only if it is not there yet, and none is ever removed. The
highest is the one that holds. The clock only says when another may be taken: what keeps an earlier holder out is this.

- A holder writes a file beside the leases, then looks that its lease is still the highest, and then moves the file.
- A successor creates its lease, then removes all such files, and only then reads the run.

So however long a holder is paused, and wherever, its move either comes before its successor reads, or finds no file.
"""

import contextlib
import json
import logging
import math
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from habitus.core.errors import InputError, RunError
from habitus.core.store import StoreError, StorePath

LEASE_SECONDS = 30.0
_TICK_SECONDS = 2.0
_BYTES_A_SECOND = 100_000
"""Between checkpoints, a growing file is sent again no more often than this allows."""
_HELD: dict[StorePath, "Lease"] = {}


class LeaseLostError(RunError):
    """Another process has taken the folder over."""


class LeaseHeldError(Exception):
    """Another process is renewing its lease."""


@dataclass
class _Growing:
    copy: Path
    sent: int
    sent_at: float = -math.inf


class Lease:
    def __init__(self, folder: StorePath, seconds: float, scratch: Path) -> None:
        self._folder, self._leases, self._seconds, self._scratch = folder, folder / "leases", seconds, scratch
        self._holder = {"host": socket.gethostname(), "token": uuid.uuid4().hex}
        self._number, self._lost = 0, False
        self._sending = threading.RLock()
        self._later: dict[StorePath, bytes] = {}
        self._growing: dict[StorePath, _Growing] = {}
        self._seen: dict[StorePath, bytes | None] = {}

    @staticmethod
    def over(path: StorePath) -> "Lease | None":
        """That which this process holds on the nearest folder above `path`."""
        folders = (StorePath(path.root, path.parts[:depth]) for depth in reversed(range(len(path.parts))))
        return next(filter(None, map(_HELD.get, folders)), None)

    @staticmethod
    def is_held(folder: StorePath) -> bool:
        return _seconds_left(_newest(folder / "leases")[1]) > 0

    @classmethod
    @contextlib.contextmanager
    def holding(cls, folder: StorePath, seconds: float = LEASE_SECONDS) -> Iterator[None]:
        """Waits for an earlier lease to run out, and raises `LeaseHeldError` if that is renewed instead."""
        if folder in _HELD:  # This process's writes could not be told from those of its other holder.
            raise LeaseHeldError
        with tempfile.TemporaryDirectory(prefix="habitus-") as scratch:
            lease = cls(folder, seconds, Path(scratch))
            lease._take()
            _HELD[folder] = lease
            try:
                with _repeating(lease._renew, min(_TICK_SECONDS, seconds / 5)):
                    try:
                        with _repeating(lease._exchange, min(_TICK_SECONDS, seconds / 5)):
                            yield
                    finally:
                        lease._send(everything=True)
            finally:
                del _HELD[folder]
                with contextlib.suppress(StoreError, OSError):  # It then runs out.
                    lease._file.write_bytes(lease._terms(0))

    def check(self) -> None:
        self._lost = self._lost or _highest(self._leases) > self._number
        self._raise_if_lost()

    def write(self, path: StorePath, data: bytes) -> None:
        """As on a disk, all that has been written before is there when this is."""
        with self._sending:
            self._later.pop(path, None)
            self._growing.pop(path, None)
            self._send(everything=True)
            self._put(path, data)

    def write_later(self, path: StorePath, data: bytes) -> None:
        self._raise_if_lost()
        self._later[path] = data

    def growing(self, path: StorePath) -> Path:
        """A local copy to append to, which is sent whole."""
        if path not in self._growing:
            data = _contents(path) or b""
            (copy := self._scratch / uuid.uuid4().hex).write_bytes(data)
            self._growing[path] = _Growing(copy, len(data))
        return self._growing[path].copy

    def seen(self, path: StorePath) -> bytes | None:
        """What the file held a moment ago, if it was there. It never waits for the store."""
        return self._seen.setdefault(path, None)

    @property
    def _file(self) -> StorePath:
        return self._leases / f"{self._number:08}"

    def _terms(self, seconds: float) -> bytes:
        return json.dumps({**self._holder, "seconds": seconds, "until": time.time() + seconds}).encode()

    def _take(self) -> None:
        number, terms = earlier = _newest(self._leases)
        if number and not terms:  # Its holder may be about to write them.
            time.sleep(min(_TICK_SECONDS, self._seconds))
            if _newest(self._leases) != earlier:
                raise LeaseHeldError
        if (left := _seconds_left(terms)) > 0:
            message = "Waiting up to %.0f s for the lease of %s on %s to run out."
            logging.getLogger("habitus").warning(message, math.ceil(left), terms["host"], self._folder)
        deadline = time.monotonic() + left
        while _seconds_left(terms) > 0 and time.monotonic() < deadline:
            time.sleep(0.25)
            number, terms = newest = _newest(self._leases)
            if newest != earlier and _seconds_left(terms) > 0:
                raise LeaseHeldError
        self._number = number + 1
        # The second try shows that the store refuses. The first may have been repeated, so the file says whose it is.
        refused = [self._is_refused() for _ in range(2)]
        if json.loads(self._file.read_bytes() or "{}").get("token") != self._holder["token"]:
            raise LeaseHeldError
        if not refused[-1]:
            self._file.unlink()
            raise InputError(
                f"{self._folder} is in a store that cannot create a file only if it is not there yet, so nothing would "
                "keep two writers apart. Choose another --out."
            )
        for path in self._leases.iterdir():
            if path.name.startswith("staged-") and int(path.name.split("-")[1]) < self._number:
                path.unlink(missing_ok=True)

    def _is_refused(self) -> bool:
        try:
            self._file.create(self._terms(self._seconds))
        except FileExistsError:
            return True
        return False

    def _put(self, path: StorePath, data: bytes) -> None:
        self._raise_if_lost()
        (staged := self._leases / f"staged-{self._number}-{uuid.uuid4().hex}").write_bytes(data)
        self.check()
        try:
            staged.replace(path)
        except FileNotFoundError:
            self.check()
            raise

    def _send(self, everything: bool) -> None:
        with self._sending:
            for path, file in list(self._growing.items()):
                size, waited = file.copy.stat().st_size, time.monotonic() - file.sent_at
                if size != file.sent and (everything or waited > size / _BYTES_A_SECOND):
                    self._put(path, data := file.copy.read_bytes())
                    file.sent, file.sent_at = len(data), time.monotonic()
            for path in list(self._later):
                self._put(path, self._later.pop(path))

    def _renew(self) -> None:
        self.check()
        self._file.write_bytes(self._terms(self._seconds))

    def _exchange(self) -> None:
        for path in list(self._seen):
            self._seen[path] = _contents(path)
        self._send(everything=False)

    def _raise_if_lost(self) -> None:
        if self._lost:
            raise LeaseLostError(
                f"another process has taken over {self._folder}, because this one did not renew its lease for "
                f"{self._seconds:g} s. This one has written nothing since, and ends."
            )


@contextlib.contextmanager
def _repeating(task: Callable[[], None], seconds: float) -> Iterator[None]:
    """In a thread. An error that lasts is raised by the next write that is waited for."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            with contextlib.suppress(RunError, OSError):
                task()

    thread = threading.Thread(target=repeat, name="lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _contents(path: StorePath) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _highest(leases: StorePath) -> int:
    return max((int(path.name) for path in leases.iterdir() if path.name.isdecimal()), default=0)


def _newest(leases: StorePath) -> tuple[int, dict[str, Any]]:
    """Its number and its terms, which are empty if there is none, or its holder has not written them."""
    number = _highest(leases)
    return number, json.loads((number and _contents(leases / f"{number:08}")) or "{}")


def _seconds_left(terms: dict[str, Any]) -> float:
    """No more than a whole lease, whatever its holder's clock says."""
    return float(min(terms.get("until", 0) - time.time(), terms.get("seconds", 0)))
