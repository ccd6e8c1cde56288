import functools

import numpy as np
import pytest
import torch
from made_up import table_spec, trajectories
from runs import EXAMPLES, SMALL_SAC, small, toy, train
from scipy import stats

from habitus import InputError, RunError
from habitus.core.spaces import ArraySpec
from habitus.core.specs import STEP
from habitus.extend import Batch, Request, Rows, Step
from habitus.learners.engine.batches import IMPORTANCE, Priorities
from habitus.learners.engine.prefetcher import Prefetcher, Shards
from habitus.orchestration.runtime.hosts import LocalPeer
from habitus.orchestration.storage.checkpoints import CheckpointStore
from habitus.replay.prioritised import HOLDER, POSITION, PRIORITY, SumTree
from habitus.replay.shard import ReplayShard

SPEC = table_spec(60, prioritised=True, columns=table_spec(60).columns | {STEP: ArraySpec(dtype="int64")})
REQUEST = Request("experience", Rows(), 4000, priorities=Priorities(exponent=0.5, correction=1))
PRIORITISED = SMALL_SAC | {"priorities": {"exponent": 0.6}}


def write(shard, name, length):
    """A row's step is its reward."""
    rows = trajectories((name, length, True, 0))
    rows.steps[STEP] = rows.steps["reward"].astype("int64")
    shard.write({"experience": rows.encode()})


def take(prefetcher, shards, updates=1):
    view = Shards([*map(LocalPeer, shards)], [shard.sizes() for shard in shards])
    return prefetcher.take(view, [REQUEST], updates, ahead=False)[0]


def errors_of(block):
    """Each row's error is 1 more than its reward."""
    return {HOLDER: block[HOLDER][0], POSITION: block[POSITION][0], PRIORITY: block["reward"][0] + 1}


@pytest.fixture
def learned():
    """Shards of 3, 20 and no rows, the second of which has dropped 7."""
    shards, prefetcher = [ReplayShard([SPEC], index, 3, 0, index) for index in range(3)], Prefetcher(1, 0)
    for shard, name, length in (0, 9, 3), (1, 0, 15), (1, 1, 12):
        write(shards[shard], name, length)
    prefetcher.reprioritise(errors_of(take(prefetcher, shards)))
    return shards, prefetcher


@pytest.mark.parametrize("size", [1, 5, 64])
def test_the_tree_finds_what_a_running_sum_does(size):
    rng, tree, plain = np.random.default_rng(0), SumTree(size), np.zeros(size)
    for _ in range(5):
        indices = rng.permutation(size)[: 1 + size // 3]
        tree[indices] = plain[indices] = rng.integers(1, 9, len(indices))
        sums = np.arange(0, plain.sum(), 0.5)
        assert tree.find(sums).tolist() == np.searchsorted(plain.cumsum(), sums, side="right").tolist()
        assert (tree.total, tree.largest, plain[tree.find(np.array([tree.total]))] > 0) == (
            plain.sum(),
            plain.max(),
            True,
        )


def test_unequal_shards_are_drawn_by_the_exact_distribution_and_weights_undo_it(learned):
    shards, prefetcher = learned
    block, held = take(prefetcher, shards, updates=25), np.array([*range(7, 15), *range(100, 112), 900, 901, 902])
    rows, counts = np.unique(block["reward"], return_counts=True)
    chances = np.sqrt(held + 1) / np.sqrt(held + 1).sum()
    assert rows.tolist() == held.tolist()
    assert stats.chisquare(counts, chances * counts.sum()).pvalue > 0.01
    assert np.average(block["reward"], weights=block[IMPORTANCE]) == pytest.approx(held.mean(), rel=0.02)
    assert block[IMPORTANCE].max(1).tolist() == [1] * 25


def test_a_late_priority_reaches_no_row_that_has_taken_its_place(learned):
    shards, prefetcher = learned
    late = errors_of(take(prefetcher, shards))
    write(shards[1], 2, 20)
    shards[0] = ReplayShard([SPEC], 0, 3, 0, 0)
    write(shards[0], 3, 3)
    prefetcher.reprioritise(late)
    take(prefetcher, shards)
    new, replaced = (set(shards[at].cut({}).priorities[PRIORITY].tolist()) for at in (1, 0))
    assert ([*new], replaced) == ([pytest.approx(112**0.5)], {1})


def test_a_control_weighs_its_errors_and_leaves_their_sizes():
    step = Step(*[None] * 7, errors=torch.zeros(2))
    batch = Batch({"task": torch.zeros(2), IMPORTANCE: torch.tensor([1, 0.5])})
    assert step.critic_loss(batch, torch.tensor([[1.0, 4], [3, -2]]), torch.tensor([2.0, 0])) == (2 + 10) / 4
    assert step.errors.tolist() == [1, 3]


@pytest.mark.parametrize(("kind", "task"), [("sac", "Aim"), ("ddpg", "Aim"), ("dqn", "Chain")])
def test_priorities_are_checkpointed_and_restored_to_another_number_of_shards(out, monkeypatch, kind, task):
    def stored():
        parts = CheckpointStore(out / "checkpoints").newest().priorities.values()
        return {step: value for part in parts for step, value in zip(part[STEP], part[PRIORITY], strict=True)}

    @functools.wraps(remember := ReplayShard.remember)
    def remembering(self, *arguments):
        sizes = remember(self, *arguments)
        restored.update(zip(*self.cut({}).priorities.values(), strict=True))
        return sizes

    config = small((toy(task), 300), control=PRIORITISED | {"kind": kind}, replay={"across_phases": True, "shards": 2})
    train(config, out)
    before, restored = stored(), {}
    monkeypatch.setattr(ReplayShard, "remember", remembering)
    config["phases"].append({"tasks": toy(task), "steps": 100})
    train(config, out, "replay.shards=3")
    assert len(before) == 300 and len(set(before.values())) > 100
    assert restored == before != {step: stored()[step] for step in before}


def test_a_control_that_gives_no_errors_is_stopped(out, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    with pytest.raises(RunError, match="priorities has no effect"):
        train(small((toy("Aim"), 300), control=PRIORITISED | {"kind": "td3:Td3"}), out)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["control.priorities.exponent=1", "control.reset=false", "retention=clear"], "old steps"),
        (["phases.1.settings={control.priorities.exponent: 1}"], "replay buffers"),
    ],
)
def test_what_cannot_be_prioritised_is_refused(out, overrides, cause):
    with pytest.raises(InputError, match=cause):
        train(small((toy("Aim"), 300), (toy("Aim"), 300)), out, *overrides)
