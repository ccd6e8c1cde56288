import numpy as np
import pytest
from made_up import table_spec, trajectories

from habitus.learners.engine.batches import Request
from habitus.learners.engine.prefetcher import Prefetcher, Shards
from habitus.orchestration.runtime.hosts import LocalPeer
from habitus.replay.shard import ReplayShard
from habitus.replay.views import Rows, Stream


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0.1, 0.3, 0.6]), ({"balanced": True}, [1 / 3] * 3), ({"tasks": (0, 2)}, [1 / 7, 0, 6 / 7])],
)
def test_shards_of_unequal_size_are_sampled_as_one_table(options, expected):
    held = [[(0, 10, True, 0), (1, 10, True, 1)], [(2, 20, True, 1), (3, 60, True, 2)], []]
    shards = [ReplayShard([table_spec(300)], index, 3, 0, index) for index in range(3)]
    sizes = [s.write({"experience": trajectories(*p).encode()} if p else {}) for s, p in zip(shards, held, strict=True)]
    request = Request("experience", Rows(), 4000, **options)
    (block,) = Prefetcher(1, 0).take(Shards([*map(LocalPeer, shards)], sizes), [request], 3, ahead=True)
    for tasks in block["task"]:
        assert np.bincount(tasks) / 4000 == pytest.approx(expected, abs=0.025)


def test_a_stream_serves_each_row_once_in_order_and_the_newest_again_when_it_runs_dry():
    shards = [ReplayShard([table_spec(40)], index, 2, 0, index) for index in range(2)]
    shards[0].write({"experience": trajectories((9, 18, False, 0)).encode()})
    shards[0].remember({})  # As after a restore, which leaves nothing unread.
    held = [[(0, 3, True, 0), (1, 4, False, 0)], [(2, 5, False, 0)]]
    sizes = [shard.write({"experience": trajectories(*own).encode()}) for shard, own in zip(shards, held, strict=True)]
    prefetcher, view, request = (
        Prefetcher(1, 0),
        Shards([*map(LocalPeer, shards)], sizes),
        Request("experience", Stream(1), 4),
    )

    def take(updates):
        (block,) = prefetcher.take(view, [request], updates, ahead=True)
        return block["reward"].ravel().tolist(), block["reward"][block["last"]].tolist()

    assert take(2) == ([0, 1, 2, 100, 101, 200, 201, 202], [2, 101, 202])
    assert take(1) == ([102, 103, 203, 204], [103, 204])
    assert take(1) == ([101, 102, 103, 204], [103, 204])
