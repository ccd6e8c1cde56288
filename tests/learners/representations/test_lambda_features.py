import numpy as np
import pytest
import torch
from agents import last_agent
from runs import SMALL_SAC, curves, small, toy, train

from habitus.core.spaces import SYMBOLS
from habitus.tabular import lambda_representation


@pytest.mark.parametrize("decay", [0, 0.5, 1])
@pytest.mark.slow
def test_learned_features_of_a_chain_are_its_exact_lambda_representation(out, decay):
    # The reward is tiny beside the entropy bonus, so the policy stays near uniform and off-policy bias is small.
    control = {**SMALL_SAC, "discount": 0.8, "hidden": [8], "learning_rate": 1e-5, "temperature": 1}
    features = {"kind": "lambda_features", "decay": decay, "hidden": [32], "every": 1, "batch_size": 512}
    features |= {"paid_on": "departure", "ridge": 1e-6}
    config = small((toy("Chain"), 12_000), control={**control, "updates_per_step": 0.07}, representation=features)
    train(config, out, "actors.unroll=64", "evaluation.every=null", "representation.learning_rate=2e-3")

    agent = last_agent(out)
    states = agent.preprocessor({SYMBOLS: torch.arange(4)[:, None]}, torch.zeros(4))
    policy = agent.control.policy.distribution(states).parameters.exp()
    chain = np.zeros((4, 4))
    for state, (left, right) in enumerate(policy.tolist()):
        chain[state, max(state - 1, 0)] += left
        chain[state, min(state + 1, 3)] += right
    exact = lambda_representation(chain, 0.8, decay)
    values = agent.parts["representation"].values
    learned = values.lambda_features(states, policy).numpy()

    error = np.abs(learned - exact).max() / exact.max()
    print(f"largest error: {error:.3f} of the largest entry")
    assert error < 0.05
    assert values.reward_weights[0].tolist() == pytest.approx([0, 0, 0, 0.01], abs=1e-5)
    assert curves(out)["representation/reward_r2/chain"][-1][1] > 0.999


def test_the_predicted_value_is_logged_beside_the_real_discounted_return(out):
    features = {"kind": "lambda_features", "hidden": [32], "every": 1, "learning_rate": 3e-3}
    train(small(({**toy("Constant", length=99), "time_limit": 30}, 1500), representation=features), out)
    logged = curves(out)
    assert logged["representation/value/constant/discounted_return"][-1] == (1500, pytest.approx(2))
    assert logged["representation/value/constant/predicted_value"][-1] == (1500, pytest.approx(2, rel=0.05))
