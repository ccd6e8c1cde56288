"""Puts a report's files in a folder, where they replace only those of an earlier report."""

import base64
import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from habitus.analysis.escapes import not_a_formula, visible
from habitus.analysis.figures import PDF_CREATOR
from habitus.core.errors import InputError
from habitus.core.paths import Location

PAGE = "report.html"

_TITLE = b"<title>habitus report</title>"
_FIGURE = re.compile(r"(learning|continual|aggregate|cycles|regret|default_policy)(-\d+)?\.(svg|pdf)")


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        cells = (row[column] for column in columns)
        writer.writerow(not_a_formula(visible(cell)) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue().encode("utf-8-sig")  # The mark tells spreadsheets that it is UTF-8.


def write_files(folder: Location, files: Mapping[str, bytes]) -> None:
    """All of them, or if another's file is in the way, none. Figures that are no longer drawn are removed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        there = [path for path in folder.iterdir() if path.name in files or _FIGURE.fullmatch(path.name)]
        page = _contents(folder / PAGE)
        ours = [path for path in there if _is_of_a_report(path, files.get(path.name, b""), page)]
        for path in (path for path in there if path.name in files and path not in ours):
            what = "a symbolic link" if path.is_symlink() else "not as a report wrote it"
            raise InputError(f"{path} is {what}, so it is not replaced. Move it away, or choose another --out.")
        for path in ours:
            path.unlink()
        for name in sorted(files, key=lambda name: name != PAGE):  # The page comes first, as it vouches for figures.
            with (folder / name).open("xb") as file:
                file.write(files[name])
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}). Choose another --out.") from None


def _is_of_a_report(path: Location, new: bytes, page: bytes) -> bool:
    """A table is known by its first line, the page by its title, a PDF by its creator, an SVG by being in the page."""
    if not (old := _contents(path)):
        return False
    if path.suffix == ".svg":
        return old == new or b"base64," + base64.b64encode(old) + b'"' in page
    if path.suffix == ".pdf":
        return f"/Creator ({PDF_CREATOR})".encode() in old
    return _TITLE in old if path.name == PAGE else old.partition(b"\n")[0] == new.partition(b"\n")[0]


def _contents(path: Location) -> bytes:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else b""
