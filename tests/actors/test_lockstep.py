"""A vector environment gives the trajectories that its lanes would give one by one, however it resets them."""

import itertools

import numpy as np
import pytest
import torch
from runs import small, train
from vector_envs import MODES, Tally

from habitus.actors.actor import Actor
from habitus.actors.orders import Order
from habitus.core.errors import InputError, RunError
from habitus.core.messages import Grant
from habitus.core.spaces import VECTOR
from habitus.core.specs import EXPERIENCE, EpisodeFilter, Feed
from habitus.core.trajectories import Trajectories
from habitus.networks.policies import LSTM_STATE
from habitus.networks.snapshots import serialise
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.runtime.hosts import LocalPeer, LocalRuntime
from habitus.tasks.samplers import Sampler

IMAGE = "observation/image0"
RECURRENT = {"kind": "impala", "hidden": [4], "lstm_size": 3, "batch_size": 2, "unroll": 5}


def tallies(mode, name="lanes", weight=1, **kwargs):
    return {"id": "gym/vector_envs:Tallies-v0", "name": name, "weight": weight, "kwargs": {"mode": mode, **kwargs}}


def plan_of(tasks, **settings):
    phases = [{"tasks": tasks, "steps": 1000}]
    return make_plan(read_config({"phases": phases, "control": RECURRENT, "images": {"frames": 2}, **settings}))


class Rig:
    """An actor with 4 lanes, and in place of a shard, the pieces that it sends."""

    def __init__(self, *tasks, compiles=False):
        self.plan = plan_of([*tasks])
        self.actor, self.pieces = Actor(self.plan.tasks, 1, 4, 0, compiles), {EXPERIENCE: [], "episodes": []}

    def insert(self, receipt, payloads):
        for table, sent in ((table, Trajectories.decode(payload)) for table, payload in payloads.items()):
            edges = itertools.pairwise([0, *sent.header["length"].cumsum()])
            self.pieces[table] += [sent.rows(*edge) for edge in edges]

    def collect(self, *grants):
        run, phase, receipts = self.plan.run, self.plan.run.phases[0], []
        (feed,) = self.plan.feeds(phase)
        feeds = [feed, Feed(table=feed.table.model_copy(update={"name": "episodes"}), episodes=EpisodeFilter())]
        draws = Sampler(self.plan.config.sampler, run.tasks, phase).draws()
        for version, (start, stop) in enumerate(itertools.pairwise([0, *np.cumsum(grants).tolist()])):
            torch.manual_seed(version)
            policy = LocalRuntime().share(serialise(self.plan.config.control.policy_spec(run).build()))
            order = Order(Grant(0, 0, start, stop), phase, feeds, LocalPeer(self), policy, version, 4, draws)
            receipts.append(self.actor.collect(order).receipt)
        return receipts


def assert_true_to_the_environment(piece):
    number, time, action = np.vstack([piece.steps[VECTOR], piece.final[VECTOR]]).T.astype(int)
    assert len(set(number)) == 1
    assert (np.diff(time) == 1).all()
    assert (action[1:] == piece.steps["action"] + 5).all()
    assert (piece.steps["reward"] == action[1:] * time[1:]).all()
    assert piece.header["terminated"][0] == (time[-1] == Tally.length(number[0]) and number[0] % 2)
    assert (piece.steps[LSTM_STATE].any(axis=1) == (time[:-1] > 0)).all()
    assert piece.steps[IMAGE][:, 0, 0, 0].tolist() == np.maximum(time[:-1] - 1, 0).tolist()
    assert piece.final[IMAGE][0, :, 0, 0, 0].tolist() == [time[-1] - 1, time[-1]]
    return [(number[0], at) for at in time[:-1]]


@pytest.mark.parametrize("mode", MODES)
def test_each_step_is_stored_once_and_each_grant_gets_its_steps_exactly(mode):
    rig, grants = Rig(tallies(mode)), [1, 1, 7, 30, 2, 64, 13]
    receipts = rig.collect(*grants)
    assert [receipt.steps for receipt in receipts] == [receipt.transitions for receipt in receipts] == grants
    stored = [step for piece in rig.pieces[EXPERIENCE] for step in assert_true_to_the_environment(piece)]
    assert len(stored) == len(set(stored)) == sum(grants)
    assert all((number, time - 1) in stored for number, time in stored if time)
    earned = sum(receipt.earned[0][1] for receipt in receipts)
    assert earned == sum(piece.steps["reward"].sum() for piece in rig.pieces[EXPERIENCE])

    results = [result for receipt in receipts for result in receipt.episodes]
    assert len(results) == sum(time + 1 == Tally.length(number) for number, time in stored) > 20
    for result, whole in zip(results, rig.pieces["episodes"], strict=True):
        (number, _), *_ = assert_true_to_the_environment(whole)
        assert result.length == len(whole) == Tally.length(number)
        assert (result.total, result.success) == (whole.steps["reward"].sum(), bool(number % 2))


