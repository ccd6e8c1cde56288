"""Turns the first SIGINT, SIGTERM or SIGHUP into a request to stop, and a second SIGINT into an interrupt."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopSignals:
    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._previous = {number: signal.getsignal(number) for number in _SIGNALS}
        if self._previous[signal.SIGHUP] == signal.SIG_IGN:  # As under nohup, which asks for the run to go on.
            del self._previous[signal.SIGHUP]
        self._allowed = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> Self:
        self.install()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        for number, handler in self._previous.items():
            if self._allowed and handler is not None:
                signal.signal(number, handler)

    def install(self) -> None:
        """Needed again after Ray has started, as it sets a handler of its own."""
        for number in self._previous if self._allowed else ():
            signal.signal(number, self._handle)

    def reraise(self) -> None:
        """Does what the signal would have done, with the exit status that a shell reports for it."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received:
            raise SystemExit(128 + self.received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or signal.Signals(number)


@contextlib.contextmanager
def sparing_children() -> Iterator[None]:
    """Processes that start within this never get SIGHUP. A shell sends it to all, and a checkpoint needs them alive."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
