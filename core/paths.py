"""The paths that users give for runs and outputs."""

import os
import re
from pathlib import Path

from habitus.core.errors import InputError

# One slash is enough, since `Path` has made one of two by the time that a URL gets here.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(.*)", re.DOTALL)


def local_path(path: str | os.PathLike[str]) -> Path:
    """With `~` written out. A URL is refused, since it would become a local folder called after its scheme."""
    if url := _URL.match(os.fspath(path)):
        raise InputError(
            f"{url[1]}://{url[2]} is a URL, and habitus reads and writes only files. "
            "Give a path on this machine's disk, or on one that is mounted here."
        )
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"{path} begins with a home folder that does not exist. Give the whole path.") from None
