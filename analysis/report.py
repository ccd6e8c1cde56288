"""Writes a report on runs: tables as CSV and LaTeX, figures as SVG and PDF, and a page that holds both."""

import base64
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from habitus.analysis import latex, panels
from habitus.analysis.experiments import Experiment, Variant, sort_records
from habitus.analysis.figures import SPREADS, Panel, draw_both
from habitus.analysis.intervals import Estimate
from habitus.analysis.records import find_records
from habitus.analysis.report_folder import PAGE, as_csv, write_files
from habitus.analysis.scorecard import Line, Scorecard
from habitus.analysis.settings import Differences
from habitus.core.errors import InputError, suggest
from habitus.core.numbers import readable
from habitus.core.paths import Location

_MOST_PANELS = 12
_ESTIMATE = ("value", "low", "high", "seeds")
_METRICS = ("experiment", "variant", "metric", "task", "phase", *_ESTIMATE)
_CURVES = ("experiment", "variant", "figure", "panel", "step", *_ESTIMATE)
_SETTINGS = ("experiment", "variant", "setting", "value")


@dataclass(frozen=True)
class Section:
    """One experiment."""

    card: Scorecard
    summary: Sequence[Line]
    matrix: Sequence[Line]
    figures: dict[str, Sequence[Panel]]
    differences: Differences
    notes: Sequence[str]

    @property
    def experiment(self) -> Experiment:
        return self.card.experiment

    @property
    def measures(self) -> list[list[str]]:
        """As a table of text, with its head."""
        variants = self.experiment.variants
        rows = [[label(line), *map(describe, line.estimates, line.seeds)] for line in self.summary]
        return [["", *(v.label for v in variants)], ["seeds", *(str(len(v.seeds)) for v in variants)], *rows]

    def tables(self) -> Iterable[str]:
        """In LaTeX."""
        yield latex.table(f"{self.experiment.title}. Means over seeds, with 95% intervals.", self.measures)
        for at, variant in enumerate(self.experiment.variants):
            head = ["", *(f"phase {phase}" for phase in range(len(variant.records[0].phases)))]
            rows = [
                [task, *(describe(line.estimates[at], line.seeds[at]) for line in self.matrix if line.task == task)]
                for task in self.experiment.tasks
            ]
            yield latex.table(f"{variant.label}: the return at the end of each phase.", [head, *rows])

    def drawn(self, spread: str) -> dict[str, tuple[str, bytes]]:
        figures, labels = dict(self.figures), {variant.name: variant.label for variant in self.experiment.variants}
        if len(figures["learning"]) > _MOST_PANELS:
            figures["learning"] = panels.first_and_last(self.experiment, figures["learning"])
        return {name: draw_both(its, spread, labels) for name, its in figures.items() if its}

    def shade(self, variant: Variant, task: str, estimate: Estimate) -> float:
        """A return's place in its task's range."""
        if math.isnan(estimate.value):
            return 0
        return float(self.card.scorings.of(variant.records[0], task).place(np.array(estimate.value)))


