"""Files in a store that fsspec reaches by URL, with as much of `Path` as a run needs.

fsspec's own `exists`, `isdir` and `glob` may answer "no" when the store does not answer, and a run would take that for
a missing checkpoint. Here every question is asked again until it is answered, or raises.
"""

import errno
import io
import logging
import math
import os
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar

from habitus.core.errors import InputError, RunError

T = TypeVar("T")

PATIENCE_SECONDS = 120.0
_FIRST_PATIENCE_SECONDS = 5.0
"""A store that has never answered is likelier to be misnamed than to be down."""
_FIRST_PAUSE_SECONDS = 0.1
_ANSWERS: dict[type[OSError], int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}


class StoreError(RunError):
    """A store has not answered. It is no `OSError`, so that nothing takes it for a file that is missing or damaged."""


class _Store:
    def __init__(self, root: str) -> None:
        import fsspec

        scheme = root.partition(":")[0]
        try:
            self.files = fsspec.url_to_fs(root, skip_instance_cache=True)[0]
        except Exception as error:
            extra = f" Install habitus with its extra {_EXTRAS[scheme]}." if scheme in _EXTRAS else ""
            raise InputError(f"{root} cannot be opened ({error}).{extra * isinstance(error, ImportError)}") from None
        self.files.dircache.use_listings_cache = False
        self._root, self._patience = root, _FIRST_PATIENCE_SECONDS
        self._gave_up_at = -math.inf

    def ask(self, url: str, request: Callable[[], T]) -> T:
        """Just after it has given up, it tries once only, so that a run's last writes do not each wait anew."""
        began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
        patience = self._patience * (began - self._gave_up_at > self._patience)
        while True:
            try:
                answer = request()
            except tuple(_ANSWERS) as error:
                self._patience, code = PATIENCE_SECONDS, next(n for t, n in _ANSWERS.items() if isinstance(error, t))
                raise OSError(code, os.strerror(code), url) from error
            except NotImplementedError:
                raise InputError(f"{self._root} is a kind of store that cannot hold a run.") from None
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                if time.monotonic() - began >= patience:
                    self._gave_up_at = time.monotonic()
                    raise StoreError(f"{url} cannot be reached ({cause}). Put that right, and try again.") from error
                if pause == _FIRST_PAUSE_SECONDS:
                    logging.getLogger("habitus").warning("Waiting up to %g s for %s (%s).", patience, url, cause)
                time.sleep(pause := min(2 * pause, 5.0))
            else:
                self._patience, self._gave_up_at = PATIENCE_SECONDS, -math.inf
                return answer


_store_at = cache(_Store)


@dataclass(frozen=True, order=True)
class StorePath:
    """It is no `os.PathLike`, since `open` would take its text for a local file."""

    root: str
    """As `s3://bucket`."""
    parts: tuple[str, ...] = ()
    _listed_as: str | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return "/".join([self.root, *self.parts])

    def __truediv__(self, name: str) -> "StorePath":
        return StorePath(self.root, (*self.parts, *PurePosixPath(name).parts))

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else self.root.partition("://")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "StorePath":
        return StorePath(self.root, self.parts[:-1])

    def absolute(self) -> "StorePath":
        return self

    resolve = absolute

    def exists(self) -> bool:
        return self._type() is not None

    def is_file(self) -> bool:
        return (self._listed_as or self._type()) == "file"

    def is_dir(self) -> bool:
        return (self._listed_as or self._type()) == "directory"

    def is_symlink(self) -> bool:
        return False

    def iterdir(self) -> Iterator["StorePath"]:
        """A folder that is not there is empty, since in an object store that is the same."""
        try:
            entries = self._ask(lambda files, path: files.ls(path, detail=True))
        except (FileNotFoundError, NotADirectoryError):
            return
        for entry in entries:
            if (name := entry["name"].rstrip("/")) != self._path:
                yield StorePath(self.root, (*self.parts, name.rpartition("/")[2]), entry["type"])

    def glob(self, pattern: str) -> Iterator["StorePath"]:
        first, _, rest = pattern.partition("/")
        for path in (path for path in self.iterdir() if fnmatchcase(path.name, first)):
            yield from path.glob(rest) if rest else [path]

    def rglob(self, pattern: str) -> Iterator["StorePath"]:
        for path in self.iterdir():
            yield from path.rglob(pattern) if path.is_dir() else [path] * fnmatchcase(path.name, pattern)

    def read_bytes(self) -> bytes:
        return bytes(self._ask(lambda files, path: files.cat_file(path)))

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.read_bytes().decode(encoding, errors)

    def write_bytes(self, data: bytes) -> None:
        """Readers see the old contents or the new."""
        if self._has_objects:
            self._ask(lambda files, path: files.pipe_file(path, data))
        else:
            (temporary := self.parent / f".{self.name}.{uuid.uuid4().int}.tmp").create(data)
            temporary.replace(self)

    def write_text(self, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(text.encode(encoding))

    def create(self, data: bytes) -> None:
        """Raises `FileExistsError` if another has been first. Readers may see the file empty before they see `data`."""

        def create(files: Any, path: str) -> None:
            if getattr(files, "local_file", False):  # Its `pipe_file` looks and then writes, as two can at once.
                with files.open(path, "xb") as file:
                    file.write(data)
            else:
                files.pipe_file(path, data, mode="create")

        self.parent.mkdir()
        self._ask(create)

    def open(self, mode: str = "r", **text: Any) -> IO[Any]:
        """The whole file is read when it is opened, and written when it is closed."""
        kept = "r" in mode or ("a" in mode and self.exists())
        data = self.read_bytes() if kept else b""
        file = (
            io.BytesIO(data)
            if mode.strip("bt") == "r"
            else _Upload(data, self.create if "x" in mode else self.write_bytes)
        )
        file.seek(len(data) * ("a" in mode))
        return file if "b" in mode else io.TextIOWrapper(file, **{"encoding": "utf-8", **text})

    def replace(self, target: "StorePath") -> None:
        """Raises `FileNotFoundError`, and leaves `target` as it was, if this file is gone."""
        target.parent.mkdir()
        if self._has_objects:  # Their `mv` would read a name as a pattern.
            self._ask(lambda files, path: files.cp_file(path, target._path))
            self.unlink(missing_ok=True)
        else:
            self._ask(lambda files, path: files.mv(path, target._path))

    def touch(self) -> None:
        self.write_bytes(b"")

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            self._ask(lambda files, path: files.rm_file(path))
        except FileNotFoundError:
            if not missing_ok:
                raise

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        if not self._has_objects:  # Which have no folders, and would make a bucket.
            self._ask(lambda files, path: files.makedirs(path, exist_ok=True))

    @property
    def _has_objects(self) -> bool:
        return bool(_store_at(self.root).files.async_impl)

    @property
    def _path(self) -> str:
        return str(_store_at(self.root).files._strip_protocol(str(self)))

    def _ask(self, request: Callable[[Any, str], T]) -> T:
        store = _store_at(self.root)
        return store.ask(str(self), lambda: request(store.files, self._path))

    def _type(self) -> str | None:
        try:
            return str(self._ask(lambda files, path: files.info(path))["type"])
        except (FileNotFoundError, NotADirectoryError):
            return None


class _Upload(io.BytesIO):
    def __init__(self, data: bytes, write: Callable[[bytes], None]) -> None:
        super().__init__(data)
        self._write = write

    def close(self) -> None:
        if not self.closed:
            data = self.getvalue()
            super().close()
            self._write(data)
