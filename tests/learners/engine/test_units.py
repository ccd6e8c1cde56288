"""What is learned does not depend on the units of rewards and observations."""

import warnings

import numpy as np
import pytest
import torch
from agents import KINDS, last_agent, learn, new_agent, tensors
from gauges import side
from runs import curves, events, rows, small, summary, toy, train

import habitus
from habitus.core.spaces import VECTOR
from habitus.learners.engine.group import Group
from habitus.learners.engine.observation_statistics import fitted
from habitus.networks.normaliser import Normaliser

OFF = {"hidden": [16], "batch_size": 32, "learning_rate": 0.01, "discount": 0.5, "n_step": 1}
ON = {"hidden": [16], "lstm_size": 0, "batch_size": 4, "unroll": 4, "learning_rate": 0.01, "discount": 0.5}
CONTROLS = {"sac": OFF, "ddpg": OFF, "dqn": OFF, "ppo": {**ON, "epochs": 2, "minibatches": 1}, "impala": ON}
MDLC = {"kind": "mdlc", "final_states": 100, "final_updates": 40, "batch_size": 16, "learning_rate": 0.01}
FEATURES = {"kind": "lambda_features", "hidden": [8], "batch_size": 8}
SCORED = {"every": None, "episodes": 8}


def config(*phases, kind="sac", **sections):
    control = {"kind": kind, **CONTROLS[kind], **sections.pop("control", {})}
    return small(*phases, control=control, evaluation=SCORED, **sections)


@pytest.mark.parametrize("pay", [1e-3, 1e6])
@pytest.mark.parametrize("kind", CONTROLS)
def test_a_control_learns_at_any_scale_of_reward(out, kind, pay):
    train(config((side(continuous=kind in ("sac", "ddpg"), pay=pay), 640), kind=kind), out)
    assert summary(out)["final_return"]["side"] > 9 * pay
    assert curves(out)["units/reward/side"][-1][1] == pytest.approx(pay, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sac", "ppo"])
def test_two_tasks_of_one_phase_are_both_learned_although_one_pays_a_million_times_more(out, kind):
    train(config(([side("rich", pay=1e3), side("poor", pay=-1e-3)], 1600), kind=kind), out)
    assert summary(out)["final_return"]["rich"] > 9e3
    assert summary(out)["final_return"]["poor"] > -1e-3


@pytest.mark.parametrize(
    ("kind", "sections"),
    [
        ("sac", {"default_policy": MDLC, "representation": {**FEATURES, "bonus": 0.5}, "control": {"n_step": 3}}),
        ("sac", {"representation": {**FEATURES, "decay": "bandit", "corrects": True, "features": {"kind": "learned"}}}),
        ("impala", {"default_policy": {**MDLC, "kind": "distral", "kl": {"in_return": True}}}),
        ("ppo", {"retention": {"kind": "ewc", "fisher_batches": 2}}),
        ("dqn", {"retention": "rehearsal", "control": {"reset": False}}),
        ("sac", {"default_policy": "vdo", "retention": "clear", "control": {"reset": False}}),
    ],
)
@pytest.mark.slow
def test_no_weight_of_any_kind_depends_on_the_scale_of_each_tasks_rewards(tmp_path, kind, sections):
    def learned(first, second):
        phases = (side("a", pay=first, cost=first / 4), 240), (side("b", pay=second), 160)
        run = train(config(*phases, kind=kind, **sections), tmp_path / str(first))
        return tensors(last_agent(run.path).control.policy)

    torch.testing.assert_close(learned(1, 1), learned(2.0**20, 2.0**-12), atol=1e-3, rtol=1e-3)


def test_a_critic_keeps_its_values_when_a_larger_reward_changes_the_unit():
    agent = new_agent(Group(), kinds={"control": KINDS["control"].model_copy(update={"learning_rate": 1e-9})}, tasks=1)
    values = []
    for reward in (1, 100):
        learn(agent, seed=0, reward=reward)
        values.append(agent.control.critics(torch.ones(1, 3), torch.ones(1, 1)).detach() * agent.reward_units.units)
    assert agent.reward_units.units > 1000
    torch.testing.assert_close(*values, rtol=1e-3, atol=0)


CHANGES = [
    {"shift": 1000},
    {"scale": 1000},
    {"scale": 1e-3},
    {"scale": 1e3, "shift": 2e3},
    {"scale": 0.2, "shift": 1.7},
]


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES, ids=str)
@pytest.mark.parametrize(("reset", "pay"), [(True, -1), (False, 1)])
def test_a_later_task_is_learned_in_any_units(out, change, reset, pay):
    train(config((side("a"), 300), (side("b", pay=pay, **change), 480), control={"reset": reset}), out)
    assert summary(out)["final_return"]["b"] > 10 * max(pay, 0) - 0.7
    assert max(value for _, value in curves(out)["units/clipped"]) == 0


