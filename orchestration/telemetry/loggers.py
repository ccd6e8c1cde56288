"""Sends a run's curves to Weights & Biases and MLflow. The run never waits for either, and outlives their failures."""

import json
import os
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Protocol, Self

from habitus.core.errors import StoppedError, optional_module
from habitus.core.events import Listener, MetricsEvent
from habitus.orchestration.config.schema import Config, LoggerConfig
from habitus.orchestration.storage.run_directory import RunDirectory

_MOST_WAITING = 100_000
"""Events, for a logger that does not keep up."""
_CLOSING_SECONDS = 30.0
_QUIET = {
    "wandb": {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"},
    "mlflow": {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"},
}


@dataclass(frozen=True)
class _Identity:
    key: str
    """The same after every resume."""
    name: str
    group: str
    config: dict[str, Any]


class _Service(Protocol):
    def log(self, events: Sequence[MetricsEvent]) -> None: ...

    def close(self, failed: bool) -> None: ...


class _WeightsAndBiases:
    def __init__(self, config: LoggerConfig, run: _Identity, directory: RunDirectory) -> None:
        wandb = optional_module("wandb", extra="wandb")
        server = {"base_url": config.address} if config.address else {}
        # What it would collect of the machine, it partly asks the clouds' metadata services for.
        settings = wandb.Settings(
            x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True, console="off", **server
        )
        self._run = wandb.init(
            **{"project": config.project, "name": run.name, "group": run.group, "id": run.key, "config": run.config},
            dir=directory.path if isinstance(directory.path, Path) else None,
            mode="offline" if config.offline else None,
            resume=None if config.offline else "allow",
            reinit="create_new",
            settings=settings,
        )
        self._run.define_metric("*", step_metric="step")  # Its own step may not go back, as an evaluation's does.

    def log(self, events: Sequence[MetricsEvent]) -> None:
        for event in events:
            self._run.log({**event.values, "step": event.step})

    def close(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))


class _Mlflow:
    def __init__(self, config: LoggerConfig, run: _Identity, directory: RunDirectory) -> None:
        self._mlflow = optional_module("mlflow", extra="mlflow")
        self._client = client = self._mlflow.MlflowClient(config.address)
        experiment = client.get_experiment_by_name(config.project)
        home = experiment.experiment_id if experiment else client.create_experiment(config.project)
        if earlier := client.search_runs([home], f"tags.habitus_run = '{run.key}'"):
            self._id = earlier[0].info.run_id
            client.update_run(self._id, status="RUNNING")
        else:
            self._id = client.create_run(
                home, tags={"habitus_run": run.key, "group": run.group}, run_name=run.name
            ).info.run_id
            settings = {key: value for key, value in run.config.items() if key != "phases"}
            client.log_batch(
                self._id, params=[self._mlflow.entities.Param(_plain(k), v) for k, v in _flat(settings, "")]
            )
        client.set_tag(
            self._id, "phases", json.dumps([[t["name"] for t in p["tasks"]] for p in run.config["phases"]])[:5000]
        )

    def log(self, events: Sequence[MetricsEvent]) -> None:
        now, metric = round(1000 * time.time()), self._mlflow.entities.Metric
        points = [metric(_plain(tag), float(value), now, e.step) for e in events for tag, value in e.values.items()]
        self._client.log_batch(self._id, metrics=points)

    def close(self, failed: bool) -> None:
        self._client.set_terminated(self._id, "FAILED" if failed else "FINISHED")


_SERVICES: dict[str, Callable[[LoggerConfig, _Identity, RunDirectory], _Service]] = {
    "wandb": _WeightsAndBiases,
    "mlflow": _Mlflow,
}


class Loggers(Listener):
    """Each has a thread of its own."""

    def __init__(self, config: Config, directory: RunDirectory, warn: Callable[[str], None]) -> None:
        self._warn, self._directory, self._failed = warn, directory, False
        self._queues = {logger: queue.SimpleQueue[MetricsEvent | None]() for logger in config.loggers}
        if not config.loggers:
            return
        manifest = directory.read(directory.manifest)
        key = manifest.setdefault("logged_as", uuid.uuid4().hex[:16])
        directory.write(directory.manifest, manifest)
        group = config.name or directory.path.name
        self._run = _Identity(
            key, f"{group}, seed {config.seed}", group, config.model_dump(mode="json", exclude={"loggers"})
        )

    def __enter__(self) -> Self:
        self._threads = {
            logger: threading.Thread(target=self._send, args=[logger], daemon=True) for logger in self._queues
        }
        for logger, thread in self._threads.items():
            for name, value in _QUIET[logger.kind].items():
                os.environ.setdefault(name, value)
            thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._failed, deadline = not isinstance(error, StoppedError | None), time.monotonic() + _CLOSING_SECONDS
        for waiting in [*self._queues.values()]:
            waiting.put(None)
        for logger, thread in self._threads.items():
            thread.join(deadline - time.monotonic())
            if thread.is_alive():
                self._warn(f"Warning: {logger.kind} did not take the last points within {_CLOSING_SECONDS:.0f} s.")

    def on_metrics(self, event: MetricsEvent) -> None:
        for logger, waiting in [*self._queues.items()]:
            waiting.put(event)
            if waiting.qsize() > _MOST_WAITING:
                self._give_up(logger, "it does not keep up")

    def _send(self, logger: LoggerConfig) -> None:
        waiting = self._queues[logger]
        try:
            service = _SERVICES[logger.kind](logger, self._run, self._directory)
            over = False
            while not over:
                events = [waiting.get(), *(waiting.get() for _ in range(waiting.qsize()))]
                service.log([*filter(None, events)])
                over = None in events
            service.close(self._failed)
        except Exception as error:
            self._give_up(logger, f"{type(error).__name__}: {error}")

    def _give_up(self, logger: LoggerConfig, reason: str) -> None:
        if self._queues.pop(logger, None):
            self._warn(f"Warning: the run goes on without {logger.kind} ({reason}). TensorBoard has every point.")


def _flat(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, (value if isinstance(value, str) else json.dumps(value))[:5000]


def _plain(name: str) -> str:
    """MLflow takes few characters in a name. Others are written as their codes, so no two names become one."""
    return "".join(c if c.isalnum() or c in "_-. :/" else f"_{ord(c):x}_" for c in name)
