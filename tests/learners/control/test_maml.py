"""MAML's gradients and curvature against finite differences, and a run that adapts."""

import numpy as np
import pytest
import torch
from runs import curves, rows, small, toy, train
from torch.nn.utils import parameters_to_vector

import habitus
from habitus.learners.control.adaptation import (
    MetaObjective,
    Samples,
    adapted,
    advantages,
    conjugate_gradients,
    trust_region_step,
)
from habitus.networks.by_task import ByTask
from habitus.networks.distributions import Categorical
from habitus.networks.snapshots import deserialise
from habitus.orchestration.storage.run_directory import RunDirectory

RATE = 0.5


def act(weights, inputs):
    return Categorical((inputs @ weights.view(2, 3)).tanh().log_softmax(-1))


@pytest.fixture
def problem():
    torch.manual_seed(0)
    weights = torch.randn(6, dtype=torch.float64)

    def samples(acting):
        inputs = torch.randn(30, 2, dtype=torch.float64)
        return Samples(inputs, torch.randint(3, (30,)), torch.randn(30, dtype=torch.float64), act(acting, inputs))

    befores = [samples(weights) for _ in range(3)]
    return MetaObjective(act, RATE, [(its, samples(adapted(act, weights, its, RATE))) for its in befores]), weights


def slopes(function, weights, step=1e-5):
    return torch.stack(
        [(function(weights + move) - function(weights - move)) / (2 * step) for move in step * torch.eye(6)]
    )


def test_a_step_on_a_bandit_is_the_closed_form_of_the_policy_gradient():
    logits, actions, gains = torch.tensor([0.0, 1.0, -1.0]), torch.tensor([0, 2, 2]), torch.tensor([1.0, -2.0, 0.5])
    bandit = lambda weights, inputs: Categorical(weights.log_softmax(-1).expand(3, -1))  # noqa: E731
    expected = logits + RATE * (gains[:, None] * (torch.eye(3)[actions] - logits.softmax(-1))).mean(0)
    torch.testing.assert_close(adapted(bandit, logits, Samples(torch.zeros(3), actions, gains, None), RATE), expected)


def test_the_meta_gradient_goes_through_the_adaptation(problem):
    objective, weights = problem
    torch.testing.assert_close(objective.gradient(weights), slopes(lambda at: objective.value(at)[0], weights))


def test_the_curvature_is_the_hessian_of_the_adapted_policies_kl(problem):
    objective, weights = problem
    hessian = slopes(lambda at: slopes(lambda inner: objective.value(inner)[1], at, 1e-4), weights, 1e-4)
    times = objective.curvature(weights)
    torch.testing.assert_close(torch.stack([*map(times, torch.eye(6).double())]), hessian, atol=1e-6, rtol=1e-4)


def test_conjugate_gradients_solve_a_system():
    root, target = torch.randn(2, 5, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    matrix = root @ root.T + torch.eye(5)
    torch.testing.assert_close(conjugate_gradients(matrix.mv, target[0], 8), torch.linalg.solve(matrix, target[0]))


def test_a_trust_region_step_gains_and_uses_its_region(problem):
    objective, weights = problem
    moved, kl = trust_region_step(objective, weights, 1e-4)
    assert objective.value(moved)[0] > objective.value(weights)[0]
    assert 0.4e-4 < kl == objective.value(moved)[1] <= 1e-4


def test_advantages_are_returns_less_what_the_time_and_the_observation_explain():
    ages, rewards = torch.tensor([0, 1, 0, 1]), torch.tensor([1.0, 2.0, 0.0, 6.0])
    errors = torch.tensor([2 - 2.5, 2 - 4, 3 - 2.5, 6 - 4])
    torch.testing.assert_close(
        advantages(torch.zeros(4, 1), rewards, ages, 0.5), errors / errors.std(correction=0), atol=1e-4, rtol=0
    )


def test_it_learns_a_policy_that_one_step_turns_either_way_and_adapts_to_new_tasks(tmp_path):
    """An untrained policy earns about 0.5 a step, and so does the best one for both gains at once."""

    def tasks(name, size):
        return [toy("Aim", f"{name} {gain}", gain=gain) | {"time_limit": 4} for gain in (-size, size)]

    control = {"kind": "maml", "hidden": [16], "batch_size": 64, "learning_rate": 0.2, "discount": 0.1, "max_kl": 0.05}
    config = small((tasks("known", 1), 512 * 40), control=control, actors={"envs": 16}, evaluation={"every": None})
    train(config, tmp_path)
    config["phases"].append({"tasks": tasks("new", 0.9), "steps": 512 * 2, "settings": {"control.meta_learn": False}})
    run = train(config, tmp_path)
    episodes = [(int(row["step"]), float(row["return"]) / 4) for row in rows(tmp_path, "episodes.csv")]
    means = [np.mean([mean for step, mean in episodes if (step - 1) // 512 == index]) for index in range(42)]
    assert max(means[1], means[40]) < 0.58
    assert means[41] > 0.66
    seen = np.float32([0.8, 0])
    assert run.act(seen, "new -0.9") < run.act(seen, "new 0.9")
    assert run.act(seen, "new -0.9", policy="initial") == run.act(seen, "new 0.9", policy="initial")


def test_the_second_step_is_a_share_of_a_whole_one(tmp_path):
    def weights(share):
        control = {"kind": "maml", "hidden": [4], "batch_size": 8, "meta_learn": False, "later_steps": share}
        train(small((toy("Aim") | {"time_limit": 4}, 64), control=control), out := tmp_path / str(share))
        saved = RunDirectory(out).load_policies(None).policies["control"]
        return parameters_to_vector(deserialise(saved, ByTask).parameters())

    none, half, whole = map(weights, (1e-9, 0.5, 1))
    assert (whole - none).norm() > 0.01
    torch.testing.assert_close(2 * (half - none), whole - none)


@pytest.mark.parametrize(
    "override",
    ["control.reset=true", "task_input=true", "control.optimiser.epsilon=1", "control.critic_learning_rate=1"],
)
def test_settings_that_it_cannot_honour_are_refused(tmp_path, override):
    with pytest.raises(habitus.InputError, match="maml"):
        train(small((toy("Aim") | {"time_limit": 4}, 160), control="maml"), tmp_path, override)


def test_it_goes_on_learning_in_a_phase_that_outlasts_a_detectors_plan(tmp_path):
    control = {"kind": "maml", "hidden": [4], "batch_size": 4}
    config = small((toy("Aim") | {"time_limit": 4}, 160), control=control, boundaries={"kind": "mbcd", "steps": 32})
    train(config, tmp_path, "actors.envs=1")
    assert max(step for step, _ in curves(tmp_path)["control/kl"]) > 128