@pytest.mark.slow
def test_tasks_of_one_phase_are_each_well_scaled(out):
    train(config(([side("wide", scale=1e3), side("narrow", scale=1e-3, pay=-1)], 1600)), out)
    assert summary(out)["final_return"]["wide"] > 9
    assert summary(out)["final_return"]["narrow"] > -1


@pytest.mark.slow
def test_a_task_that_has_drifted_to_other_units_is_learned_in_them(out):
    drift = [{"of": "observation_shift", "at": {0: 0, 400: 1000}}, {"of": "reward_scale", "at": {0: 1e3, 400: 1e-3}}]
    task = side(continuous=True) | {"drift": drift}
    train(config((task, 400), (task, 640)), out)
    assert summary(out)["final_return"]["side"] > 9e-3


def test_stored_networks_act_on_an_earlier_task_as_they_did(out):
    default = {**MDLC, "final_updates": 0, "distill_after": 1, "start_from": str(out.with_name("first"))}
    train(config((side("a", continuous=True), 400), default_policy=MDLC), out.with_name("first"))
    phases = (side("a", continuous=True), 400), (side("b", continuous=True, scale=1e3, shift=-1e5), 200)
    train(config(*phases, default_policy=default, retention="progressive"), out)
    then, now = habitus.load(out, phase=0), habitus.load(out, phase=1)
    for policy in ("control", "default"):
        actions = [[run.act([x, 0.3], "a", policy=policy) for x in (-0.5, 0.5)] for run in (then, now)]
        assert actions[0][0] < actions[0][1]
        np.testing.assert_array_equal(*actions)


@pytest.mark.parametrize(("id", "change"), [("Side", {"shift": 1000}), ("Codes", {"scale": 50})])
def test_frozen_statistics_that_do_not_fit_a_task_are_logged_and_warned_of(out, id, change):
    phases = (side("a", id), 100), (side("b", id, **change), 100)
    train(config(*phases, normalise={"observations": "per_space"}), out)
    assert {(step > 100, share) for step, share in curves(out)["units/clipped"]} == {(False, 0), (True, 1)}
    (warning,) = events(out, "warning")
    assert "often clipped" in warning["message"]


def test_without_normalisation_networks_read_numbers_as_they_are(out):
    train(config((side(shift=50), 100), normalise={"observations": "none"}), out)
    assert last_agent(out).preprocessor(
        {"observation/vector": torch.tensor([[49.0, 51]])}, torch.zeros(1)
    ).tolist() == [[49, 51]]


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ((11, 3), (10, 1 / 2)),  # It fits.
        ((10 + 2 * 12**0.5, 2), (10, 1 / 2)),  # It is the other half of a uniform range.
        ((14, 0.5), (14, 1 / 2)),
        ((1e4, 2), (1e4, 1 / 2)),
        ((10, 2e3), (10, 1 / 2e3)),
        ((10.1, 1e-3), (10.1, 1e3)),
        ((10 + 4 * np.e**2, 0), (4 + 4 * np.e**2, 1 / 2)),  # A constant at 2e² is drawn in to 3.
    ],
)
def test_a_task_keeps_the_shared_statistics_only_as_far_as_they_fit(own, expected):
    moments = Normaliser.measure(torch.tensor([[own[0] - own[1]], [own[0] + own[1]]], dtype=torch.float64))
    assert fitted(moments, torch.tensor([10.0]), torch.tensor([0.5])).flatten().tolist() == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("convolutions", [[], [[8, 2, 1]]])
def test_small_codes_in_bytes_are_learned(tmp_path, convolutions):
    def earned(scale):
        images = {"convolutions": convolutions, "scale": scale}
        control = {"learning_rate": 3e-3}
        run = train(config((side(id="Codes"), 800), images=images, control=control), tmp_path / str(scale))
        return run.summary["final_return"]["side"]

    assert earned("auto") > 9.5 > 8 > earned(255)


