"""The paths and URLs that users give for runs and outputs."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePath

from habitus.core.errors import InputError
from habitus.core.store import StorePath

Location = Path | StorePath
Where = str | os.PathLike[str] | StorePath
"""A location as a user may give it."""

# One slash is enough, since `Path` may have made one of two by the time that a URL gets here.
_URL = re.compile(r"((?:\w+::)*[A-Za-z][A-Za-z0-9+.-]+):(/+)(.*)", re.DOTALL)


def location(path: Where) -> Location:
    """With `~` written out."""
    if isinstance(path, StorePath):
        return path
    if not (url := _URL.match(os.fspath(path))):
        try:
            return Path(path).expanduser()
        except RuntimeError:
            raise InputError(f"{path} begins with a home folder that does not exist. Give the whole path.") from None
    scheme, rest = url[1].lower(), url[3]
    if "::" in scheme:
        raise InputError(f"{path} is a chain of URLs, whose cache would hide another writer. Give the last alone.")
    host, _, rest = ("", "", rest) if scheme == "file" or len(url[2]) > 2 else rest.partition("/")
    if ".." in rest.split("/"):
        raise InputError(f"{path} has a .. in it, which an object store takes for a name. Give the whole URL.")
    return StorePath(f"{scheme}://{host}") / rest.lstrip("/")


def local_path(path: Where) -> Path:
    if isinstance(found := location(path), StorePath):
        raise InputError(f"{found} is a URL, and this has to be a file on this machine's disk, or on a mounted one.")
    return found


def relative(path: Location, folder: Location) -> PurePath:
    return PurePath(*path.parts[len(folder.parts) :])


@contextlib.contextmanager
def on_disk(folder: Location) -> Iterator[Path]:
    """A folder's files, for a library that reads only those of a disk."""
    if isinstance(folder, Path):
        yield folder
        return
    with tempfile.TemporaryDirectory() as copy:
        for file in filter(StorePath.is_file, folder.iterdir()):
            Path(copy, file.name).write_bytes(file.read_bytes())
        yield Path(copy)
