"""Writes and removes files, on a disk or in a store. There, this process's lease fences all that lies under it."""

import os
from collections.abc import Iterable
from pathlib import Path

from habitus.core.paths import Location
from habitus.core.store import StorePath
from habitus.orchestration.storage.lease import Lease


def write_atomically(path: Location, data: bytes, durable: bool = True) -> None:
    """Readers see the old contents or the new, whatever becomes of this process or of the disk's space."""
    if isinstance(path, Path):
        _write_to_disk(path, data, durable)
    elif (lease := Lease.over(path)) is None:
        path.write_bytes(data)
    elif durable:
        lease.write(path, data)
    else:
        lease.write_later(path, data)


def growing(path: Location) -> Path:
    """The local file to append to."""
    if isinstance(path, Path):
        return path
    lease = Lease.over(path)
    assert lease
    return lease.growing(path)


def remove(paths: Iterable[Location]) -> None:
    """Those that are there. They are listed before a lease is checked, so none is a successor's."""
    paths = [path for path in paths if isinstance(path, Path) or path.is_file()]
    if paths and isinstance(paths[0], StorePath) and (lease := Lease.over(paths[0])):
        lease.check()
    for path in paths:
        path.unlink(missing_ok=True)


def _write_to_disk(path: Path, data: bytes, durable: bool) -> None:
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if durable:  # Or a power cut could keep a later deletion, and lose this rename.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