def test_a_picture_that_goes_through_convolutions_is_divided_by_255(out):
    picture = {"id": "gym/toys:Moving-v0", "name": "moving"}
    train(config((picture, 100), images={"convolutions": [[2, 3, 2]]}), out)
    inputs = last_agent(out).preprocessor(
        {"observation/image0": torch.full((1, 8, 8, 1), 51, dtype=torch.uint8)}, torch.zeros(1)
    )
    assert inputs.unique().tolist() == pytest.approx([0.2])


def test_a_negative_best_return_does_not_stop_distillation(out):
    tasks = [side(name, cost=2, best=-10) for name in "ab"]
    run = train(config((tasks, 800), default_policy={**MDLC, "final_updates": 100}), out)
    assert min(run.evaluate(policy="default").values()) > -11


def test_a_task_of_which_nothing_is_distilled_is_named(out):
    train(config(([side("paid"), side("unpaid", pay=0)], 400), default_policy={**MDLC, "return_threshold": 5}), out)
    assert any(float(row["return"]) >= 5 for row in rows(out, "episodes.csv"))
    (warning,) = events(out, "warning")
    assert "learns nothing of unpaid," in warning["message"]


@pytest.mark.slow
def test_a_default_advises_on_a_new_task_in_the_units_that_it_has_learned(out):
    """The second task is a tenth as wide, so the control has its own statistics for it. The default has not."""
    default = {**MDLC, "kl": {"rule": "fixed", "weight": 10}, "trial": False, "final_updates": 200}
    phases = (toy("Aim"), 1000), (side("narrow", continuous=True, pay=0, scale=0.06), 800)
    train(config(*phases, default_policy=default), out)
    taught, taker = habitus.load(out, phase=0), habitus.load(out, phase=1)
    assert taught.act([0.5, 0], "aim", policy="default") > 0.3
    for seen in ([-0.05, 0.03], [0.05, 0.03]):
        assert taker.act(seen, "narrow") == pytest.approx(taught.act(seen, "aim", policy="default"), abs=0.1)


@pytest.mark.parametrize("goals", [(200, 2000), (-1e-3, 1e-3), (1e-6, 1e-6)])
def test_a_goal_that_is_constant_in_each_task_tells_them_apart_in_any_units(out, goals):
    later = [side(name, goal=goal) for name, goal in zip("bc", goals, strict=True)]
    train(config((side("a", goal=0), 50), (later, 200), task_input=False), out)
    seen = last_agent(out).preprocessor({VECTOR: torch.tensor([[0.0, goal] for goal in (0, *goals)])}, torch.arange(3))[
        :, 1
    ]
    assert (seen[0], 0.7 < seen.abs().max() < 3) == (0, True)
    assert (seen[2] - seen[1] > 0.7) == (goals[0] != goals[1])


def test_an_inherited_default_keeps_the_scales_of_its_images_and_of_an_input_that_was_constant(tmp_path):
    default = {**MDLC, "final_updates": 2}
    for name, old, new, images in [
        ("codes", side(id="Codes"), side(id="Codes", scale=50), {"convolutions": [[2, 2, 1]]}),
        ("goal", side(goal=0), side(scale=0.05), {}),
    ]:
        first = train(config((old, 100), default_policy=default, images=images), tmp_path / name)
        kept = default | {"start_from": str(first.path), "final_updates": 0}
        second = train(config((new, 100), default_policy=kept, images=images), tmp_path / f"{name} again")
        seen = [np.arange(16, dtype=np.uint8).reshape(4, 4, 1) % 4 if images else [0.3, 0.05]]
        np.testing.assert_allclose(*(run.probe().read(seen).default for run in (first, second)), atol=1e-5)


def test_a_user_is_told_of_a_blind_default_and_of_acting_without_a_task(out):
    run = train(
        config((side("a"), 100), (side("b", shift=1000), 100), default_policy={**MDLC, "final_updates": 2}), out
    )
    assert "its advice in this phase may be blind" in events(out, "warning")[0]["message"]
    with pytest.warns(UserWarning, match="No task is given, so it takes b"):
        run.act([0.5, 0.5])
    with warnings.catch_warnings(action="error"):
        run.act([0.5, 0.5], "a")
        habitus.load(out, phase=0).act([0.5, 0.5])
