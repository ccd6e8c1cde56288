"""Turns the first SIGINT or SIGTERM into a request to stop, and a second SIGINT into an interrupt."""

import signal
import threading
from types import FrameType, TracebackType
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopSignals:
    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._previous = {number: signal.getsignal(number) for number in _SIGNALS}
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
        for number in _SIGNALS if self._allowed else ():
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
