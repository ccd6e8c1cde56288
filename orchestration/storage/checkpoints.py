"""Checkpoints, on a disk or in a store.

A checkpoint is one sealed file, committed by a rename. It names pages of replay, which are immutable
files called after their SHA-256 and shared among checkpoints.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from habitus.core import codec
from habitus.core.errors import DamagedDataError, RunError
from habitus.core.paths import Location
from habitus.core.spaces import Arrays
from habitus.core.store import StorePath
from habitus.orchestration.storage.writing import remove, write_atomically
from habitus.replay.pages import digest_of, read_page
from habitus.replay.shard import share

SAME_STORE = "Every node has to reach the same store at that URL."
_KEPT = 2
_CHECKPOINT = re.compile(r"\d{8}\.msgpack")
_PAGE = re.compile(r"[0-9a-f]{64}")
_UNFINISHED = re.compile(r"\..*\.\d+\.tmp")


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
    callbacks: dict[str, Any] = field(default_factory=dict)
    tasks: list[dict[str, Any]] = field(default_factory=list)
    """The specs that it has been widened for, if it has. The manifest may not have them yet."""
    hidden: dict[str, Any] = field(default_factory=dict)
    """Where phases are hidden, and `phase` is the true one: the agent's own `phase`, its `changes`, its `contexts`, and
    the state of any `detection`."""
    priorities: dict[str, Arrays] = field(default_factory=dict)
    """By the number of each shard, those of its experience."""

    @property
    def agent_phase(self) -> int:
        return int(self.hidden.get("phase", self.phase))

    def deal(self, shards: int, index: int) -> Iterator[StoredPage]:
        """What shard `index` of `shards` is restored from, oldest first.

        With another number of shards than the checkpoint's, each takes its exact share of every table.
        """
        if shards == self.shards:
            yield from (page for page in self.pages if page.shard == index)
            return
        for table in dict.fromkeys(page.table for page in self.pages):
            table_pages = [page for page in self.pages if page.table == table]
            by_shard = [[page for page in table_pages if page.shard == shard] for shard in range(self.shards)]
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
    """A file that is there but cannot be read raises `OSError`. That may pass, so it is never taken for damage."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._pages = folder, folder / "replay"
        self.shared_pages = self._pages if isinstance(self._pages, StorePath) else None
        """Where shards write and read their own pages. A disk may be the head's alone."""
        self._good: list[tuple[Location, Checkpoint]] = []

    @property
    def latest(self) -> Checkpoint | None:
        return self._good[-1][1] if self._good else None

    def load(self, warn: Callable[[str], None]) -> tuple[Checkpoint | None, bool]:
        """The newest checkpoint that is whole, and True; failing that, the newest with what is left of its replay."""
        readable = list(self._readable(warn))
        if not readable:
            return None, True
        path, checkpoint, whole = self._most_whole(readable, warn)
        closing = [entry for entry in readable if entry[0].name < path.name and _precedes(entry[1], checkpoint)]
        self._good = [*closing[:1], (path, checkpoint)]
        return checkpoint, whole

    def newest(self, wanted: Callable[[Checkpoint], bool] = lambda _: True) -> Checkpoint | None:
        """Without a look at its replay."""
        return next((checkpoint for _, checkpoint in self._readable(lambda _: None) if wanted(checkpoint)), None)

    def exists(self) -> bool:
        return bool(self._files())

    def has_replay_of(self, checkpoint: Checkpoint) -> bool:
        return {page.digest for page in checkpoint.pages} <= self._digests()

    def read_page(self, digest: str) -> bytes:
        return read_page(self._pages, digest)

    def write_page(self, data: bytes) -> str:
        digest = digest_of(data)
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._pages / digest, data)
        return digest

    def commit(self, checkpoint: Checkpoint) -> None:
        """Nothing that an older checkpoint needs is removed before the new one is safely there."""
        if self.shared_pages and not self.has_replay_of(checkpoint):
            raise RunError(f"a shard has written a page that is not in {self._pages}. {SAME_STORE}")
        number = 1 + max((int(path.stem) for path in self._files()), default=0)
        path = self._folder / f"{number:08}.msgpack"
        stored = {**asdict(replace(checkpoint, pages=[])), "pages": [list(page) for page in checkpoint.pages]}
        write_atomically(path, codec.seal(stored))
        good = [*self._good, (path, checkpoint)]
        closing = [entry for entry in good if _precedes(entry[1], checkpoint)]
        self._good = sorted(dict([*closing[-1:], *good[-_KEPT:]]).items(), key=lambda entry: entry[0].name)
        self.sweep()

    def replace_all(self, checkpoint: Checkpoint | None) -> None:
        self._good = []
        if checkpoint:
            self.commit(checkpoint)
        else:
            self.sweep()

    def sweep(self) -> None:
        """Removes what the kept checkpoints do not need, such as the pages of one that was not committed."""
        needed = {path for path, _ in self._good}
        needed |= {self._pages / page.digest for _, checkpoint in self._good for page in checkpoint.pages}
        found = [*_listed(self._folder, _CHECKPOINT, _UNFINISHED), *_listed(self._pages, _PAGE, _UNFINISHED)]
        remove(path for path in found if path not in needed)

    def _digests(self) -> set[str]:
        return {path.name for path in _listed(self._pages, _PAGE)}

    def _files(self) -> list[Location]:
        return sorted(_listed(self._folder, _CHECKPOINT), key=str, reverse=True)

    def _readable(self, warn: Callable[[str], None]) -> Iterator[tuple[Location, Checkpoint]]:
        """Newest first. Raises if there are checkpoints, and all are damaged."""
        files, damaged = self._files(), 0
        for path in files:
            try:
                stored = codec.unseal(path.read_bytes())
                yield path, Checkpoint(**{**stored, "pages": [StoredPage(*page) for page in stored["pages"]]})
            except (DamagedDataError, TypeError, KeyError) as error:
                damaged += 1
                warn(f"checkpoint {path.name} cannot be read: {error}")
        if files and damaged == len(files):
            raise DamagedDataError(
                f"no checkpoint in {self._folder} can be read. Restore one, or choose another --out."
            )

    def _most_whole(
        self, readable: list[tuple[Location, Checkpoint]], warn: Callable[[str], None]
    ) -> tuple[Location, Checkpoint, bool]:
        there = self._digests()

        def is_whole(page: StoredPage) -> bool:
            """In a store, the shard that reads a page checks it."""
            return page.digest in there and (bool(self.shared_pages) or self._is_whole(page))

        # With no page at all, replay was deleted on purpose, and an older checkpoint would be no better.
        for path, checkpoint in readable if there else readable[:1]:
            if all(map(is_whole, checkpoint.pages)):
                return path, checkpoint, True
            warn(f"the replay of checkpoint {path.name} is missing or damaged")
        path, checkpoint = readable[0]
        return path, replace(checkpoint, pages=[*filter(is_whole, checkpoint.pages)]), False

    def _is_whole(self, page: StoredPage) -> bool:
        try:
            self.read_page(page.digest)
        except DamagedDataError:
            return False
        return True


def _precedes(closing: Checkpoint, opened: Checkpoint) -> bool:
    """Whether it ended the phase before one that has no step yet. It is kept, so that this one can be withdrawn."""
    return closing.closed and not opened.closed and closing.ledger["steps"] == opened.ledger["steps"]


def _listed(folder: Location, *names: re.Pattern[str]) -> list[Location]:
    """Only files of ours. `glob` would take a folder that it cannot read for an empty one."""
    try:
        return [
            path
            for path in folder.iterdir()
            if any(pattern.fullmatch(path.name) for pattern in names) and not path.is_dir()
        ]
    except FileNotFoundError:
        return []
