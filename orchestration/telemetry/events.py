"""`events.jsonl`: what happened to a run and what it cost. It is never cut back, even by a resume."""

import contextlib
import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.telemetry.time_use import TimeUse


class Events:
    def __init__(self, directory: RunDirectory, began: float, show: Callable[[str], None]) -> None:
        """`began` is the `time.monotonic` at which the command began."""
        self._path, self._show = directory.events, show
        self._shown = ""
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

    def record(self, event: str, message: str | None = None, **facts: Any) -> None:
        """An event with a `message` is shown in the terminal too, unless it repeats the last."""
        entry = {"event": event, "time": datetime.now(UTC).isoformat(timespec="milliseconds")}
        line = {**entry, "seconds": self.seconds, "step": self.step, **facts}
        if message:
            line["message"] = message
        if message and message != self._shown:
            self._show(message)
            self._shown = message
        # The event may be that the disk is full.
        with contextlib.suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, ensure_ascii=False) + "\n")
