import itertools

import numpy as np
import pytest
import torch
from runs import curves, small, summary, toy, train

from habitus import InputError
from habitus.learners.control.impala import vtrace
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan

IMPALA = {"kind": "impala", "hidden": [16], "memory": 16, "unroll": 5, "learning_rate": 0.01}


def row(*values):
    return torch.tensor([values])


def test_on_policy_the_target_is_the_return_to_the_end_of_each_trajectory():
    # The row holds two steps that a termination ends, then two that are cut off before a state of value 8.
    value, last = row(1.0, 2, 3, 4), row(False, True, False, True)
    target, advantage = vtrace(
        value, row(2.0, 99, 4, 8), row(1.0, 2, 3, 4), row(0.5, 0, 0.5, 0.5), last, row(1.0, 1, 1, 1)
    )
    assert target.tolist() == [[2, 2, 7, 8]]
    assert advantage.tolist() == [[1, 0, 4, 4]]


def test_off_policy_the_fixed_point_is_the_value_of_the_truncated_policy():
    """Theorem 1 of the paper, in one state with two actions, over every sequence of three."""
    behaviour, policy, pay, discount = np.array([0.8, 0.2]), np.array([0.3, 0.7]), np.array([0.0, 1]), 0.9
    truncated = np.minimum(behaviour, policy)
    exact = truncated @ pay / truncated.sum() / (1 - discount)
    actions = np.array(list(itertools.product([0, 1], repeat=3)))

    def expected_target(guess):
        value, last = torch.full((8, 3), guess).double(), torch.tensor([False, False, True]).expand(8, 3)
        ratio = torch.tensor((policy / behaviour)[actions])
        target, _ = vtrace(value, value, torch.tensor(pay[actions]), torch.full((8, 3), discount).double(), last, ratio)
        return behaviour[actions].prod(1) @ target[:, 0].numpy()

    assert expected_target(exact) == pytest.approx(exact, rel=1e-5)
    assert exact < expected_target(exact + 1) < exact + 1


@pytest.mark.parametrize(("memory", "solved"), [(16, True), (0, False)])
def test_only_with_memory_does_it_recall_a_cue(out, memory, solved):
    train(small((toy("Recall"), 5000), control={**IMPALA, "memory": memory}, evaluation={"episodes": 32}), out)
    assert (summary(out)["final_return"]["recall"] == 1) == solved


@pytest.mark.parametrize("synchronous", [True, False])
def test_in_rounds_every_step_is_learned_from_with_the_weights_that_took_it(out, synchronous):
    config = small((toy("Chain"), 1210), control={**IMPALA, "synchronous": synchronous}, actors={"count": 3, "envs": 2})
    train(config, out, "replay.shards=3")
    assert (summary(out)["steps"], summary(out)["updates"]) == (1210, 1210 // 40)
    assert (max(value for _, value in curves(out)["control/off_policy"]) < 1e-5) == synchronous


def test_a_time_limit_is_no_termination(out):
    task = {**toy("Constant", length=10**6), "time_limit": 3}
    task["wrappers"] = [{"id": "gymnasium.wrappers:DiscretizeAction", "kwargs": {"bins": 2}}]
    train(small((task, 4000), control={**IMPALA, "discount": 0.8, "memory": 0}), out)
    assert curves(out)["control/value"][-1][1] == pytest.approx(1 / (1 - 0.8), abs=0.2)


@pytest.mark.parametrize(
    ("task", "override", "message"),
    [
        ("Aim", "seed=0", "needs discrete actions"),
        ("Chain", "action_repeat=2", "action_repeat must be 1"),
        ("Chain", "control.batch_size=100", "would learn nothing"),
        ("Chain", "representation={kind: lambda_features, compose: {enabled: true}}", "sac or ddpg"),
        ("Chain", "default_policy={kind: rpo, distill_after: 1}", "must be below 1"),
    ],
)
def test_what_makes_no_sense_is_refused(task, override, message):
    with pytest.raises(InputError, match=message):
        make_plan(read_config(small((toy(task), 400), control=IMPALA), [override]))
