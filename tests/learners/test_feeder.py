import numpy as np
import pytest
from made_up import table_spec, trajectories

from habitus.learners.batches import Request
from habitus.learners.feeder import Feeder, Shards
from habitus.orchestration.runtime import LocalPeer
from habitus.replay.shard import ReplayShard
from habitus.replay.views import Rows


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0.1, 0.3, 0.6]), ({"balanced": True}, [1 / 3] * 3), ({"tasks": (0, 2)}, [1 / 7, 0, 6 / 7])],
)
def test_shards_of_unequal_size_are_sampled_as_one_table(options, expected):
    held = [[(0, 10, True, 0), (1, 10, True, 1)], [(2, 20, True, 1), (3, 60, True, 2)], []]
    shards = [ReplayShard([table_spec(300)], index, 3, 0, index) for index in range(3)]
    sizes = [s.write({"experience": trajectories(*p).encode()} if p else {}) for s, p in zip(shards, held, strict=True)]
    request = Request("experience", Rows(), 4000, **options)
    (block,) = Feeder(1, 0).take(Shards([*map(LocalPeer, shards)], sizes), [request], 3, ahead=True)
    for tasks in block["task"]:
        assert np.bincount(tasks) / 4000 == pytest.approx(expected, abs=0.025)
