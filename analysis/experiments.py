"""Sorts runs by their configs: into experiments on the same tasks, and those into variants."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from habitus.analysis.curves import Curve
from habitus.analysis.intervals import Band, Estimate, student_mean
from habitus.analysis.metrics import known_mean
from habitus.analysis.records import Record

T = TypeVar("T")

_NOT_OF_THE_VARIANT = ("name", "seed", "phases", "checkpoint", "cluster")


@dataclass(frozen=True)
class Variant:
    """Runs that differ only in their seed and in the order of their phases. A seed's runs count as one sample."""

    name: str
    seeds: Sequence[Sequence[Record]]

    @property
    def records(self) -> list[Record]:
        return [record for own in self.seeds for record in own]

    def by_seed(self, measure: Callable[[Record], float]) -> list[float]:
        return [known_mean(map(measure, own)) for own in self.seeds]

    def estimate(self, measure: Callable[[Record], float]) -> Estimate:
        return student_mean(self.by_seed(measure))

    def band(self, curve: Callable[[Record], Curve]) -> Band:
        return Band.of([[*map(curve, own)] for own in self.seeds])


@dataclass(frozen=True)
class Experiment:
    variants: Sequence[Variant]

    @property
    def records(self) -> list[Record]:
        return [record for variant in self.variants for record in variant.records]

    @property
    def tasks(self) -> list[str]:
        return list(self.records[0].best_returns)

    @property
    def ordered(self) -> bool:
        """Whether all runs met the tasks in one order."""
        return len({tuple(phase.tasks for phase in record.phases) for record in self.records}) == 1

    @property
    def title(self) -> str:
        phases = [" + ".join(phase.tasks) for phase in self.records[0].phases]
        return " → ".join(phases) if self.ordered else f"{', '.join(phases)}, in several orders"

    @property
    def lessons(self) -> list[tuple[int, str]]:
        """Each phase's number with each task that some run trained in it."""
        found = {
            (at, task) for record in self.records for at, phase in enumerate(record.phases) for task in phase.tasks
        }
        return sorted(found, key=lambda lesson: (lesson[0], self.tasks.index(lesson[1])))


def sort_records(records: Iterable[Record]) -> list[Experiment]:
    groups = _grouped(records, lambda record: tuple(sorted(tuple(sorted(phase.tasks)) for phase in record.phases)))
    return [Experiment(list(_variants(group))) for group in groups]


def _variants(records: Sequence[Record]) -> Iterator[Variant]:
    """Each is called by its config's name, and by the settings that tell it from others of that name."""
    for namesakes in _grouped(records, lambda record: record.config["name"]):
        groups = _grouped(namesakes, lambda record: tuple(_settings(record).items()))
        settings = [_settings(group[0]) for group in groups]
        for group, own in zip(groups, settings, strict=True):
            config = group[0].config
            telling = {key for other in settings for key in _telling(own, other)}
            name = ", ".join(filter(None, [config["name"], *(f"{k}={v}" for k, v in own.items() if k in telling)]))
            kinds = f"{config['control']['kind']}, {config['default_policy']['kind']}"
            yield Variant(name or kinds, _grouped(group, lambda record: record.config["seed"]))


def _telling(own: Mapping[str, str], other: Mapping[str, str]) -> set[str]:
    """The keys whose values differ, or else those that the other lacks."""
    return {key for key in own if other.get(key, own[key]) != own[key]} or own.keys() - other.keys()


def _settings(record: Record) -> dict[str, str]:
    config = {key: value for key, value in record.config.items() if key not in _NOT_OF_THE_VARIANT}
    phases = sorted(record.config["phases"], key=lambda phase: json.dumps(phase["tasks"], sort_keys=True))
    tasks = {task["name"]: task for phase in phases for task in phase["tasks"]}
    return dict(_flat({**config, "steps": [phase["steps"] for phase in phases], "tasks": tasks}, ""))


def _flat(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