class Report:
    def __init__(
        self, folders: Sequence[Location], references: Sequence[Location], window: int, band: str = "ci"
    ) -> None:
        if (band := str(band).lower()) not in SPREADS:
            raise InputError(f"band is {band}. {suggest(band, SPREADS)}")
        if window < 1:
            raise InputError(f"window is {window}, but should be at least 1.")
        (runs, left_out), (scratch, unused) = find_records(folders, unfinished=True), find_records(references)
        if not runs or (references and not scratch):
            places, reasons = (references, unused) if runs else (folders, left_out)
            raise InputError(f"no run in {', '.join(map(str, places))} is finished. {' '.join(reasons[:3])}")
        self._window, self._band = window, band
        self.sections = [_section(Scorecard(experiment, scratch, window)) for experiment in sort_records(runs)]
        self.notes = list(dict.fromkeys([*left_out, *unused]))
        """On the runs that are in no experiment."""

    def rows(self) -> list[dict[str, Any]]:
        """Those of `metrics.csv`."""
        return [
            {"experiment": section.experiment.title, "variant": variant.name}
            | {"metric": line.metric, "task": line.task, "phase": line.phase}
            | plain(estimate)
            for section in self.sections
            for line in [*section.summary, *section.matrix]
            for variant, estimate in zip(section.experiment.variants, line.estimates, strict=True)
        ]

    def write(self, out: Location) -> None:
        drawn = [section.drawn(self._band) for section in self.sections]
        template = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
        page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(
            template,
            {"describe": describe, "label": label, "encode": lambda both: base64.b64encode(both[0].encode()).decode()},
        )
        text = page.render(
            sections=zip(self.sections, drawn, strict=True),
            notes=self.notes,
            window=self._window,
            spread=SPREADS[self._band],
        )
        files = {
            f"{name}{f'-{number}' * (len(drawn) > 1)}.{suffix}": data
            for number, figures in enumerate(drawn, 1)
            for name, (svg, pdf) in figures.items()
            for suffix, data in (("svg", svg.encode()), ("pdf", pdf))
        }
        files["tables.tex"] = "\n".join(
            [latex.FIRST_LINE, *(table for section in self.sections for table in section.tables())]
        ).encode()
        files["metrics.csv"] = as_csv(_METRICS, self.rows())
        files["curves.csv"] = as_csv(_CURVES, self._points())
        files["settings.csv"] = as_csv(_SETTINGS, self._settings())
        write_files(out, files | {PAGE: text.encode()})

    def _settings(self) -> Iterable[dict[str, Any]]:
        for section in self.sections:
            for key, values in section.differences.values.items():
                for variant, value in zip(section.differences.variants, values, strict=True):
                    yield {"experiment": section.experiment.title, "variant": variant, "setting": key, "value": value}

    def _points(self) -> Iterable[dict[str, Any]]:
        for section in self.sections:
            for figure, panel in ((name, panel) for name, drawn in section.figures.items() for panel in drawn):
                for variant, band in panel.bands.items():
                    place = {"experiment": section.experiment.title, "variant": variant, "figure": figure}
                    for step, estimate in zip(band.steps.tolist(), band.estimates, strict=True):
                        yield place | {"panel": panel.title, "step": step} | plain(estimate)


def plain(estimate: Estimate) -> dict[str, Any]:
    """With None for NaN, which neither JSON nor a spreadsheet has."""
    return {key: None if math.isnan(number) else number for key, number in zip(_ESTIMATE, estimate, strict=True)}


def label(line: Line) -> str:
    place = [line.task, None if line.phase is None else f"phase {line.phase}"]
    return ", ".join(filter(None, [line.metric.replace("_", " ").replace("iqm", "IQM"), *place]))


def describe(estimate: Estimate, seeds: int) -> str:
    """`seeds` should have had a value. With none, the measure does not apply, and this is empty."""
    if not estimate.seeds:
        return readable(None) if seeds else ""
    value, low, high = map(readable, estimate[:3])
    interval = "" if math.isnan(estimate.low) else f" ({low} to {high})"
    return value + interval + f" [{estimate.seeds} of {seeds} seeds]" * (estimate.seeds < seeds)


def _section(card: Scorecard) -> Section:
    figures: dict[str, Sequence[Panel]] = {
        "learning": panels.learning_panels(card.experiment),
        "continual": panels.continual_panels(card.experiment),
        "aggregate": panels.aggregate_panels(card),
        "cycles": panels.cycle_panels(card.experiment),
        "regret": [panels.whole_run(card.experiment, "cumulative regret", "", card.regret)],
        "default_policy": panels.default_policy_panels(card.experiment),
    }
    notes = list(dict.fromkeys(card.notes()))
    return Section(card, card.summary(), card.matrix(), figures, card.experiment.differences, notes)
