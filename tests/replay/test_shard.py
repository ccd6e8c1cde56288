import pytest
from made_up import table_spec, trajectories

from habitus.core.messages import Grant, Receipt
from habitus.replay.shard import ReplayShard

ONCE = {"experience": {0: 4}, "lasting": {}}


@pytest.fixture
def shard():
    return ReplayShard([table_spec(100), table_spec(100, name="lasting", persistent=True)], 0, 1, epoch=2, seed=0)


def insert(shard, grant):
    return shard.insert(Receipt(grant, 4), {"experience": trajectories((0, 4, True, 0)).encode()})


def test_a_retry_counts_nothing_twice(shard):
    assert insert(shard, Grant(2, 1, 0, 4)) == insert(shard, Grant(2, 1, 0, 4)) == ONCE
    assert insert(shard, Grant(2, 9, 0, 4)) is None
    assert shard.sizes() == ONCE


def test_a_retry_is_refused_even_after_its_receipt_is_forgotten(shard):
    insert(shard, Grant(2, 1, 0, 4))
    insert(shard, Grant(2, 2, 4, 8, floor=4))
    assert [receipt.grant.start for receipt in shard.cut({}).receipts] == [4]
    assert insert(shard, Grant(2, 1, 0, 4)) is None


def test_an_old_epoch_is_refused(shard):
    assert insert(shard, Grant(1, 1, 0, 4)) is None
    assert shard.sizes()["experience"] == {}


def test_a_zombie_cannot_deliver_after_its_grant_is_settled(shard):
    assert shard.settle(Grant(2, 1, 0, 4)) is None
    assert insert(shard, Grant(2, 1, 0, 4)) is None
    assert insert(shard, Grant(2, 2, 0, 4)) == ONCE
    assert shard.settle(Grant(2, 2, 0, 4)).steps == 4


def test_only_persistent_tables_outlive_a_phase(shard):
    rows = trajectories((0, 4, True, 0)).encode()
    shard.write({"experience": rows, "lasting": rows})
    assert shard.start_phase() == {"experience": {}, "lasting": {0: 4}}
