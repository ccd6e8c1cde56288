from collections import Counter

import numpy as np
import pytest
from own_kinds import FixedPolicy, FixedSpec
from runs import small, toy
from toys import Faulty

from habitus import RunError
from habitus.actors.actor import Actor
from habitus.actors.orders import Order
from habitus.core.messages import Grant
from habitus.core.spaces import VECTOR
from habitus.core.trajectories import Trajectories
from habitus.networks.snapshots import serialise
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.runtime.hosts import LocalPeer, LocalRuntime
from habitus.tasks.samplers import Sampler


class Rig:
    """An actor, and in place of a shard a list of what it sends."""

    def __init__(self, *phases, envs=2, repeat=1):
        self.plan, self.envs = make_plan(read_config(small(*phases))), envs
        self.actor = Actor(self.plan.tasks, repeat, envs, seed=0)
        self.sent, self.behaviour = [], {}

    def insert(self, receipt, payloads):
        self.sent += map(Trajectories.decode, payloads.values())
        return {}

    def collect(self, steps, phase=0, version=1, action=0.0, seconds=np.inf):
        policy, spec = FixedPolicy(FixedSpec()), self.plan.run.phases[phase]
        policy.action.fill_(action)
        snapshot = LocalRuntime().share(serialise(policy))
        draws = Sampler(self.plan.config.sampler, self.plan.run.tasks, spec).draws()
        order = Order(
            Grant(0, 0, 0, steps),
            spec,
            self.plan.feeds(spec),
            LocalPeer(self),
            snapshot,
            version,
            self.envs,
            draws,
            self.behaviour,
            seconds,
        )
        return self.actor.collect(order).receipt

    def pieces(self):
        """Each trajectory's observations, the last included, with its header."""
        for sent in self.sent:
            seen = np.split(sent.steps[VECTOR], np.cumsum(sent.header["length"])[:-1])
            for index, rows in enumerate(seen):
                yield np.vstack([rows, sent.final[VECTOR][index]]), {k: v[index] for k, v in sent.header.items()}


def test_no_stored_step_spans_two_episodes_of_unequal_length():
    rig = Rig(([toy("Counter", "three"), toy("Counter", "five", length=5)], 1000))
    receipts = [rig.collect(steps) for steps in (7, 1, 30, 13, 49)]
    assert [receipt.steps for receipt in receipts] == [len(sent) for sent in rig.sent] == [7, 1, 30, 13, 49]
    for seen, header in rig.pieces():
        assert len(set(seen[:, 0])) == 1
        assert (np.diff(seen[:, 1]) == 1).all()
        assert header["terminated"] == (seen[-1, 1] == (3, 5)[header["task"]])
    assert {(e.task, e.total, e.length) for r in receipts for e in r.episodes} == {(0, 3, 3), (1, 5, 5)}


def test_a_time_limit_keeps_the_true_last_observation_and_is_no_termination():
    rig = Rig(({**toy("Counter", length=99), "time_limit": 3}, 1000), envs=1)
    rig.collect(6)
    assert [(seen[-1].tolist(), header["terminated"]) for seen, header in rig.pieces()] == [
        ([0, 3], False),
        ([1, 3], False),
    ]


def test_a_repeated_action_counts_each_step_and_is_not_cut_short_by_the_end_of_a_grant():
    rig = Rig((toy("Counter", length=5), 1000), envs=1, repeat=2)
    receipts = [rig.collect(8, version=1, action=0.25), rig.collect(2, version=2, action=0.5)]
    assert [(receipt.steps, receipt.transitions) for receipt in receipts] == [(8, 4), (2, 2)]
    assert [sent.steps["reward"].tolist() for sent in rig.sent] == [[2, 2, 1, 2], [2, 1]]
    assert [seen[:, 1].tolist() for seen, _ in rig.pieces()] == [[0, 2, 4, 5], [0, 2], [2, 4, 5]]
    assert rig.sent[1].steps["action"].ravel().tolist() == [0.25, 0.5]


def test_a_task_is_drawn_for_each_episode_by_its_weight():
    rig = Rig(([toy("Counter", "rare", length=1), {**toy("Counter", "common", length=1), "weight": 3}], 1000), envs=8)
    assert Counter(episode.task for episode in rig.collect(4000).episodes)[1] == pytest.approx(3000, abs=90)


def test_new_weights_act_at_once_and_a_new_phase_drops_the_episodes_in_progress():
    rig = Rig((toy("Counter", "first", length=99), 1000), (toy("Counter", "second", length=99), 1000))
    rig.collect(4, version=1, action=0.25), rig.collect(4, version=2, action=0.5), rig.collect(4, phase=1, version=2)
    assert [set(sent.steps["action"].ravel()) for sent in rig.sent] == [{0.25}, {0.5}, {0.5}]
    stamps = {(seen[0, 1], header["task"], header["phase"], header["version"]) for seen, header in rig.pieces()}
    assert stamps == {(0, 0, 0, 1), (2, 0, 0, 2), (0, 1, 1, 2)}


def test_a_slow_actor_delivers_part_of_its_grant():
    assert Rig((toy("Counter"), 1000)).collect(1000, seconds=0).steps == 2


@pytest.mark.parametrize("fault", ["raise", "reward", "observation"])
def test_a_fault_drops_its_episode_and_nothing_else(fault):
    rig = Rig((toy("Faulty", fault=fault, period=3), 1000), envs=1)
    Faulty.episodes = 0
    receipt = rig.collect(10 * (5 + 5 + 2))
    assert (len(receipt.episodes), len(receipt.failures), len(rig.sent[0])) == (20, 10, 100)
    assert all(np.isfinite(column).all() for column in rig.sent[0].steps.values())


def test_an_environment_that_always_fails_ends_the_run_with_its_own_message():
    with pytest.raises(RunError, match="faulty: RuntimeError: the gearbox fell out"):
        Rig((toy("Faulty", fault="raise"), 1000)).collect(1000)
