"""Base features, bonuses, the λ correction, composing, and the forward-backward representation."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from agents import agent_of, last_agent
from runs import SMALL_SAC, curves, grid, reach, small, toy, train

import habitus
from habitus import InputError, tabular
from habitus.core.spaces import SYMBOLS, VECTOR
from habitus.learners.engine.batches import Batch
from habitus.learners.representations.bandit import ARMS, Bandit
from habitus.learners.representations.feature_learning import lambda_target

FEATURES = {"kind": "lambda_features", "hidden": [32], "every": 1, "learning_rate": 3e-3}
WANDERING = {"kind": "dqn", "epsilon": 1, "hidden": [4], "batch_size": 2, "n_step": 1, "discount": 0.8}


def test_laplacian_features_are_the_slowest_functions_and_their_lambda_features_its_fixed_point():
    states, rng = 6, np.random.default_rng(0)
    mdp = tabular.Grid("." * states, moves="<>")
    features = {**FEATURES, "decay": 0.5, "features": {"kind": "laplacian", "count": 3, "hidden": [32]}}
    agent = agent_of(small((grid("." * states, moves="<>"), 99), control=WANDERING, representation=features))
    part, chain, every = (
        agent.requires_grad_().parts["representation"],
        mdp.chain(np.full((states, 2), 0.5)),
        torch.eye(states),
    )

    def pairs():
        here = rng.integers(states, size=256)
        return every[np.stack([here, mdp.step(here, rng.integers(2, size=256), rng)[0]], axis=1)]

    for _ in range(400):
        part.base_learner.fit((inputs := pairs())[:, 0], None, None, inputs[:, 1])
    for _ in range(400):
        part.learner.fit(pairs(), None, None, torch.ones(256, 1).bool(), torch.zeros(256, 1).bool())
    agent.requires_grad_(False)
    span = np.linalg.qr(part.base.network(every).numpy())[0]
    assert np.linalg.norm(span.T @ np.linalg.eigh(chain)[1][:, -3:], axis=0) == pytest.approx(1, abs=0.02)
    fixed = base = part.base(every)
    for _ in range(100):
        fixed = lambda_target(base, torch.tensor(chain).float() @ fixed, torch.tensor(0.8), 0.5)
    torch.testing.assert_close(part.values.lambda_features(every, None), fixed, rtol=0.05, atol=0)


def test_learned_features_predict_the_reward_and_are_fixed_after_their_share_of_the_phase(out):
    features = {**FEATURES, "features": {"kind": "learned", "count": 8, "train_for": 0.7, "threshold": None}}
    train(small((toy("Chain"), 1000), control=WANDERING, representation={**features, "paid_on": "departure"}), out)
    loss = curves(out)["representation/feature_loss"]
    assert (loss[-1][0] < 750, loss[-1][1] < loss[0][1] / 4) == (True, True)
    assert curves(out)["representation/reward_r2/chain"][-1][1] > 0.9


def test_gaussians_cover_the_states_and_a_threshold_makes_them_0_or_1():
    features = {**FEATURES, "features": {"kind": "rbf", "count": 9, "threshold": 0.45}}
    agent = agent_of(small((reach("any", 0, 0), 99), representation=features))
    base, points = agent.parts["representation"].base, torch.cartesian_prod(*[torch.linspace(-1, 1, 11)] * 2)
    base.spread_over(points)
    assert (
        sorted(base.centres.round(decimals=4).tolist())
        == torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1])] * 2).tolist()
    )
    before = base(points)
    assert set(before.unique().tolist()) == {0, 1}
    assert 1 <= before[:, :-1].sum(-1).min() <= before[:, :-1].sum(-1).max() <= 2
    agent.preprocessor.normaliser.absorb(agent.preprocessor.normaliser.measure(3 * points + 1))
    agent.observation_statistics.refresh()
    torch.testing.assert_close(base(agent.preprocessor({VECTOR: points}, torch.zeros(121))), before)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"decay": 1, "bonus": 5}, 5 / 10),
        ({"decay": 0, "bonus": 5}, 5 * 10),
        ({"decay": 0.25, "corrects": True}, 0.8 * (0.25 - 1) * 7 * 2),
    ],
)
def test_the_term_that_is_added_to_the_reward_has_its_hand_worked_value(settings, expected):
    part = agent_of(small((toy("Chain"), 99), control=WANDERING, representation={**FEATURES, **settings})).parts[
        "representation"
    ]
    for network in part.values.network, part.learner.target:
        network.head.bias[:] = torch.tensor([1.0, 2, 3, 4]) * (1 - settings["decay"] * 0.8) ** 0.5
    part.values.reward_weights[0] = torch.tensor([0.0, 7, 0, 9])
    step = {
        "task": [0],
        "reward": [0.0],
        "discount": [0.8],
        "inputs": [[0.0, 1, 0, 0]],
        "next_inputs": [[0.0, 0, 1, 0]],
    }
    batch = Batch({name: torch.tensor(column) for name, column in step.items()})
    assert part.reward_term(SimpleNamespace(log=lambda *_: None), batch).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "control",
    [
        {**SMALL_SAC, "n_step": 1, "critics": 1, "polyak": 0.3, "temperature": 1e-3},
        {
            "kind": "impala",
            "lstm_size": 8,
            "hidden": [8],
            "unroll": 2,
            "batch_size": 2,
            "discount": 0.5,
            "learning_rate": 0.01,
        },
    ],
    ids=["sac", "impala"],
)
def test_a_corrected_critic_values_a_steady_reward_as_if_it_diminished(out, control):
    features = {**FEATURES, "decay": 0.5, "corrects": True, "polyak": 0.5, "batch_size": 8, "learning_rate": 0.01}
    train(small((grid("G", rewards={"G": 1}, moves="o"), 800), control=control, representation=features), out)
    assert curves(out)["control/value"][-1][1] == pytest.approx(1 / (1 - 0.5 * 0.5), rel=0.03)


def test_the_bandit_comes_to_prefer_the_arm_after_which_returns_rise():
    bandit, earned, pulls = Bandit(), 0, []
    for _ in range(600):
        pulls.append(bandit.arm)
        bandit.learn(earned := earned + (bandit.arm == 1), seed=0)
    assert np.bincount(pulls)[1] > 1.8 * np.bincount(pulls)[[0, 2]].max()


def test_the_bandit_hears_of_episodes_and_sets_the_decay(out):
    features = {**FEATURES, "decay": "bandit", "corrects": True}
    train(small((toy("Aim"), 400), control={**SMALL_SAC, "n_step": 1}, representation=features), out)
    assert {value for _, value in curves(out)["representation/decay"]} == set(ARMS)


@pytest.mark.slow
def test_old_policies_are_composed_for_a_new_task_and_for_a_reward_of_the_users(out):
    features = {
        **FEATURES,
        "features": {"kind": "rbf", "count": 25},
        "compose": {"enabled": True, "hand_over": 0.75},
        "n_step": 1,
    }
    sections = {
        "control": {**SMALL_SAC, "warmup_steps": 600, "n_step": 1, "learning_rate": 0.01},
        "representation": features,
    }
    old = (reach("left", -1, 0), 1400), (reach("right", 1, 0), 1400)
    train(small(*old, **sections), out, "evaluation.every=null")
    composed = habitus.load(out).compose(lambda seen: np.exp(-2 * seen[0] ** 2))
    assert [np.sign(composed.act([x, 0], policy="gpi")[0]) for x in (-0.6, 0.6)] == [1, -1]
    assert habitus.load(out).act([0.6, 0], policy="gpi")[0] > 0

    train(small(*old, (reach("middle", 0, 0), 1400), **sections), out, "evaluation.every=null")
    assert 2800 + 600 < max(step for step, share in curves(out)["representation/gpi_share"] if share) <= 2800 + 1100
    assert last_agent(out).parts["representation"].library.composer.spec.count == 3


@pytest.mark.parametrize("decay", [1, "learned"])
@pytest.mark.slow
def test_forward_and_backward_multiply_to_the_lambda_representation_of_the_best_policy(out, decay):
    options = {"rewards": {"G": 1}, "moves": "<>"}
    task = {**grid("..G", **options), "wrappers": [{"id": "habitus.tabular:Diminishing", "kwargs": {"decay": 0.5}}]}
    part = {"kind": "forward_backward", "decay": decay, "width": 3, "hidden": [32], "batch_size": 256, "polyak": 0.2}
    control = {**WANDERING, "discount": 0.6}
    train(
        small((task, 3000), control=control, representation={**part, "learning_rate": 4e-3}),
        out,
        "evaluation.every=null",
    )
    learned, mdp, true = (
        last_agent(out).parts["representation"],
        tabular.Grid("..G", **options),
        1 if decay == 1 else 0.5,
    )
    assert learned.decay.item() == pytest.approx(true)
    network = learned.network
    states = network.preprocessor({SYMBOLS: torch.arange(3)[:, None]}, torch.zeros(3))
    visits = network.futures(states, network.goals.expand(3, -1))[:, 1] @ network.embed(states).T / 3
    exact = mdp.transitions[:, 1] @ tabular.lambda_representation(mdp.chain([1, 1, 1]), 0.6, true)
    assert visits.numpy() == pytest.approx(exact, abs=0.35)
    assert [habitus.load(out).act(state, policy="forward_backward") for state in range(3)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("task", "representation", "cause"),
    [
        (toy("Aim"), {**FEATURES, "decay": "bandit"}, "Set corrects to true"),
        (toy("Aim"), {**FEATURES, "corrects": True}, "control.n_step to 1"),
        (toy("Chain"), {**FEATURES, "features": {"kind": "rbf"}}, "it has none"),
        ([toy("Aim"), toy("Aim", "b")], {**FEATURES, "compose": {"enabled": True}}, "must have one task"),
        (toy("Aim"), "forward_backward", "needs one Discrete action"),
        (toy("Nested"), {"kind": "forward_backward", "decay": 0.5}, "must be one Discrete"),
    ],
)
def test_what_makes_no_sense_is_refused(task, representation, cause):
    with pytest.raises(InputError, match=cause):
        agent_of(small((task, 99), representation=representation))
