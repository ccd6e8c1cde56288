"""Functional reward encodings: their parts against independent answers, and a policy for a reward it never had."""

import numpy as np
import pytest
import torch
from agents import last_agent
from runs import SMALL_SAC, reach, small, train
from scipy import stats

import habitus
from habitus.learners.representations.random_rewards import noise_width, random_rewards
from habitus.learners.representations.reward_encodings import expectile_loss
from habitus.networks.reward_encodings import RewardEncoder, rescaled


def test_the_expectile_loss_is_least_at_scipys_expectile():
    targets = torch.randn(50, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).exp()
    value = torch.tensor(stats.expectile(targets.numpy(), 0.8), requires_grad=True)
    assert torch.autograd.grad(expectile_loss(targets - value, 0.8), value)[0] == pytest.approx(0, abs=1e-8)


def test_the_encoder_is_torchs_transformer_and_knows_no_order():
    torch.manual_seed(0)
    encoder, states, rewards = RewardEncoder(3, 4), torch.randn(2, 6, 3), torch.rand(2, 6) * 2 - 1
    order = torch.randperm(6)
    torch.testing.assert_close(encoder(states, rewards), encoder(states[:, order], rewards[:, order]))
    assert not torch.allclose(encoder(states, rewards)[0], encoder(states, rewards[:, order])[0], atol=1e-4)
    ours, theirs = encoder.layers[0], torch.nn.TransformerEncoderLayer(8, 2, 8, 0, batch_first=True, norm_first=True)
    with torch.no_grad():
        torch._foreach_copy_(
            [weight for at, weight in enumerate(theirs.parameters()) if at != 1][:7], [*ours.parameters()]
        )
    tokens = torch.randn(2, 6, 8)
    torch.testing.assert_close(ours(tokens), theirs(tokens))


def test_a_third_of_the_random_rewards_are_goals_and_a_third_are_linear():
    torch.manual_seed(0)
    states = torch.tensor([[0.0, 0.0], [0.1, 0.2], [0.2, 0.4], [3.0, 0.0]]).expand(3000, -1, -1)
    rewards = random_rewards(torch.randn(3000, noise_width(2)), states, states[:, 0], radius=0.2)
    goals = (rewards == torch.tensor([0, 0, -1, -1])).all(-1)
    linear = (rewards[:, 0] == 0) & (rewards[:, 1] != 0) & torch.isclose(rewards[:, 2], 2 * rewards[:, 1])
    assert [goals.float().mean(), linear.float().mean()] == pytest.approx([1 / 3, 1 / 3], abs=0.03)
    assert rewards.abs().max() <= 1


def test_labels_are_rescaled_whatever_their_units():
    labels = torch.tensor([[3.0, 5.0, 4.0], [7.0, 7.0, 7.0]])
    assert rescaled(labels, labels).tolist() == [[-1, 1, 0], [0, 0, 0]]


@pytest.mark.slow
def test_it_seeks_rewards_that_the_run_never_gave(tmp_path):
    encodings = {"kind": "reward_encodings", "width": 8, "pairs": 12, "hidden": [32, 32], "learning_rate": 3e-3}
    encodings |= {"encoder_updates": 1000, "policy_updates": 2000, "batch_size": 128}
    control = SMALL_SAC | {"warmup_steps": 2900, "discount": 0.7}
    run = train(
        small((reach("centre", 0, 0), 3000), control=control, representation=encodings),
        tmp_path,
        "learners.compile=true",
    )
    states = np.random.default_rng(0).uniform(-1, 1, (12, 2)).astype(np.float32)
    for direction in np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
        aimed = run.aim(states, 100 + 50 * states @ direction)
        assert aimed.act(np.zeros(2, np.float32), policy="reward_encodings") @ direction > 0.2
    with pytest.raises(habitus.InputError, match="12 observations"):
        run.aim(states, [1, 2])


def test_an_earlier_task_has_the_code_that_the_latest_encoder_gives_it(tmp_path):
    encodings = {"kind": "reward_encodings", "width": 2, "hidden": [4], "encoder_updates": 3, "policy_updates": 1}
    train(small((reach("a", -0.5, 0), 100), (reach("b", 0.5, 0), 100), representation=encodings), tmp_path)
    part = last_agent(tmp_path).parts["representation"]
    states, rewards = part.labelled[0, :, :-1], part.labelled[0, :, -1]
    assert rewards.max() > 0
    torch.testing.assert_close(part.policy.codes[0], part.policy.encode(states, rewards))
