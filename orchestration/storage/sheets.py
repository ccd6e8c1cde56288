"""A run's CSV files. A resume cuts them back by their rows, so a spreadsheet may have saved them in between."""

import contextlib
import csv
import io
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from habitus.core.errors import DamagedDataError
from habitus.core.paths import Location
from habitus.orchestration.storage.checkpoints import Checkpoint
from habitus.orchestration.storage.writing import growing, write_atomically

COLUMNS = {
    "evaluations": ("step", "phase", "task", "policy", "episode", "return", "success", "length", "seconds"),
    "episodes": ("step", "phase", "task", "return", "success", "length", "seconds"),
}
"""By the stem of the file's name. The last four are the episode's outcome, and the others say which it was."""
_OUTCOME = 4
_WHOLE = ("step", "phase", "episode", "success", "length")
_SPREADSHEET_DIGITS = 15
_LONGEST_NUMBER = 24

Row = list[str]


class Sheet:
    def __init__(self, path: Location, rows: Iterable[Row]) -> None:
        """Begins the file with `rows`. It stays as it was if they cannot all be had."""
        self.rows = self._checksum = 0
        text = io.StringIO()
        self._writer = csv.writer(text, lineterminator="\n")
        self._writer.writerow(COLUMNS[path.stem])
        for row in rows:
            self.write(row)
        write_atomically(path, text.getvalue().encode())
        self._file = growing(path).open("a", encoding="utf-8", newline="", buffering=1)
        self._writer = csv.writer(self._file, lineterminator="\n")

    def write(self, row: Sequence[Any]) -> None:
        self._writer.writerow(row)
        self.rows += 1
        self._checksum += _checksum(row)

    def secure(self) -> dict[str, int]:
        """Makes the rows so far durable, and returns what `kept_rows` knows them by."""
        os.fsync(self._file.fileno())
        return {"rows": self.rows, "checksum": self._checksum % 2**32}

    def close(self) -> None:
        self._file.close()


def kept_rows(path: Location, checkpoint: Checkpoint) -> Iterator[Row]:
    """The rows that the file had at the checkpoint. It raises, at the latest after the last, if any is lost."""
    mark = checkpoint.logs[path.stem]
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = _rows(file, COLUMNS[path.stem])
            if isinstance(mark, int):
                yield from _of_size(_until(checkpoint, rows, path.stem), mark, COLUMNS[path.stem])
            else:
                yield from _counted(rows, **mark)
    except (ValueError, csv.Error) as error:
        raise DamagedDataError(
            f"{path} cannot be continued: {error}. Restore the file, or move it away to go on without its rows."
        ) from None


class _TornRowError(ValueError):
    def __init__(self, message: str, last: bool) -> None:
        super().__init__(message)
        self.last = last


def _rows(lines: Iterator[str], columns: Sequence[str]) -> Iterator[Row]:
    reader = csv.reader(lines)
    filled = (row for row in reader if any(cell.strip() for cell in row))
    if [name.strip() for name in next(filled, []) if name.strip()] != list(columns):
        raise ValueError(f"its first line should be {','.join(columns)}")
    for row in filled:
        try:
            if any(row[len(columns) :]):
                raise ValueError
            cells = [_cell(name, text) for name, text in zip(columns, row[: len(columns)], strict=True)]
        except (ValueError, OverflowError):
            message = f"line {reader.line_num}, {','.join(row)!r:.80}, is not a whole row"
            raise _TornRowError(message, last=next(filled, None) is None) from None
        yield cells


def _cell(column: str, text: str) -> str:
    if column in ("task", "policy") or (not text and column in ("return", "success", "length")):
        return text
    number = float(text)
    return str(int(number)) if column in _WHOLE else text


def _checksum(row: Sequence[Any]) -> int:
    """Of which episode it is. A spreadsheet may round the outcome."""
    return zlib.crc32("\n".join(map(str, row[:-_OUTCOME])).encode())


def _counted(found: Iterator[Row], rows: int, checksum: int) -> Iterator[Row]:
    for count in range(rows):
        if (row := next(found, None)) is None:
            raise ValueError(f"it has {count:,} rows, and had {rows:,} at the last checkpoint")
        checksum -= _checksum(row)
        yield row
    if checksum % 2**32:
        raise ValueError(f"its first {rows:,} rows are not those that it had at the last checkpoint")


def _until(checkpoint: Checkpoint, rows: Iterator[Row], sheet: str) -> Iterator[Row]:
    """For a checkpoint that counted bytes and not rows: those of the steps and evaluations that it had finished."""
    evaluations = checkpoint.evaluations
    last = evaluations["last_step"] if sheet == "evaluations" else checkpoint.ledger["steps"]
    pending = {(str(job["step"]), job["name"]): job["exam"] for job in evaluations["jobs"] if sheet == "evaluations"}
    played = defaultdict[tuple[str, str], set[str]](set)
    try:
        for row in rows:
            if (job := (row[0], row[3])) in pending:
                played[job].add(row[2])
                if len(played[job]) > pending[job]:
                    continue
            if int(row[0]) <= last:
                yield row
    except _TornRowError as error:
        if not error.last:  # A crash may tear the last row. If the checkpoint had it, the rest are too few bytes.
            raise


def _of_size(rows: Iterator[Row], size: int, columns: Sequence[str]) -> Iterator[Row]:
    """Raises if the rows, as habitus wrote them, cannot have taken `size` bytes."""
    text, rounded_off, digits = io.StringIO(), 0, 0
    write = csv.writer(text, lineterminator="\n").writerow
    write(columns)
    for row in rows:
        *which, total, success, length, seconds = row
        total = total and repr(float(total))
        write([*which, total, success, length, float(seconds)])
        digits = max(digits, len(total.partition("e")[0].replace(".", "").strip("-0")))
        rounded_off += 0 if total.endswith(".0") else _LONGEST_NUMBER - len(total)
        yield row
    if len(text.getvalue().encode()) + rounded_off * (digits <= _SPREADSHEET_DIGITS) < size:
        raise ValueError("it lacks rows that it had at the last checkpoint")


def rows_so_far(path: Location) -> Iterator[Row]:
    """The whole rows of a file that a run may be writing."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file, contextlib.suppress(ValueError):
        yield from _rows((line for line in file if line.endswith("\n")), COLUMNS[path.stem])
