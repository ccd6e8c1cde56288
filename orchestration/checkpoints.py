"""Checkpoints on disk.

A checkpoint is one sealed file, committed by a rename. It names pages of replay, which are immutable
files called after their SHA-256 and shared among checkpoints.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from habitus.core import codec
from habitus.core.errors import DamagedDataError
from habitus.orchestration.run_directory import write_atomically
from habitus.replay.shard import share

_KEPT = 2


class StoredPage(NamedTuple):
    """The rows [start, stop) of the file called `digest`."""

    shard: int
    table: str
    digest: str
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True)
class Checkpoint:
    phase: int
    closed: bool
    """Whether the phase is consolidated and the next, if there is one, not begun."""
    ledger: dict[str, Any]
    learner: bytes
    shards: int
    pages: list[StoredPage]
    """In each shard's table, oldest first."""
    seen: dict[str, int]
    logs: dict[str, Any]
    evaluations: dict[str, Any]
    curriculum: dict[str, Any]

    def deal(self, shards: int, index: int) -> Iterator[StoredPage]:
        """What shard `index` of `shards` is restored from, oldest first.

        With another number of shards than the checkpoint's, each takes its exact share of every table.
        """
        if shards == self.shards:
            yield from (page for page in self.pages if page.shard == index)
            return
        for table in dict.fromkeys(page.table for page in self.pages):
            own = [page for page in self.pages if page.table == table]
            by_shard = [[page for page in own if page.shard == shard] for shard in range(self.shards)]
            dealt = 0
            for page in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_shard))):
                *before, own_rows = (
                    share(dealt + page.rows, shards, i) - share(dealt, shards, i) for i in range(index + 1)
                )
                dealt += page.rows
                if own_rows:
                    start = page.start + sum(before)
                    yield page._replace(shard=index, start=start, stop=start + own_rows)


class CheckpointStore:
    def __init__(self, folder: Path) -> None:
        self._folder, self._pages = folder, folder / "replay"
        self._good: list[tuple[Path, Checkpoint]] = []

    @property
    def latest(self) -> Checkpoint | None:
        return self._good[-1][1] if self._good else None

    def load(self, warn: Callable[[str], None]) -> tuple[Checkpoint | None, bool]:
        """The newest checkpoint that is whole, and True; failing that, the newest with what is left of its replay."""
        readable = list(self._readable(warn))
        if not readable:
            if self.exists():
                raise DamagedDataError(
                    f"no checkpoint in {self._folder} can be read. Restore one, or choose another --out."
                )
            return None, True
        # With no page at all, replay was deleted on purpose, and an older checkpoint would be no better.
        for path, checkpoint in readable if any(self._pages.glob("[0-9a-f]*")) else readable[:1]:
            if all(map(self._is_whole, checkpoint.pages)):
                self._good = [(path, checkpoint)]
                return checkpoint, True
            warn(f"the replay of checkpoint {path.name} is missing or damaged")
        path, checkpoint = readable[0]
        self._good = [(path, replace(checkpoint, pages=[*filter(self._is_whole, checkpoint.pages)]))]
        return self.latest, False

    def exists(self) -> bool:
        return bool(self._files())

    def read_page(self, digest: str) -> bytes:
        try:
            data = (self._pages / digest).read_bytes()
        except OSError as error:
            raise DamagedDataError(f"replay page {digest} cannot be read ({error.strerror})") from None
        if hashlib.sha256(data).hexdigest() != digest:
            raise DamagedDataError(f"replay page {digest} is damaged")
        return data

    def write_page(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._pages / digest, data)
        return digest

    def commit(self, checkpoint: Checkpoint) -> None:
        """Nothing that an older checkpoint needs is removed before the new one is safely there."""
        number = 1 + max((int(path.stem) for path in self._files()), default=0)
        path = self._folder / f"{number:08}.msgpack"
        stored = {**asdict(replace(checkpoint, pages=[])), "pages": [list(page) for page in checkpoint.pages]}
        write_atomically(path, codec.seal(stored))
        self._good = [*self._good, (path, checkpoint)][-_KEPT:]
        self.sweep()

    def sweep(self) -> None:
        """Removes what the kept checkpoints do not need, such as the pages of one that was not committed."""
        needed = {path for path, _ in self._good}
        needed |= {self._pages / page.digest for _, checkpoint in self._good for page in checkpoint.pages}
        for path in [*self._files(), *self._folder.glob(".*.tmp"), *self._pages.glob("*")]:
            if path not in needed:
                path.unlink()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]" * 8 + ".msgpack"), reverse=True)

    def _readable(self, warn: Callable[[str], None]) -> Iterator[tuple[Path, Checkpoint]]:
        for path in self._files():
            try:
                stored = codec.unseal(path.read_bytes())
                yield path, Checkpoint(**{**stored, "pages": [StoredPage(*page) for page in stored["pages"]]})
            except (DamagedDataError, OSError, TypeError, KeyError) as error:
                warn(f"checkpoint {path.name} cannot be read: {error}")

    def _is_whole(self, page: StoredPage) -> bool:
        try:
            self.read_page(page.digest)
        except DamagedDataError:
            return False
        return True
