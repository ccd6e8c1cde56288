"""A run's files are read whole, or not at all."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from written_runs import Measured, write_run

from habitus import InputError, _printing
from habitus.analysis.records import Record

STORED = Path(__file__).parents[1] / "api" / "stored" / "format-1"
SHEETS = ("evaluations", "episodes")


@pytest.fixture(params=["uncounted", "counted"])
def run(request, out):
    """Of the first release, and as if its summary had counted its rows."""
    shutil.copytree(STORED / "sac", out)
    if request.param == "counted":
        shutil.rmtree(out / "tensorboard")
        rows = {name: (out / f"{name}.csv").read_text().count("\n") - 1 for name in SHEETS}
        (out / "summary.json").write_text(json.dumps(json.loads((out / "summary.json").read_text()) | {"rows": rows}))
    return out


@pytest.mark.parametrize("name", SHEETS)
@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: lines[: len(lines) // 2],
        lambda lines: [lines[0], *lines[len(lines) * 3 // 4 :]],
        lambda lines: [*lines[:-1], lines[-1][:15]],
        lambda lines: [*lines[:-2], lines[-2][:15] + lines[-1]],
        lambda lines: lines[:1],
        lambda lines: [],
    ],
    ids=["cut", "begun again", "torn", "glued", "no rows", "empty"],
)
def test_a_file_that_is_not_whole_is_refused_by_name(run, name, damage):
    file = run / f"{name}.csv"
    file.write_text("".join(damage(file.read_text().splitlines(keepends=True))))
    with pytest.raises(InputError, match=f"{name}.csv cannot be read"):
        Measured(run)


def test_files_that_a_spreadsheet_saved_again_read_the_same(run):
    def rewritten(cell):
        return f"{float(cell):.16E}" if cell[-1:].isdigit() and not cell[0].isalpha() else cell

    before = Measured(run).rows
    for file in (run / f"{name}.csv" for name in SHEETS):
        header, *rows = csv.reader(file.read_text().splitlines())
        with file.open("w", encoding="utf-8-sig", newline="") as opened:
            csv.writer(opened, quoting=csv.QUOTE_ALL).writerows([header, *([*map(rewritten, r)] for r in rows[::-1])])
            opened.write("," * (len(header) - 1))
    assert Measured(run).rows == before


@pytest.mark.parametrize("path", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_no_stored_run_is_taken_for_a_damaged_one(path):
    if (record := Record(path)).finished:
        assert record.gaps() == []
        assert any(record.episodes.values())


@pytest.mark.parametrize("name", ["summary.json", "manifest.json"])
def test_a_run_with_a_torn_summary_or_manifest_is_left_out_by_name(tmp_path, name):
    write_run(tmp_path / "whole", "x", 0, "a", {"a": [0, 10, 20]})
    torn = write_run(tmp_path / "torn", "x", 1, "a", {"a": [0, 90, 90]})
    (torn / name).write_text('{"fin')
    found = Measured(tmp_path)
    assert found("return") == [20]
    assert f"Left out {torn}: {torn / name} is damaged" in found.notes
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Measured(torn)


def test_a_config_that_is_cut_is_refused_by_name(run):
    (run / "config.yaml").write_text((run / "config.yaml").read_text()[:200])
    with pytest.raises(InputError, match=r"config\.yaml cannot be read"):
        Measured(run)


def test_the_matrix_of_a_run_shows_small_returns_and_missing_ones(tmp_path, capsys):
    _printing.matrix(write_run(tmp_path / "0", "x", 0, "ab", {"a": [0, 0, 2.5e-6, 0, []], "b": [0, 0, [1], 0, 1e7]}))
    printed = capsys.readouterr()
    assert printed.out.split()[-6:] == ["a", "2.5e-06", "missing", "b", "missing", "10,000,000"]
    assert "the evaluation of a at step 20 is missing" in printed.err
