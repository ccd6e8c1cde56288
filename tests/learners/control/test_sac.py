import numpy as np
import pytest
from runs import SMALL_SAC, curves, small, toy, train


@pytest.mark.parametrize(
    ("task", "value"), [({"kwargs": {"length": 99}, "time_limit": 3}, 10), ({"kwargs": {"length": 1}}, 1)]
)
def test_a_time_limit_is_bootstrapped_and_a_termination_is_not(out, task, value):
    control = {**SMALL_SAC, "discount": 0.9, "polyak": 0.2, "temperature": 1e-6, "updates_per_step": 1}
    train(small(({**toy("Constant"), **task}, 600), control=control), out)
    assert curves(out)["control/value"][-1][1] == pytest.approx(value, rel=0.03)


def test_opposite_tasks_are_learned_at_once_each_with_its_own_temperature(out):
    tasks = [toy("Aim", "with", bound=2), toy("Aim", "against", gain=-1, bound=2, pay=10)]
    run = train(small((tasks, 4000), control={**SMALL_SAC, "n_step": 1, "entropy_target": -2}), out)
    for seen in (-0.5, 0.5):
        assert run.act([seen, 0], task="with") == pytest.approx([seen], abs=0.2)
        assert run.act([seen, 0], task="against") == pytest.approx([-seen], abs=0.2)
    logged = curves(out)
    assert logged["control/temperature/against"][-1][1] > 2 * logged["control/temperature/with"][-1][1]


def test_discrete_actions_are_learned_from_nested_observations(out):
    run = train(small((toy("Nested"), 1500), control={**SMALL_SAC, "n_step": 1}), out)
    rest = {"noise": np.zeros((2, 2)), "inner": {"pair": ([0, 1], [1, 2])}}
    assert [run.act({**rest, "inner": {**rest["inner"], "cue": cue}}) for cue in (5, 6, 7)] == [-1, 0, 1]
    assert run.summary["final_return"] == {"nested": 5}


@pytest.mark.parametrize(
    ("settings", "target"), [({}, -1), ({"continuous_entropy": -0.5}, -0.5), ({"entropy_target": -2}, -2)]
)
def test_the_entropy_of_a_continuous_action_settles_at_its_target(out, settings, target):
    control = {**SMALL_SAC, "n_step": 1, "temperature_learning_rate": 0.02, "updates_per_step": 0.5, **settings}
    train(small((toy("Aim"), 2000), control=control), out)
    assert curves(out)["control/entropy"][-1][1] == pytest.approx(target, abs=0.2)
