"""Output that outlasts its reader, so that a closed terminal or pipe ends no run."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO, cast


class _Lasting:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._discarding():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._discarding():
            self._stream.flush()

    @contextlib.contextmanager
    def _discarding(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            # The descriptor itself is replaced, for the sake of native code and of Python's own flush at exit.
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


def lasting(stream: TextIO) -> TextIO:
    """The same stream, which discards what it is given once it cannot be written."""
    return stream and cast(TextIO, _Lasting(stream))


@contextlib.contextmanager
def lasting_output() -> Iterator[None]:
    """Likewise for all that is printed, by environments too."""
    with contextlib.redirect_stdout(lasting(sys.stdout)), contextlib.redirect_stderr(lasting(sys.stderr)):
        try:
            yield
        finally:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
