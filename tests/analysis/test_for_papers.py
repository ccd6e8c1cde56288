"""Aggregates, cycles, bands, LaTeX, and runs that are not finished."""

import json

import numpy as np
import pytest
from runs import rows
from written_runs import values, write_run

import habitus
from habitus.analysis.intervals import Band
from habitus.analysis.report import Report

RETURNS = {"a": [0, 20, 40, 30, 10, 60, 80], "b": [0, 0, 10, 50, 70, 40, 20]}


def points(folder, figure, panel):
    found = rows(folder / "report", "curves.csv")
    return [float(row["value"]) for row in found if (row["figure"], row["panel"]) == (figure, panel)]


def test_the_aggregate_and_the_cycles_have_the_values_that_are_worked_out(tmp_path):
    write_run(tmp_path / "run", "50% of a_b & $c", 0, "aba", RETURNS)
    for _ in range(2):  # The second replaces the first's files.
        habitus.report(tmp_path, quiet=True)
    assert points(tmp_path, "aggregate", "mean over all tasks") == pytest.approx([0, 0.1, 0.25, 0.4, 0.4, 0.5, 0.5])
    assert points(tmp_path, "aggregate", "the tasks being trained") == pytest.approx([0, 0.2, 0.4, 0.5, 0.7, 0.6, 0.8])
    assert (points(tmp_path, "cycles", "a"), points(tmp_path, "cycles", "b")) == ([30, 70], [])
    (section,) = Report([tmp_path], [], 1).sections
    assert [panel.shaded for panel in section.figures["continual"]] == [[(0, 10), (20, 30)], [(10, 20)]]
    assert (tmp_path / "report" / "cycles.pdf").read_bytes().startswith(b"%PDF")
    assert r" & 50\% of a\_b \& \$c \\" in (tmp_path / "report" / "tables.tex").read_text()


def test_each_band_is_what_it_says():
    band = Band(np.array([0]), np.array([[1.0], [2.0], [6.0]]))
    error = (7 / 3) ** 0.5
    assert band.edges("range").ravel().tolist() == [1, 6]
    assert band.edges("se").ravel() == pytest.approx([3 - error, 3 + error])
    assert band.edges("ci").ravel() == pytest.approx([3 - 4.303 * error, 3 + 4.303 * error], abs=1e-3)
    with pytest.raises(habitus.InputError, match="band is sem"):
        habitus.report(".", band="sem")


def test_an_unfinished_run_is_marked_and_counts_up_to_its_checkpoint(tmp_path):
    write_run(tmp_path / "whole", "mine", 0, "aba", RETURNS)
    part = write_run(tmp_path / "part", "mine", 1, "aba", {"a": [0, 40, 60, 0, 0, 0, 0], "b": [0] * 7})
    head, *lines = (part / "evaluations.csv").read_text().splitlines()
    kept = [line for line in lines if int(line.partition(",")[0]) <= 15]
    (part / "evaluations.csv").write_text("\n".join([head, *kept, "20,a,cont"]))
    summary = {"finished": False, "steps": 17, "rows": {"evaluations": len(kept), "episodes": 2}}
    (part / "summary.json").write_text(json.dumps(summary))
    found = habitus.report(tmp_path, band="seeds", quiet=True)
    assert values(found, "unfinished_runs") == [1]
    assert values(found, "mean_return", phase=0, seeds=2) == [40]
    assert values(found, "mean_return", phase=1, seeds=1) == [60]
    assert values(found, "regret", phase=1, seeds=1) == [50]
    assert values(found, "average_performance", seeds=1) == [0.5]
    assert all(
        "mine (1 unfinished)" in (tmp_path / "report" / name).read_text() for name in ("learning.svg", "report.html")
    )
