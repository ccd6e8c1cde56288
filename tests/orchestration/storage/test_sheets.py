"""A resume keeps the rows of CSV files that other programs have saved, and refuses files that have lost some."""

import csv
import io
import shutil
from dataclasses import replace

import pytest
from cutting import contents, train_until
from runs import events, rows, small, summary, toy, train

from habitus import InputError
from habitus.orchestration.storage.checkpoints import CheckpointStore
from habitus.orchestration.storage.sheets import kept_rows

CONFIG = small((toy("Aim", 'café, "a"'), 100), (toy("Counter", "b"), 200), evaluation={"every": 50, "episodes": 2})
NAMES = ["evaluations.csv", "episodes.csv"]


def resaved(text, cell=str, **dialect):
    saved = io.StringIO()
    csv.writer(saved, **dialect).writerows([*map(cell, row)] for row in csv.reader(io.StringIO(text)))
    return saved.getvalue()


def number(form):
    def rewritten(text):
        return format(float(text), form) if text.lstrip("-").replace(".", "").isdecimal() else text

    return rewritten


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "quotes": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "short numbers": lambda text: resaved(text, number(".9g"), lineterminator="\n"),
    "long numbers": lambda text: resaved(text, number(".8E")),
    "empty rows": lambda text: text.replace("\n", "\n,,,\n\n"),
    "no last newline": str.rstrip,
    "torn by a crash": lambda text: text + '250,1,"caf',
}
LOSSES = {
    "cut at a row": lambda text: "".join(text.splitlines(keepends=True)[:9]),
    "cut in a row": lambda text: "".join(text.splitlines(keepends=True)[:9]) + "0,0",
    "a row deleted": lambda text: "".join(line for at, line in enumerate(text.splitlines(keepends=True)) if at != 3),
    "semicolons": lambda text: resaved(text, delimiter=";"),
    "another column": lambda text: text.replace("\n", ",note\n"),
    "emptied": lambda text: "",
}


@pytest.fixture(scope="module")
def cut_off(tmp_path_factory):
    return train_until(260, CONFIG, tmp_path_factory.mktemp("cut"), checkpoint_at=150)


@pytest.fixture(scope="module")
def kept(cut_off):
    checkpoint = CheckpointStore(cut_off / "checkpoints").newest()
    return {name: rows(cut_off, name)[: checkpoint.logs[name.removesuffix(".csv")]["rows"]] for name in NAMES}


@pytest.fixture(params=["rows", "bytes"])
def run(request, cut_off, kept, out):
    """With a checkpoint that counts rows, or bytes as the first release's did."""
    store = CheckpointStore(shutil.copytree(cut_off, out) / "checkpoints")
    if request.param == "bytes":
        lines = {name: (out / name).read_bytes().splitlines(keepends=True)[: len(kept[name]) + 1] for name in NAMES}
        sizes = {name.removesuffix(".csv"): sum(map(len, own)) for name, own in lines.items()}
        store.replace_all(replace(store.newest(), logs=store.newest().logs | sizes))
    return out


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes().decode()).encode())


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_that_was_saved_again_is_cut_at_the_same_row(run, kept, saving):
    for name in NAMES:
        rewrite(run / name, SAVINGS[saving])
        found = list(kept_rows(run / name, CheckpointStore(run / "checkpoints").newest()))
        assert len(found) < len(rows(run, name))
        assert [row[:3] for row in found] == [[row["step"], row["phase"], row["task"]] for row in kept[name]]
        assert [float(row[-4]) for row in found] == pytest.approx([float(row["return"]) for row in kept[name]])


def test_a_run_goes_on_from_such_files_and_counts_their_rows(run, kept):
    for name in NAMES:
        rewrite(run / name, lambda text: SAVINGS["bom"](SAVINGS["quotes"](text)))
    train(CONFIG, run)
    for name in NAMES:
        assert rows(run, name)[: len(kept[name])] == kept[name]
        assert summary(run)["rows"][name.removesuffix(".csv")] == len(rows(run, name))
    assert [int(row["step"]) for row in rows(run, "evaluations.csv")] == sorted([*range(0, 301, 50)] * 4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_has_lost_rows_is_refused_and_nothing_changes(run, name, loss):
    rewrite(run / name, LOSSES[loss])
    before = contents(run)
    with pytest.raises(InputError, match=f"{name} cannot be continued.*move it away"):
        train(CONFIG, run)
    assert contents(run) == before


def test_a_deleted_file_is_begun_again_and_that_is_recorded(run):
    (run / "episodes.csv").unlink()
    train(CONFIG, run)
    (lost,), (resumed,) = events(run, "log_lost"), events(run, "resumed")
    assert (lost["file"], summary(run)["rows_lost_until"]) == ("episodes.csv", {"episodes": resumed["step"]})