def test_probabilities_are_shares_of_steps_beside_other_tasks_too():
    rig = Rig(tallies("NextStep", "a", 1), tallies("SameStep", "b", 3), {"id": "gym/vector_envs:Tally-v0", "weight": 4})
    rig.collect(*[1, 2, 17] * 10)
    steps = np.zeros(3)
    for piece in rig.pieces[EXPERIENCE]:
        steps[piece.header["task"]] += len(assert_true_to_the_environment(piece))
    assert steps == pytest.approx([25, 75, 100], abs=1)


def test_a_failure_drops_the_episodes_in_progress_and_keeps_the_steps_before_it():
    rig = Rig(tallies("NextStep", breaks_at=5))
    (receipt,) = rig.collect(400)
    assert "a loose cable" in receipt.failures[0]
    assert len({step for piece in rig.pieces[EXPERIENCE] for step in assert_true_to_the_environment(piece)}) == 400


def test_a_time_limit_that_the_vector_does_not_keep_is_not_passed_over():
    receipt, *_ = Rig(tallies("SameStep") | {"time_limit": 4}).collect(100)
    assert "outlasted max_episode_steps" in receipt.failures[0]


def test_a_vector_that_always_fails_ends_the_run(monkeypatch):
    rig = Rig(tallies("Disabled"))
    monkeypatch.setattr(Tally, "_seen", lambda *_: {"state": np.full(3, np.nan), "view": np.zeros((2, 2, 3), np.uint8)})
    with pytest.raises(RunError, match=r"in a row failed.*not finite"):
        rig.collect(10)


@pytest.mark.parametrize("task", [tallies("NextStep"), "gym/vector_envs:Tally-v0"])
def test_a_compiled_policy_acts_as_the_eager_one_does_with_each_version_of_its_weights(task, monkeypatch):
    sent = {}
    for compiles in (False, True):
        rig = Rig(task, compiles=compiles)
        monkeypatch.setattr(Tally, "numbers", itertools.count())
        rig.collect(*[202] * 4)
        sent[compiles] = [piece.steps for piece in rig.pieces[EXPERIENCE]]
    torch.testing.assert_close(*([{k: v.copy() for k, v in steps.items()} for steps in its] for its in sent.values()))
    assert rig.actor._acting._compiled[4] != rig.actor._acting._eagerly


@pytest.mark.filterwarnings("ignore:.*missing AutoresetMode")
@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("gym/vector_envs:Mute-v0", {}, "autoreset_mode"),
        ("gym/Pendulum-v1", {"actors": {"backend": "vector"}}, "vector_entry_point"),
        ({"id": "gym/CartPole-v1", "levels": 3}, {"actors": {"backend": "vector"}}, "levels"),
        ("gym/CartPole-v1", {"actors": {"backend": "vector"}, "action_repeat": 2, "control": {}}, "cannot repeat"),
    ],
)
def test_what_cannot_be_stepped_in_lockstep_is_refused(task, settings, message):
    with pytest.raises(InputError, match=message):
        plan_of([task], images={}, **settings)


def test_an_id_with_nothing_but_a_vector_is_stepped_lane_by_lane_where_it_has_to_be():
    assert plan_of([tallies("NextStep")]).tasks[0].vector
    assert not plan_of([tallies("NextStep") | {"wrappers": ["gymnasium.wrappers:OrderEnforcing"]}]).tasks[0].vector
    assert not plan_of([tallies("NextStep")], action_repeat=2, control={}).tasks[0].vector


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["SameStep", "Gymnasium's own", "no vector"])
def test_ppo_learns_cartpole_with_a_vector_as_it_does_without(mode, out):
    task = {"id": "gym/vector_envs:CartPoles-v0", "kwargs": {"mode": mode}}
    task = task if mode in MODES else {"id": "gym/CartPole-v1", "time_limit": 200}
    actors = {"envs": 8, "backend": "vector" if mode == "Gymnasium's own" else "auto"}
    config = small((task, 40_000), actors=actors) | {"control": {"kind": "ppo", "hidden": [32, 32]}}
    assert min(train(config, out).summary["final_return"].values()) > 180
