from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import table_spec, trajectories

from habitus.core.spaces import VECTOR
from habitus.replay import table as table_module
from habitus.replay.fifo import FifoTable
from habitus.replay.reservoir import ReservoirTable
from habitus.replay.views import Episodes, Rows, Sequences, Transitions

shapes = st.tuples(st.integers(1, 7), st.booleans(), st.integers(0, 2))
inserts = st.lists(st.lists(shapes, min_size=1, max_size=40), min_size=1, max_size=6)


def fifo(capacity, batches):
    """A filled table, and the (name, length, terminated, task) of all that it was given."""
    table, given_pieces = FifoTable(table_spec(capacity), capacity, np.random.default_rng(0)), []
    for batch in batches:
        pieces = [(len(given_pieces) + i, *shape) for i, shape in enumerate(batch)]
        table.insert(trajectories(*pieces))
        given_pieces += pieces
    return table, given_pieces


def sample(table, view, count=200, weights=None):
    return view.gather(table, *table.locate(count, weights))


def contents(table):
    pages = [table.page(page) for page in table.cut(set())]
    return [tuple(row) for page in pages for row in page.steps[VECTOR].astype(int).tolist()]


@given(st.integers(1, 300), inserts)
def test_a_fifo_table_holds_exactly_the_newest_steps(capacity, batches):
    table, pieces = fifo(capacity, batches)
    newest = [(name, t) for name, length, *_ in pieces for t in range(length)][-capacity:]
    assert contents(table) == newest
    assert table.counts == Counter(pieces[name][3] for name, _ in newest)
    for weights in (None, {0: 1, 1: 1, 2: 1}):
        assert {tuple(row) for row in sample(table, Rows(), weights=weights)[VECTOR].tolist()} <= set(newest)


@given(st.integers(1, 300), inserts, st.integers(1, 5))
def test_transitions_match_a_walk_along_the_trajectory(capacity, batches, n):
    table, pieces = fifo(capacity, batches)
    batch = sample(table, Transitions(n, 0.5), 50)
    for row, (name, start) in enumerate(batch[VECTOR].astype(int).tolist()):
        _, length, terminated, task = pieces[name]
        t, total, discount = start, 0.0, 1.0
        while t < length and t < start + n:
            total, discount, t = total + discount * (100 * name + t), discount / 2, t + 1
        assert batch["reward"][row] == pytest.approx(total)
        assert batch["discount"][row] == (0 if terminated and t == length else discount)
        assert batch["next_" + VECTOR][row].tolist() == [name, t]
        assert batch["task"][row] == task


@pytest.mark.parametrize("terminated", [False, True])
def test_a_sequence_is_masked_past_its_trajectory(terminated):
    table, _ = fifo(100, [[(2, terminated, 0), (5, False, 0)]])
    batch = Sequences(4).gather(table, np.array([0]), np.array([0]))
    assert batch["mask"].tolist() == [[True, True, False, False]]
    assert batch["terminated"].tolist() == [[False, terminated, False, False]]
    assert batch["reward"].tolist() == [[0, 1, 0, 0]]
    assert batch[VECTOR].tolist() == [[[0, 0], [0, 1], [0, 2], [0, 2], [0, 2]]]


def test_rows_are_equally_likely_unless_tasks_are_weighted():
    table, _ = fifo(100, [[(1, True, 0), (7, True, 1), (2, True, 1)]])
    assert np.mean(sample(table, Rows(), 20_000)["task"] == 0) == pytest.approx(0.1, abs=0.01)
    balanced = sample(table, Rows(), 20_000, {0: 1, 1: 1 / 9})
    assert np.bincount(balanced[VECTOR][:, 0].astype(int)) / 20_000 == pytest.approx([0.5, 7 / 18, 2 / 18], abs=0.015)


def test_a_cut_is_unchanged_by_later_inserts_and_names_old_pages_alike(monkeypatch):
    monkeypatch.setattr(table_module, "PAGE_BYTES", 4 * 16)
    table, _ = fifo(12, [[(6, True, 0), (6, False, 0)]])
    pages = table.cut(set())
    table.insert(trajectories((9, 5, True, 0)))
    read = [table.page(page) for page in pages]
    assert [row for page in read for row in page.steps[VECTOR].tolist()] == [[n, t] for n in (0, 1) for t in range(6)]
    assert read[1].final[VECTOR].tolist() == [[0, 6], [1, 2]]
    assert read[1].header["terminated"].tolist() == [True, False]
    assert set(table.cut(set(pages))) & set(pages) == {(8, 12)}


def test_a_reservoir_keeps_early_and_late_rows_alike():
    kept = Counter()
    for seed in range(600):
        table = ReservoirTable(table_spec(10, removal="reservoir"), 10, np.random.default_rng(seed))
        for name in range(4):
            table.insert(trajectories((name, 10, False, name)))
        held = contents(table)
        assert len(set(held)) == 10
        assert table.counts == Counter(name for name, _ in held)
        kept.update(held)
    chances = np.array([[kept[name, t] for t in range(10)] for name in range(4)]) / 600
    assert chances.mean(axis=1) == pytest.approx([0.25] * 4, abs=0.02)
    assert chances.mean(axis=0) == pytest.approx([0.25] * 10, abs=0.03)


def test_a_reservoir_serves_whole_pieces_with_their_last_observation():
    table = ReservoirTable(table_spec(30, removal="reservoir", piece=3), 30, np.random.default_rng(0))
    table.insert(trajectories((0, 5, True, 0)))
    batch = sample(table, Sequences(3))
    served = {
        (tuple(o), tuple(t)) for o, t in zip(batch[VECTOR][..., 1].tolist(), batch["terminated"].tolist(), strict=True)
    }
    assert served == {((0, 1, 2, 3), (False, False, False)), ((3, 4, 5, 5), (False, True, False))}


def test_episodes_come_whole_and_in_order_from_any_shards_and_one_that_lacks_its_start_is_left_out():
    steps = np.array([7, 9, 2, 4, 3, 5, 8, 1])
    rows = {"step": steps, "episode": np.array([3, 8, 0, 4, 3, 4, 8, 0]), "reward": 10 * steps}
    whole = Episodes().assemble(rows, most=8)
    assert whole["reward"].tolist() == [30, 70, 40, 50, 80, 90]
    assert whole["age"].tolist() == [0, 1] * 3
    assert Episodes().assemble(rows, most=5)["step"].tolist() == [4, 5, 8, 9]
