"""A report replaces only what a report wrote, and names stay text."""

import csv
from xml.etree import ElementTree

import pytest
from written_runs import write_run

import habitus
from habitus import InputError, _printing, _report


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "runs" / "0", "x", 0, "ab", {"a": [0, 1, 2, 3, 4], "b": [4, 3, 2, 1, 0]})


@pytest.mark.parametrize("name", ["metrics.csv", "report.html", "learning.svg"])
@pytest.mark.parametrize("how", ["file", "link", "dangling link"])
def test_what_a_report_did_not_write_stays(run, tmp_path, name, how):
    (folder := run / "report").mkdir()
    mine = folder / name if how == "file" else tmp_path / "outside"
    if how != "dangling link":
        mine.write_text("mine")
    if how != "file":
        (folder / name).symlink_to(mine)
    with pytest.raises(InputError, match=f"{name} is .*, so it is not replaced"):
        habitus.report(run)
    assert [path.name for path in folder.iterdir()] == [name]
    assert not mine.exists() if how == "dangling link" else mine.read_text() == "mine"


def test_a_linked_folder_is_followed_only_if_it_is_asked_for(run, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (run / "report").symlink_to(outside)
    with pytest.raises(InputError, match="symbolic link"):
        habitus.report(run)
    assert not list(outside.iterdir())
    habitus.report(run, out=run / "report")
    assert (outside / "report.html").exists()


def test_a_later_report_takes_the_place_of_an_earlier_one_and_of_nothing_else(run):
    habitus.report(run.parent)
    folder = run.parent / "report"
    (folder / "regret-9.svg").write_text("mine")
    write_run(run.parent / "1", "x", 0, "c", {"c": [0, 1, 2]})
    habitus.report(run.parent)
    figures = ["aggregate-1", "continual-1", "learning-1", "learning-2", "regret-1", "regret-2", "regret-9"]
    assert sorted(path.stem for path in folder.glob("*.svg")) == figures


@pytest.mark.filterwarnings("error")
def test_foreign_names_are_text_in_tables_figures_and_the_terminal(tmp_path, capsys):
    for at, name in enumerate(["=1+1", " @SUM(A1)", "歩く\x1b[2J"]):
        returns = {"-a": [-3e-7, -2e-7, -1e-7]}
        write_run(tmp_path / str(at), name, 0, ["-a"], returns, best=None, kwargs={"k": ["+x", -0.5, "-1+2"][at]})
    made, folder = _report.write(tmp_path, (), None, 1, "ci")
    cells = set()
    for path in folder.glob("*.csv"):
        cells |= {cell for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines()) for cell in row}
    assert {"'=1+1", "' @SUM(A1)", "'-a", "'+x", "'-1+2", "-0.5", "-1e-07"} <= cells
    assert not {"=1+1", " @SUM(A1)", "-a", "+x", "-1+2"} & cells
    ElementTree.parse(folder / "learning.svg")
    _printing.report(made, folder)
    printed = capsys.readouterr().out
    assert "歩く\\x1b[2J" in printed
    assert "-1.5e-07" in printed
