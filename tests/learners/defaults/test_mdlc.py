from types import SimpleNamespace

import numpy as np
import pytest
import torch
from agents import agent_of, last_agent
from runs import SMALL_SAC, curves, events, rows, small, toy, train

import habitus
from habitus.learners.bases.distilled import Distilled
from habitus.learners.bases.kl_penalty import KlPenalty, KlSettings
from habitus.learners.engine.group import Group
from habitus.networks.distributions import Categorical

MDLC = {"kind": "mdlc", "final_states": 1000, "final_updates": 600, "batch_size": 64, "learning_rate": 3e-3, "beta": 1}
CONTROL, DEFAULT = Categorical(torch.tensor([[0.5, 0.5]]).log()), Categorical(torch.tensor([[0.9, 0.1]]).log())
FORWARD, REVERSE = 0.36806, 0.51083


def penalise(penalty, progress=0.0, earnings=(), reward=0.0):
    penalty.weigh(progress, torch.tensor(earnings).unbind() or None)
    return penalty(SimpleNamespace(log=lambda *_: None), CONTROL, DEFAULT, torch.tensor([reward])).item()


@pytest.mark.parametrize(
    ("settings", "progress", "expected"),
    [
        ({"rule": "fixed"}, 0.9, 2 * FORWARD),
        ({"rule": "fixed", "direction": "reverse"}, 0, 2 * REVERSE),
        ({"rule": "fading"}, 0, 2 * np.log(1 + FORWARD)),
        ({"rule": "fading"}, 0.25, np.log(1 + FORWARD)),
        ({"rule": "fading"}, 0.75, 0),
        ({"rule": "fading", "damped": False}, 0.25, FORWARD),
        ({"rule": "fixed", "damped": True}, 0.25, 2 * np.log(1 + FORWARD)),
    ],
)
def test_the_penalty_has_its_hand_worked_value(settings, progress, expected):
    penalty = KlPenalty(KlSettings(weight=2, **settings), Group(), 0.1)
    assert penalise(penalty, progress) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("target", "rises"), [(0.3, True), (0.4, False)])
def test_a_learned_weight_rises_only_while_the_kl_is_above_its_target(target, rises):
    penalty = KlPenalty(KlSettings(rule="learned", target=target), Group(), 0.1)
    assert (penalise(penalty) < penalise(penalty)) == rises


def test_a_learned_weight_whose_target_is_out_of_reach_stops_at_its_limit():
    penalty = KlPenalty(KlSettings(rule="learned", target=0.01), Group(), 1.0)
    assert [penalise(penalty) for _ in range(200)][-1] == pytest.approx(100 * FORWARD, rel=1e-3)
    assert penalty.optimiser.skipped == 0


@pytest.mark.parametrize(
    ("progress", "earnings", "reward", "weight"),
    [
        (0.25, (0.05, 1), 1, 1),
        (0.25, (0.05, 1), 0, 1 + 4),
        (0.75, (0.05, 1), 0, 4),
        (0.25, (0, 0.1), 0, (1 + 4) / 5),
        (0.25, (-3, -2), 0, 1),
        (0.25, (1, 0), 0, 0),
    ],
)
def test_a_trial_scales_the_weight_and_adds_a_lasting_one_where_nothing_is_paid(progress, earnings, reward, weight):
    penalty = KlPenalty(KlSettings(weight=2, zero_reward_weight=4, trusted_gain=0.5), Group(), 0.1)
    assert penalise(penalty, progress, earnings, reward) == pytest.approx(weight * np.log(1 + FORWARD), abs=1e-4)


@pytest.mark.parametrize(("pay", "trial", "heeded"), [(2, True, True), (0.5, True, False), (0.5, False, True)])
def test_a_default_that_earns_less_than_an_untrained_policy_is_not_heeded(out, pay, trial, heeded):
    """The second task pays 1 a step for half of the warm-up, and then `pay`, whatever is done."""
    phases = (toy("Aim"), 200), (toy("Raise", after=50, pay=pay), 400)
    default = {**MDLC, "final_states": 50, "final_updates": 5, "trial": trial}
    control = {**SMALL_SAC, "warmup_steps": 100, "updates_per_step": 0.05}
    train(small(*phases, control=control, default_policy=default, actors={"envs": 1, "unroll": 10}), out)
    assert (max(value for _, value in curves(out)["default_policy/kl_weight"]) > 0) == heeded


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    """A task, and then one that pays nothing: all that its control can learn comes from the default."""
    out = tmp_path_factory.mktemp("mdlc")
    phases = (toy("Aim"), 2000), (toy("Aim", "unpaid", pay=0), 1000)
    default = {**MDLC, "kl": {"rule": "fixed", "weight": 3}, "dropout_learning_rate": 0.03}
    train(small(*phases, control={**SMALL_SAC, "n_step": 1, "entropy_target": -1.5}, default_policy=default), out)
    return out


