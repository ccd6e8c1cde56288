"""The one stream of a run's events, which goes to every listener in turn."""

import contextlib
import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from habitus.core.events import Listener, Notice
from habitus.core.paths import Location
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.writing import growing
from habitus.orchestration.telemetry.time_use import TimeUse

E = TypeVar("E")


class Events:
    def __init__(self, directory: RunDirectory, began: float, show: Callable[[str], None]) -> None:
        """`began` is the `time.monotonic` at which the command began."""
        self.listeners: list[Listener] = [_Messages(show), _Journal(directory.events)]
        self._zero, self.time_use = began, TimeUse({})
        with contextlib.suppress(Exception):  # A status file is not flushed to disk, so a crash can tear it.
            earlier = directory.read(directory.status)
            self._zero, self.time_use = began - earlier["seconds"], TimeUse(earlier["time"])
        self.step = 0
        self.under_way = False
        """Whether this command has stored a step."""

    @property
    def seconds(self) -> float:
        """Since the command began, summed over resumes."""
        return round(time.monotonic() - self._zero, 3)

    def publish(self, hook: Callable[[Listener, E], None], event: E) -> None:
        """`hook` is a method of `Listener`."""
        for listener in self.listeners:
            getattr(listener, hook.__name__)(event)

    def record(self, event: str, message: str | None = None, **facts: Any) -> None:
        """Publishes a notice."""
        self.publish(Listener.on_notice, Notice(event, message, {"seconds": self.seconds, "step": self.step, **facts}))


class _Messages(Listener):
    """Shows a notice's message in the terminal, unless it repeats the last."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._shown = show, ""

    def on_notice(self, event: Notice) -> None:
        if event.message and event.message != self._shown:
            self._show(event.message)
            self._shown = event.message


class _Journal(Listener):
    """`events.jsonl`: what happened to a run and what it cost. It is never cut back, even by a resume."""

    def __init__(self, path: Location) -> None:
        self._path = growing(path)

    def on_notice(self, event: Notice) -> None:
        line = {"event": event.name, "time": datetime.now(UTC).isoformat(timespec="milliseconds"), **event.facts}
        line |= {"message": event.message} if event.message else {}
        # The event may be that the disk is full.
        with contextlib.suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, ensure_ascii=False) + "\n")
