"""The run's curves, as TensorBoard reads them."""

import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from habitus.core.events import Listener, MetricsEvent
from habitus.core.paths import Location
from habitus.orchestration.storage.writing import growing


class Board(Listener):
    """One TensorBoard event file, written from this thread so that a full disk is an error and not a hang."""

    def __init__(self, folder: Location, epoch: int, purge_step: int) -> None:
        folder.mkdir(exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        self._records = RecordWriter(growing(folder / f"events.out.tfevents.{epoch:010}").open("wb", buffering=0))
        self._write(file_version="brain.Event:2")
        # TensorBoard ignores the first purge marker it reads, so a fresh run writes one too.
        self._write(step=purge_step, session_log=SessionLog(status=SessionLog.START))

    def on_metrics(self, event: MetricsEvent) -> None:
        for tag, value in event.values.items():
            self.scalar(tag, event.step, value)

    def scalar(self, tag: str, step: int, value: float) -> None:
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=value)]))

    def close(self) -> None:
        self._records.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
