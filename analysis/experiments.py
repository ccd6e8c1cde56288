"""Sorts runs by their configs: into experiments on the same tasks, and those into variants."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from habitus.analysis.curves import Curve
from habitus.analysis.intervals import Band, Estimate, student_mean
from habitus.analysis.metrics import whole_mean
from habitus.analysis.records import Record
from habitus.analysis.settings import ROLES, Differences, Resolved, of_variant

T = TypeVar("T")
Measure = Callable[[Record], float | None]
"""It gives NaN where the run's value is missing, and None where it does not apply to the run."""


@dataclass(frozen=True)
class Variant:
    """Runs that differ only in their seed and in the order of their phases. A seed's runs count as one sample."""

    name: str
    seeds: Sequence[Sequence[Record]]

    @property
    def records(self) -> list[Record]:
        return [record for runs in self.seeds for record in runs]

    @property
    def unfinished(self) -> int:
        return sum(not record.finished for record in self.records)

    @property
    def label(self) -> str:
        return self.name + f" ({self.unfinished} unfinished)" * bool(self.unfinished)

    def by_seed(self, measure: Measure) -> list[float]:
        """NaN for a seed of which any run's value is missing, or to which the measure does not apply."""
        return [*map(whole_mean, self._values(measure))]

    def estimate(self, measure: Measure) -> tuple[Estimate, int]:
        """Also the number of seeds to which the measure applies."""
        values = [values for values in self._values(measure) if values]
        return student_mean([*map(whole_mean, values)]), len(values)

    def band(self, curve: Callable[[Record], Curve]) -> Band:
        return Band.of([[*map(curve, runs)] for runs in self.seeds])

    def _values(self, measure: Measure) -> list[list[float]]:
        return [[value for value in map(measure, runs) if value is not None] for runs in self.seeds]


@dataclass(frozen=True)
class Experiment:
    variants: Sequence[Variant]

    @property
    def records(self) -> list[Record]:
        return [record for variant in self.variants for record in variant.records]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for record in self.records for task in record.best_returns))

    @property
    def ordered(self) -> bool:
        """Whether all runs met the tasks in one order."""
        return len({tuple(phase.tasks for phase in record.phases) for record in self.records}) == 1

    @property
    def title(self) -> str:
        phases = [" + ".join(phase.tasks) for phase in self.records[0].phases]
        return " → ".join(phases) if self.ordered else f"{', '.join(phases)}, in several orders"

    @property
    def trained(self) -> list[tuple[int, str]]:
        """Each phase's number with each task that some run trained in it."""
        found = {
            (at, task) for record in self.records for at, phase in enumerate(record.phases) for task in phase.tasks
        }
        return sorted(found, key=lambda lesson: (lesson[0], self.tasks.index(lesson[1])))

    @property
    def differences(self) -> Differences:
        return Differences.of({v.name: [record.settings for record in v.records] for v in self.variants})

    def notes(self) -> Iterator[str]:
        """Where the seeds are not the like samples that they are taken for."""
        orders: dict[frozenset[Hashable], str] = {}
        for variant in self.variants:
            trunks = Counter(runs[0].config.get("branch_from") for runs in variant.seeds)
            for trunk in (trunk for trunk, seeds in trunks.items() if trunk and seeds > 1):
                yield (
                    f"{trunks[trunk]} seeds of {variant.name} are branches of one run, {trunk}. Their intervals leave "
                    "out how the shared phases vary with the seed."
                )
            for seed_runs in variant.seeds:
                seed = f"seed {seed_runs[0].config['seed']} of {variant.name}"
                orders.setdefault(frozenset(map(_order, seed_runs)), seed)
                for twins in (twins for twins in _grouped(seed_runs, _order) if len(twins) > 1):
                    paths = " and ".join(str(record.path) for record in twins)
                    yield f"{paths} are the same {seed}, so they are averaged and count as one seed."
        for record in (record for record in self.records if not record.finished):
            yield (
                f"{record.path} is not finished. It has {record.reached:,} of {record.phases[-1].stop:,} steps, and "
                "no measure that needs the rest."
            )
        for record in (record for record in self.records if record.steps_not_taken):
            phases = ", ".join(
                f"phase {at} after {record.phases[at].stop - record.phases[at].start:,} steps"
                for at in record.steps_not_taken
            )
            yield (
                f"In {record.path}, a callback or until_return ended {phases}, so its metrics are over fewer steps "
                "than were planned."
            )
        if len(orders) > 1:
            first, second, *_ = orders.values()
            yield f"Not all seeds ran the same orders of the phases: {first} and {second} did not."


def sort_records(records: Iterable[Record]) -> list[Experiment]:
    groups = _grouped(records, lambda record: tuple(sorted(tuple(sorted(phase.tasks)) for phase in record.phases)))
    return [Experiment(list(_variants(group))) for group in groups]


def _variants(records: Sequence[Record]) -> Iterator[Variant]:
    """Each is called by its config's name, and by the settings that tell it from others of that name."""
    taken: Counter[str] = Counter()
    for namesakes in _grouped(records, lambda record: record.config["name"]):
        groups = _grouped(namesakes, lambda record: frozenset(of_variant(record.settings).items()))
        settings = [of_variant(group[0].settings) for group in groups]
        for group, ours in zip(groups, settings, strict=True):
            telling = {key for other in settings for key in _telling(ours, other)}
            parts = [str(group[0].config["name"] or ""), *(f"{k}={v}" for k, v in ours.items() if k in telling)]
            kinds = [ours.get(key, "none") for key in (*(f"{role}.kind" for role in ROLES), "addons")]
            name = ", ".join(filter(None, parts)) or ", ".join(kind for kind in kinds if kind != "none")
            taken[name] += 1
            name += f" ({taken[name]})" * (taken[name] > 1)
            yield Variant(name, _grouped(group, lambda record: record.config["seed"]))


def _telling(ours: Resolved, other: Resolved) -> set[str]:
    """The keys whose values differ, or else those that the other lacks."""
    return {key for key in ours if other.get(key, ours[key]) != ours[key]} or ours.keys() - other.keys()


def _order(record: Record) -> Hashable:
    planned = zip(record.config["phases"], record.phases, strict=True)
    return tuple((written["steps"], frozenset(phase.tasks)) for written, phase in planned)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