def test_the_default_copies_the_control_with_most_of_its_weights_pruned(sequence):
    run = habitus.load(sequence, phase=0)
    for seen in np.linspace(-0.7, 0.7, 5):
        assert run.act([seen, 0], policy="default") == pytest.approx(run.act([seen, 0]), abs=0.1)
    logged = curves(sequence)
    assert dict(logged["default_policy/sparsity"])[2000] > 0.5
    assert min(step for step, _ in logged["default_policy/distillation_loss"]) == 2000


def test_a_new_control_is_drawn_to_the_default(sequence):
    run = habitus.load(sequence, phase=1)
    assert run.act([0.6, 0])[0] > 0.4 > -0.4 > run.act([-0.6, 0])[0]
    assert min(step for step, _ in curves(sequence)["default_policy/kl"]) > 2000


def test_the_distillation_table_outlives_its_phase(sequence):
    assert events(sequence, "checkpoint")[-1]["replay"] == {
        "experience": {"unpaid": 1000},
        "distillation": {"aim": 1000, "unpaid": 1000},
    }


def test_the_default_acts_in_the_second_half_of_the_next_warm_up(out):
    phases = (toy("Aim"), 2000), (toy("Aim", "again"), 500)
    control = {**SMALL_SAC, "n_step": 1, "warmup_steps": 400, "entropy_target": -1.5}
    train(small(*phases, control=control, default_policy={**MDLC, "final_updates": 200}), out)
    returns = {
        step: [float(r["return"]) for r in rows(out, "episodes.csv") if step < int(r["step"]) <= step + 150]
        for step in (2000, 2250)
    }
    assert np.mean(returns[2250]) > np.mean(returns[2000]) + 1


def test_in_parallel_only_episodes_above_the_threshold_are_distilled(out):
    tasks = [toy("Aim", "paid"), toy("Aim", "unpaid", pay=0)]
    train(small((tasks, 1000), default_policy={**MDLC, "return_threshold": 2.5, "final_updates": 10}), out)
    passed = sum(int(row["length"]) for row in rows(out, "episodes.csv") if float(row["return"]) >= 2.5)
    assert 0 < passed < 500
    assert events(out, "checkpoint")[-1]["replay"]["distillation"] == {"paid": passed}
    assert min(step for step, _ in curves(out)["default_policy/gates/task_id"]) < 1000


def test_late_distillation_starts_at_its_share_of_the_phase_and_ramps_the_prior(out):
    default = {**MDLC, "distill_after": 0.5, "final_states": 0, "final_updates": 0}
    train(small((toy("Aim"), 2000), default_policy=default), out)
    beta = curves(out)["default_policy/beta"]
    assert 1000 < beta[0][0] < 1200
    assert {value for step, value in beta if step <= 1400} == {0}
    assert {value for step, value in beta if step >= 1750} == {1}


@pytest.mark.parametrize("n_step", [1, 3])
def test_sac_whose_entropy_is_replaced_reaches_the_soft_optimum_under_its_default(out, monkeypatch, n_step):
    """It is π ∝ π₀ exp(r / w), whose value is w log Σ π₀ exp(r / w) for each step."""
    monkeypatch.setattr(Distilled, "_advice", lambda *_: DEFAULT)
    kl = {"rule": "fixed", "weight": 0.5, "direction": "reverse", "in_return": True, "replaces_entropy": True}
    default = {"kind": "rpo", "kl": kl, "guide_after": 0, "final_updates": 0, "final_states": 0}
    control = SMALL_SAC | {"discount": 0.5, "n_step": n_step, "temperature": 10, "polyak": 0.2, "hidden": [8]}
    train(small((toy("Arms"), 1600), control=control, default_policy=default, normalise={"rewards": "none"}), out)
    sac, state, tilted = last_agent(out).control, torch.ones(1, 1), np.array([0.9, 0.1 * np.exp(2)])
    assert sac.policy.distribution(state).parameters.exp()[0] == pytest.approx(tilted / tilted.sum(), abs=0.04)
    values = sac.critics.of_each_action(state).mean(0).flatten()
    assert values == pytest.approx(np.array([0, 1]) + 0.5 * np.log(tilted.sum()), abs=0.07)


@pytest.mark.parametrize(
    ("control", "rule", "cause"), [("sac", "fading", "fades cannot"), ("ddpg", "fixed", "needs an entropy bonus")]
)
def test_an_entropy_that_cannot_be_replaced_is_refused(control, rule, cause):
    default = {"kind": "rpo", "kl": {"rule": rule, "replaces_entropy": True}}
    with pytest.raises(habitus.InputError, match=cause):
        agent_of(small((toy("Aim"), 99), control=control, default_policy=default))
