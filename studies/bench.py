"""Trains the variants of a study as `habitus compare` would, and reads them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from habitus.actors.probes import Probe
from habitus.analysis.experiments import Experiment, sort_records
from habitus.analysis.records import Record
from habitus.core.paths import Location
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.stored_run import stored_probe
from habitus.orchestration.sweeps.comparison import Orders, Variants, lay_out
from habitus.orchestration.sweeps.queue import train_all

AS_PUBLISHED = ("normalise={observations: per_space, rewards: none}",)
"""The papers' weights are in their tasks' own units of reward, and their networks have one normaliser."""


@dataclass(frozen=True)
class Bench:
    out: Location
    address: str | None = None
    jobs: int | None = None
    quiet: bool = False
    units: Sequence[str] = AS_PUBLISHED
    offset: int = 0
    """What is added to every seed, so that a pilot has other ones."""
    seconds: dict[Location, float] = field(default_factory=dict)
    """That each of its runs has taken."""

    def seeds(self, count: int) -> range:
        """For what is learned outside a run."""
        return range(self.offset + 1, self.offset + 1 + count)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.offset + 1)

    def compare(
        self, name: str, config: Mapping[str, Any], variants: Variants, seeds: int, orders: Orders | None = None
    ) -> Experiment:
        folder = self.out / "runs" / name
        runs = lay_out({**config, "seed": config["seed"] + self.offset}, self.units, variants, seeds, orders, folder)
        train_all(runs, folder, self.address, self.jobs, self.quiet)
        (experiment,) = sort_records(map(Record, runs))
        self.seconds.update({record.path: summary(record)["seconds"] for record in experiment.records})
        return experiment


def summary(record: Record) -> dict[str, Any]:
    directory = RunDirectory(record.path)
    return directory.read(directory.summary)


def probe(record: Record, phase: int | None = None) -> Probe:
    """Of the policies that ended the phase, or the run, on its task."""
    directory = RunDirectory(record.path)
    saved = directory.load_policies(phase)
    return stored_probe(directory, saved, saved.last_task)


def default_policy(kind: str, *settings: str) -> Sequence[str]:
    """The overrides that choose a default policy."""
    return [f"default_policy.{setting}" for setting in (f"kind={kind}", *settings)]
