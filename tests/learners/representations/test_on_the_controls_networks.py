"""The representations that share a control's batch or its layers, and the λ operator without states to count."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from agents import agent_of, last_agent
from runs import SMALL_SAC, curves, small, toy, train

from habitus import InputError
from habitus.core.spaces import VECTOR
from habitus.extend import Batch
from habitus.networks.policies import LSTM_STATE, NEXT_ACTION
from habitus.tabular import lambda_representation

RING = np.roll(np.eye(3), 1, axis=1)
DQN = {"kind": "dqn", "hidden": [6], "batch_size": 8, "discount": 0.6}
A2C = {"kind": "impala", "synchronous": True, "hidden": [], "lstm_size": 8, "batch_size": 2, "unroll": 6}


def step_with(**batches):
    return SimpleNamespace(batches=batches, log=lambda *_: None)


def test_lambda_sac_lowers_a_target_by_the_papers_term_and_learns_its_recursion():
    torch.manual_seed(0)
    config = small((toy("Aim"), 99), control=SMALL_SAC | {"n_step": 1, "learning_rate": 1e-2})
    part = agent_of(config | {"representation": {"kind": "lambda_sac", "decay": 0.5, "polyak": 1}}).parts[
        "representation"
    ]
    part.network.requires_grad_()
    rows = torch.randn(6, 3)
    low, high = rows.numpy().min(0), rows.numpy().max(0)
    features, weights = (rows.numpy() - low) / (high - low), np.array([2.0, -1.0, 3.0])
    # Each step leads to itself.
    columns = {"inputs": rows[:, :2], "next_inputs": rows[:, :2], "action": rows[:, 2:], NEXT_ACTION: rows[:, 2:]}
    batch = Batch(columns | {"reward": torch.tensor(features @ weights).float(), "discount": torch.full((6,), 0.6)})
    with torch.no_grad():
        terms = [part.reward_term(step_with(), batch) for _ in range(400)]
    fixed_point = features / (1 - 0.6 * (1 - 0.5 * features))
    assert terms[-1].numpy() == pytest.approx(0.6 * -0.5 * (features * fixed_point) @ weights, abs=0.03)


@pytest.mark.slow
def test_a_head_on_the_lstm_learns_the_lambda_representation_and_the_critic_its_value(out):
    control = A2C | {"discount": 0.6, "learning_rate": 1e-2, "optimiser": {"schedule": "linear"}}
    config = small((toy("Ring"), 7200), control=control, representation="lambda_head", normalise={"rewards": "none"})
    train(config, out, "evaluation.every=null")
    agent, exact = last_agent(out), RING @ lambda_representation(RING, 0.6, 0.5)
    memory = agent.control.policy.features(torch.eye(3).repeat(2, 1)[None])[0][0]
    assert agent.parts["representation"].head(memory).numpy() == pytest.approx(np.tile(exact, (2, 1)), abs=0.06)
    # State 2 pays 1. This is the value if each visit were to halve that.
    values = 0.6 ** np.array([1, 0, 2]) / (1 - 0.5 * 0.6**3)
    assert agent.control.policy.value(memory[3:]).flatten().numpy() == pytest.approx(values, abs=0.03)


@pytest.mark.parametrize(("tasks", "task_id"), [("a", []), ("ab", [1, 0])])
def test_a_visit_to_a_depleted_state_costs_nothing(tasks, task_id):
    agent = agent_of(small(([toy("Ring", name) for name in tasks], 99), control=A2C, representation="lambda_head"))
    part, there = agent.parts["representation"], torch.tensor([0.0, 0, 1, *task_id]).expand(1, 4, -1)
    part.head.weight.zero_(), part.head.bias.fill_(1.5)
    rewards = torch.tensor([[8.0, 4, 2, 0]])
    columns = {"inputs": there, "next_inputs": there, "reward": rewards, "discount": torch.full((1, 4), 0.6)}
    term = part.reward_term(step_with(), Batch(columns | {LSTM_STATE: torch.zeros(1, 4, 16)}))
    assert term.numpy() == pytest.approx(0.6 * -0.5 * 1.5 * rewards.numpy())


@pytest.mark.parametrize("occupancy", ["first", "successor"])
def test_shared_features_have_their_exact_occupancies_and_bonus(occupancy):
    torch.manual_seed(0)
    shared = {"kind": "shared_features", "occupancy": occupancy, "threshold": 0.6, "bonus": 2}
    agent = agent_of(small((toy("Ring"), 99), control=DQN | {"learning_rate": 3e-2}, representation=shared))
    part, states = agent.requires_grad_().parts["representation"], torch.eye(3)
    columns = {"inputs": states, "next_inputs": states.roll(-1, 0), "discount": torch.full((3,), 0.6)}
    batch = Batch(columns | dict.fromkeys(["action", "task"], torch.zeros(3, dtype=torch.long)))
    features = agent.control.policy.values.activations(states, None)[-1][0].detach()
    for _ in range(400):
        part.update(step_with(steps=batch))
    occurs = (features.sigmoid() >= 0.6).numpy()
    first = np.max([0.6**t * np.roll(occurs, -t, 0) for t in range(3)], axis=0)
    exact = first if occupancy == "first" else np.linalg.solve(np.eye(3) - 0.6 * RING, features.numpy())
    assert 0 < occurs.mean() < 1
    assert part.occupancies(features).detach().numpy() == pytest.approx(exact, abs=0.02)
    norm = exact.sum(1) ** (1 if occupancy == "first" else -1)
    assert part.reward_term(step_with(), batch).detach().numpy() == pytest.approx(2 * norm, rel=0.03)
    assert part.network_loss(step_with(lent=batch), None) < 0.1


def test_only_the_reconstruction_trains_the_q_networks_features(tmp_path):
    def weights(name, **settings):
        shared = {"kind": "shared_features", "bonus": 0} | settings
        train(small((toy("Ring"), 120), control=DQN, representation=shared), tmp_path / name)
        return last_agent(tmp_path / name).control.policy.values.torso.layers[0].weight

    alone = weights("alone", reconstruction_weight=0)
    assert torch.equal(alone, weights("other ψ", reconstruction_weight=0, occupancy="successor"))
    assert not torch.allclose(alone, weights("reconstructing"), atol=1e-4)
    assert curves(tmp_path / "reconstructing")["representation/reconstruction_loss"]


@pytest.mark.slow
def test_the_lambda_operator_of_continuous_states_is_that_of_their_patches(out):
    part = {"kind": "forward_backward", "decay": 0.2, "patch_share": 1 / 3, "width": 3, "hidden": [32]}
    part |= {"batch_size": 256, "polyak": 0.2, "learning_rate": 4e-3}
    control = DQN | {"discount": 0.8, "updates_per_step": 0.5}
    train(small((toy("Ring", placed=True), 2400), control=control, representation=part), out, "evaluation.every=null")
    network = last_agent(out).parts["representation"].network
    states = network.preprocessor({VECTOR: torch.tensor([[-1.0], [0], [1]])}, torch.zeros(3))
    visits = network.futures(states, network.goals.expand(3, -1))[:, 1] @ network.embed(states).T / 3
    assert visits.numpy() == pytest.approx(RING @ lambda_representation(RING, 0.8, 0.2), abs=0.2)


@pytest.mark.parametrize(
    ("tasks", "control", "representation", "cause"),
    [
        (toy("Aim"), "sac", "lambda_sac", "n_step to 1"),
        ([toy("Aim"), toy("Aim", "b")], {"n_step": 1}, "lambda_sac", "one task"),
        (toy("Aim"), A2C, "lambda_head", "one Discrete"),
        (toy("Ring"), A2C | {"lstm_size": 0, "hidden": [4]}, "lambda_head", "needs an LSTM"),
        (toy("Ring"), "sac", "shared_features", "Use dqn"),
    ],
)
def test_what_makes_no_sense_is_refused(tasks, control, representation, cause):
    with pytest.raises(InputError, match=cause):
        agent_of(small((tasks, 99), control=control, representation=representation))
