"""What a run's directory holds, read without the run's code."""

import csv
import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from habitus.analysis.curves import EMPTY, Curve, Phase
from habitus.core.errors import DamagedDataError, InputError
from habitus.core.manifests import MANIFEST, read_json, read_manifest
from habitus.core.upgrades import upgraded


class Record:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best_returns: dict[str, float | None] = {t["name"]: t["best_return"] for t in read_manifest(path)["tasks"]}
        """By task, in the run's order."""
        self.finished = bool(read_json(path / "summary.json").get("finished"))

    @cached_property
    def config(self) -> dict[str, Any]:
        try:
            return upgraded(YAML(typ="safe", pure=True).load((self.path / "config.yaml").read_bytes()))
        except (OSError, YAMLError, TypeError, ValueError) as error:
            raise DamagedDataError(f"{self.path / 'config.yaml'} cannot be read ({error}).") from None

    @cached_property
    def phases(self) -> list[Phase]:
        phases = self.config["phases"]
        stops = itertools.accumulate(phase["steps"] for phase in phases)
        return [
            Phase(stop - phase["steps"], stop, tuple(dict.fromkeys(task["name"] for task in phase["tasks"])))
            for phase, stop in zip(phases, stops, strict=True)
        ]

    @cached_property
    def returns(self) -> Mapping[str, Curve]:
        """By task, the control's mean return in each evaluation."""
        return self._evaluations("return")

    @cached_property
    def successes(self) -> Mapping[str, Curve]:
        """Likewise its rate of success, which is empty for a task that reports none."""
        return self._evaluations("success")

    @cached_property
    def episodes(self) -> Mapping[Hashable, list[tuple[int, float]]]:
        """By task, the step and return of each training episode."""
        return self._read("episodes.csv", lambda row: row["task"], "return")

    @cached_property
    def scalars(self) -> Mapping[str, Curve]:
        """By tag, the curves that TensorBoard shows."""
        from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

        if not (self.path / "tensorboard").is_dir():
            return {}
        logging.getLogger("tensorboard").setLevel(logging.ERROR)  # It warns of each resume.
        events = EventAccumulator(str(self.path / "tensorboard"), tensor_size_guidance={"scalars": 0}).Reload()
        points = {tag: events.Tensors(tag) for tag in events.Tags()["tensors"]}
        return {
            tag: Curve.of([p.step for p in own], [p.tensor_proto.float_val[0] for p in own])
            for tag, own in points.items()
        }

    def _evaluations(self, column: str) -> Mapping[str, Curve]:
        points = self._read("evaluations.csv", lambda row: (row["policy"], row["task"]), column)
        own = {task: points["control", task] for task in self.best_returns}
        return {task: Curve.of(*zip(*found, strict=True)) if found else EMPTY for task, found in own.items()}

    def _read(
        self, name: str, key: Callable[[Mapping[str, str]], Hashable], column: str
    ) -> Mapping[Hashable, list[tuple[int, float]]]:
        points = defaultdict(list)
        try:
            with (self.path / name).open(encoding="utf-8-sig", newline="") as file:
                for row in csv.DictReader(file):
                    if row[column] != "":
                        points[key(row)].append((int(float(row["step"])), float(row[column])))
        except KeyError as error:
            raise DamagedDataError(f"{self.path / name} has no column {error}. It should be comma-separated.") from None
        except (OSError, csv.Error, TypeError, ValueError) as error:
            raise DamagedDataError(f"{self.path / name} cannot be read ({error}).") from None
        return points


def find_records(folders: Iterable[Path]) -> list[Record]:
    """The runs in or below these folders, each once."""
    paths: dict[Path, None] = {}
    for folder in folders:
        found = [path.parent for path in sorted(folder.rglob(MANIFEST)) if path.with_name("config.yaml").exists()]
        if not found:
            raise InputError(f"{folder} holds no run." if folder.exists() else f"{folder} does not exist.")
        paths |= dict.fromkeys(path.resolve() for path in found)
    return [*map(Record, paths)]
