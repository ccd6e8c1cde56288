import numpy as np
import pytest
from made_up import table_spec
from numpy.polynomial import legendre

from habitus.core.spaces import VECTOR, ArraySpec
from habitus.core.trajectories import HEADER, Trajectories
from habitus.replay.budget import STEPS, TERMINATED, BudgetTable, Recalled
from habitus.replay.hippo import compress, expand


def direct_projection(signal, count):
    """Integrates each orthonormal Legendre polynomial over each step of the staircase."""
    edges = np.linspace(-1, 1, len(signal) + 1)
    areas = [np.diff(legendre.Legendre.basis(n).integ()(edges)) * np.sqrt(2 * n + 1) / 2 for n in range(count)]
    return np.array(areas) @ signal


@pytest.mark.parametrize(("length", "count"), [(1, 4), (5, 8), (33, 8), (300, 64)])
def test_the_online_recurrence_gives_the_direct_legendre_projection(length, count):
    signal = np.random.default_rng(0).normal(size=(length, 3))
    np.testing.assert_allclose(compress(signal, count, "legendre"), direct_projection(signal, count), atol=1e-9)


def test_a_smooth_signal_survives_better_than_by_samples_and_a_jump_does_not():
    time = np.linspace(0, 1, 200)
    wave, jump = np.sin(9 * time), np.sign(time - 0.37)
    error = {
        (name, basis): np.abs(expand(compress(signal, 12, basis), 200, basis) - signal).max()
        for name, signal in {"wave": wave, "jump": jump}.items()
        for basis in ("legendre", "samples")
    }
    assert error["wave", "legendre"] < 0.01 < 0.05 < error["wave", "samples"]
    assert error["jump", "legendre"] > 0.5


@pytest.mark.parametrize("length", [2, 3, 8, 30])
def test_samples_are_joined_by_straight_lines(length):
    line = 3.0 * np.arange(length)
    np.testing.assert_allclose(expand(compress(line, 8, "samples"), length, "samples"), line)


def rows(task, phase=0, **columns):
    count = len(next(iter(columns.values())))
    known = {"length": 1, "task": task, "phase": phase}
    return Trajectories(columns, {}, {name: np.full(count, known.get(name, 0), t) for name, t in HEADER.items()})


def budget(size, **columns):
    spec = table_spec(size, removal="budget", columns={name: ArraySpec(**own) for name, own in columns.items()})
    return BudgetTable(spec, size, np.random.default_rng(0))


def test_tasks_share_the_bytes_equally_at_their_own_widths():
    table = budget(1200, x={"shape": (4,)})
    table.insert(rows(0, x=np.ones((500, 1), np.float16)))
    assert table.counts == {0: 500}
    table.insert(rows(1, x=np.full((500, 4), 2, np.float32)))
    assert (table.counts, table.nbytes) == ({0: 300, 1: 37}, 1192)
    batch = table.recall(Recalled(), 50, {0: 1 / 300, 1: 1 / 37})
    assert {(task, *x) for task, x in zip(batch["task"], batch["x"], strict=True)} == {(0, 1, 0, 0, 0), (1, 2, 2, 2, 2)}
    table.insert(rows(0, phase=2, x=np.zeros((7, 1), np.float16)))
    assert table.counts == {0: 7, 1: 37}


def test_a_large_share_is_saved_in_several_pages_and_restored_whole(monkeypatch):
    monkeypatch.setattr("habitus.replay.budget.LARGEST_PAGE", 400)
    table, restored = (budget(1200, x={"shape": (1,)}) for _ in range(2))
    table.insert(rows(0, x=np.arange(250, dtype=np.float32)[:, None]))
    pages = [table.page(page) for page in table.cut(set())]
    assert [len(page) for page in pages] == [100, 100, 50]
    for page in pages:
        restored.insert(page)
    assert set(restored.recall(Recalled(), 5000, None)["x"].ravel()) == set(range(250))


def test_a_decoded_transition_is_two_neighbouring_steps_and_only_the_last_terminates():
    table = budget(1000, **{VECTOR: {"shape": (4, 1)}, STEPS: {"dtype": "int32"}, TERMINATED: {"dtype": "bool"}})
    coefficients = compress(np.arange(21.0)[:, None], 4, "legendre")[None]
    table.insert(rows(0, **{VECTOR: coefficients, STEPS: np.array([20]), TERMINATED: np.array([True])}))
    batch = table.recall(Recalled("legendre", 0.9), 500, None)
    now = batch[VECTOR][:, 0].round()
    assert set(now) == set(range(20))
    np.testing.assert_allclose(batch[f"next_{VECTOR}"][:, 0], now + 1, atol=0.1)
    np.testing.assert_allclose(batch["discount"], 0.9 * (now < 19))
