"""Writes a report on finished runs: tables as CSV, figures as SVG, and a page that holds both."""

import base64
import csv
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from habitus.analysis import panels
from habitus.analysis.experiments import Experiment, sort_records
from habitus.analysis.figures import Panel, draw
from habitus.analysis.intervals import Estimate
from habitus.analysis.records import find_records
from habitus.analysis.scorecard import Line, Scorecard
from habitus.core.errors import InputError

_ESTIMATE = ("value", "low", "high", "seeds")


@dataclass(frozen=True)
class Section:
    """One experiment."""

    card: Scorecard
    summary: Sequence[Line]
    matrix: Sequence[Line]
    figures: dict[str, Sequence[Panel]]

    @property
    def experiment(self) -> Experiment:
        return self.card.experiment


class Report:
    def __init__(self, folders: Sequence[Path], references: Sequence[Path], window: int) -> None:
        if window < 1:
            raise InputError(f"window is {window}, but should be at least 1.")
        runs, scratch = find_records(folders), find_records(references)
        self.left_out = [record.path for record in [*runs, *scratch] if not record.finished]
        """Runs that are not finished."""
        runs, scratch = ([record for record in records if record.finished] for records in (runs, scratch))
        if not runs or (references and not scratch):
            raise InputError(f"no run in {', '.join(map(str, references if runs else folders))} is finished.")
        self._window = window
        self.sections = [_section(Scorecard(experiment, scratch, window)) for experiment in sort_records(runs)]
        self.notes = [f"Left out {path}, which is not finished." for path in self.left_out]
        for section in self.sections if references else ():
            if all(line.metric != "forward_transfer" for line in section.summary):
                self.notes.append(
                    f"There is no forward transfer for {section.experiment.title}: it needs, for each task, a "
                    "reference that trained on it for as many steps, and left room to gain."
                )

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

    def write(self, out: Path) -> None:
        drawn = [{name: draw(own) for name, own in section.figures.items() if own} for section in self.sections]
        template = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
        page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(
            template,
            {"describe": describe, "label": label, "encode": lambda svg: base64.b64encode(svg.encode()).decode()},
        )
        try:
            out.mkdir(parents=True, exist_ok=True)
            _write_csv(out / "metrics.csv", self.rows())
            _write_csv(out / "curves.csv", list(self._points()))
            for number, figures in enumerate(drawn, 1):
                for name, svg in figures.items():
                    (out / f"{name}{f'-{number}' * (len(drawn) > 1)}.svg").write_text(svg, encoding="utf-8")
            text = page.render(sections=zip(self.sections, drawn, strict=True), notes=self.notes, window=self._window)
            (out / "report.html").write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{out} cannot be written ({error.strerror}). Choose another --out.") from None

    def _points(self) -> Iterable[dict[str, Any]]:
        for section in self.sections:
            for figure, panel in ((name, panel) for name, own in section.figures.items() for panel in own):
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


def describe(estimate: Estimate) -> str:
    if math.isnan(estimate.value):
        return ""
    digits = max(0, 2 - math.floor(math.log10(max(0.1, abs(estimate.value)))))
    value, low, high = (f"{number:z,.{digits}f}" for number in estimate[:3])
    return value if math.isnan(estimate.low) else f"{value} ({low} to {high})"


def _section(card: Scorecard) -> Section:
    figures: dict[str, Sequence[Panel]] = {
        "learning": panels.learning_panels(card.experiment),
        "continual": panels.continual_panels(card.experiment),
        "regret": [panels.whole_run(card.experiment, "cumulative regret", "", card.regret)],
        "default_policy": panels.default_policy_panels(card.experiment),
    }
    return Section(card, card.summary(), card.matrix(), figures)


def _write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # The mark tells spreadsheets that it is UTF-8.
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
