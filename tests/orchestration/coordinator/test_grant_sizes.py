"""Grants that are sized by time."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import Training, notes, small, summary, toy

from habitus.orchestration.coordinator.grant_sizes import Stretch, round_shares
from habitus.orchestration.runtime.ray_runtime import RayRuntime


def test_a_thousand_actors_keep_to_the_most_deliveries_and_a_few_keep_their_unroll():
    stretch = Stretch(most=250, now=0)
    assert stretch.factor(32, [None] * 1000) == stretch.factor(32, [1e6] * 16) == 1
    factor = stretch.factor(32, [100] * 10 + [None] * 990)
    assert 100_000 / (32 * factor) <= 250 < 100_000 / (32 * (factor - 1))


def test_actors_that_wait_for_the_learners_get_no_longer_grants_than_the_steps_call_for():
    stretch = Stretch(most=250, now=0)
    for held_back, factor in (True, 1), (False, 13):
        stretch.held_back = held_back
        for delivery in range(2000):
            stretch.delivered(32, 1000, now=10 * (not held_back) + (delivery + 1) / 200)
        assert stretch.factor(32, [100] * 1000) == factor


@given(st.lists(st.floats(1, 100), min_size=2, max_size=8), st.integers(1, 4))
def test_a_round_takes_little_longer_than_all_its_actors_together_need(rates, grants_each):
    size, unit = 4000, 4
    steps = size * len(rates) * grants_each
    sizes, busy_until = round_shares(steps, rates, size, unit), [0.0] * len(rates)
    assert all(0 < its <= size and its % unit == 0 for its in sizes)
    left = steps
    while left > 0:
        at = min(range(len(rates)), key=busy_until.__getitem__)
        busy_until[at] += min(left, sizes[at]) / rates[at]
        left -= sizes[at]
    assert max(busy_until) <= 1.55 * steps / sum(rates)
    if min(rates) < 0.6 * max(rates):
        assert max(busy_until) <= 1.15 * steps / sum(rates)


def test_what_is_packed_arrives_as_itself_and_is_read_once():
    packed = RayRuntime(private=True).pack({"feeds": [1, 2]})
    first, second = (pickle.loads(pickle.dumps((number, packed)))[1] for number in range(2))
    assert first == {"feeds": [1, 2]}
    assert first is second


@pytest.mark.slow
def test_a_slow_actor_gets_a_small_share_of_each_round(out, tmp_path):
    task = toy("Spy", folder=str(tmp_path), delay=0.004) | {"time_limit": 1}
    control = {"kind": "ppo", "hidden": [8], "batch_size": 4, "unroll": 32, "epochs": 1, "minibatches": 1}
    config = small((task, 128 * 25), control=control, actors={"count": 2, "envs": 2}, evaluation={"every": None})
    with Training(config, out) as training:
        slow, fast = (actor["pid"] for actor in training.until(lambda status: len(status["actors"]) == 2)["actors"])
        (tmp_path / f"slow-{slow}").touch()
        before = {pid: len(steps) for pid, steps in notes(tmp_path, "action").items()}
        assert training.wait() == 0
    taken = {pid: len(steps) - before.get(pid, 0) for pid, steps in notes(tmp_path, "action").items()}
    assert 0 < taken[slow] < taken[fast] / 2  # With equal shares, each would take half.
    assert (summary(out)["steps"], summary(out)["updates"]) == (128 * 25, 25)
