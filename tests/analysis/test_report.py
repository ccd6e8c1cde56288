"""Reports on run directories that are written by hand."""

import base64
import csv
import os
import re
from xml.etree import ElementTree

import pytest
from runs import command
from written_runs import values, write_run

import habitus
from habitus import InputError

NASTY = '<script>alert("$x$")</script>'


@pytest.fixture
def runs(tmp_path):
    for seed in (0, 1):
        returns = {"a": [0, 40, 80, 60, 20 + 20 * seed], "b": [0, 0, 10, 70, 90]}
        write_run(tmp_path / "runs" / str(seed), NASTY, seed, "ab", returns)
    return tmp_path / "runs"


def test_the_measures_of_two_seeds(runs, tmp_path):
    write_run(tmp_path / "scratch" / "a", None, 0, "a", {"a": [0, 10, 30]})
    write_run(tmp_path / "scratch" / "b", None, 0, "b", {"b": [0, 50, 70]})
    rows = habitus.report(runs, reference=tmp_path / "scratch")
    expected = {
        "mean_return": [60, 80],
        "regret": [60, 30],
        "average_performance": [0.6],
        "forgetting": [0.25],
        "forward_transfer": [0.5],
        "later_learning_score": [0.8],
        "isolated_forgetting": [6.25],
        "zero_shot_transfer": [10 / 9],
        "retention": [0.375],
        "iqm_learning_score": [0.7],
        "iqm_final_score": [0.65],
        "return": [80, 30, 10, 90],
    }
    assert {row["metric"] for row in rows} == set(expected)
    for metric, own in expected.items():
        assert values(rows, metric) == pytest.approx(own), metric
    with (runs / "report" / "metrics.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.DictReader(file)) == [{k: "" if v is None else str(v) for k, v in row.items()} for row in rows]
    assert values(habitus.report(runs, window=2), "return", task="a") == [60, 45]


def test_orders_are_averaged_by_place_and_count_as_one_seed(tmp_path):
    write_run(tmp_path / "abc", "x", 0, "abc", {"a": [0] * 7, "b": [0] * 7, "c": [0, 0, 0, 0, 0, 20, 20]})
    write_run(tmp_path / "bac", "x", 0, "bac", {"a": [0] * 7, "b": [0] * 7, "c": [0, 0, 0, 0, 0, 40, 40]})
    write_run(tmp_path / "cab", "x", 0, "cab", {"a": [0] * 7, "b": [0] * 7, "c": [0, 5, 5, 0, 0, 0, 0]})
    rows = [row for row in habitus.report(tmp_path) if (row["metric"], row["task"]) == ("mean_return", "c")]
    assert [(row["phase"], row["value"], row["seeds"]) for row in rows] == [(0, 5, 1), (2, 30, 1)]


def test_runs_are_told_apart_by_their_tasks_and_settings(tmp_path):
    for name, order, kind in [("1", "a", "none"), ("2", "a", "mdlc"), ("3", "b", "mdlc")]:
        write_run(tmp_path / name, None, 0, order, {order: [-9, -5, -1]}, best=None, default_policy={"kind": kind})
    rows = [row for row in habitus.report(tmp_path) if row["metric"] == "iqm_learning_score"]
    assert [(row["experiment"], row["variant"], row["value"]) for row in rows] == [
        ("a", "default_policy.kind=none", 0.75),
        ("a", "default_policy.kind=mdlc", 0.75),
        ("b", "sac, mdlc", 0.75),
    ]


def test_a_setting_that_only_one_run_has_tells_it_apart(tmp_path):
    write_run(tmp_path / "1", "x", 0, "a", {"a": [0, 10, 10]}, control={"kind": "sac"})
    write_run(tmp_path / "2", "x", 0, "a", {"a": [0, 30, 30]}, control={"kind": "sac", "critics": 2})
    rows = [row for row in habitus.report(tmp_path) if row["metric"] == "mean_return"]
    assert [(row["variant"], row["value"]) for row in rows] == [("x", 10), ("x, control.critics=2", 30)]


def test_the_page_stands_alone_and_names_stay_text(runs, tmp_path):
    write_run(runs / "late", "late", 0, "ab", {"a": [0] * 5, "b": [0] * 5}, finished=False)
    (tmp_path / "torch.py").write_text("raise ImportError('there is no torch here')")
    result = command("report", runs, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert NASTY in result.stdout
    assert "late, which is not finished" in result.stdout
    page = (runs / "report" / "report.html").read_text()
    assert "<script" not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    figure = ElementTree.fromstring(base64.b64decode(re.search(r"base64,([^\"]*)", page)[1]))
    assert NASTY in figure.itertext()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace(",", ";"), "no column .* comma-separated"),
        (lambda text: text.replace("40", "4x"), "evaluations.csv cannot be read"),
    ],
)
def test_a_damaged_file_is_named(runs, damage, message):
    file = runs / "0" / "evaluations.csv"
    file.write_text(damage(file.read_text()))
    with pytest.raises(InputError, match=message):
        habitus.report(runs)


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no run"):
        habitus.report(tmp_path)
