"""The terminal's view of a run: a live bar, or in a log file a line now and then."""

import sys
import time
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from habitus.core.numbers import readable
from habitus.orchestration.telemetry.terminal import lasting

_LINE_SECONDS = 15.0


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            file=lasting(sys.stderr),
            stderr=True,
            quiet=quiet,
            markup=False,
            highlight=False,
            emoji=False,
            soft_wrap=True,
        )
        self._live = self._console.is_interactive and not quiet
        self._bar = Progress(
            BarColumn(bar_width=20),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            # Neither a thread nor a captured stdout, so that a debugger's prompt works in a role.
            auto_refresh=False,
            redirect_stdout=False,
            transient=True,
            disable=not self._live,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._printed_at = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message)

    def update(self, status: Mapping[str, Any]) -> None:
        line = describe(status)
        if self._live:
            self._bar.update(
                self._task,
                description=line,
                completed=status["steps"],
                total=status["total_steps"],
                refresh=True,
            )
        elif time.monotonic() - self._printed_at > _LINE_SECONDS:
            self._printed_at = time.monotonic()
            returns = [f"{name} {readable(value)}" for name, value in status["returns"].items()]
            self.say(", ".join([line, *returns]))


def describe(status: Mapping[str, Any]) -> str:
    counts = f"phase {status['phase']}, step {status['steps']:,} of {status['total_steps']:,}"
    if status["waiting_for"]:
        return f"{counts}, waiting for {status['waiting_for']}"
    return f"{counts}, {status['steps_per_second']:,.0f} steps/s, {status['updates_per_second']:,.0f} updates/s"
