"""Tasks whose spaces differ, in one agent."""

import pytest
import torch
from agents import agent_of, last_agent
from runs import SMALL_SAC, curves, small, summary, toy, train

from habitus.core.spaces import VECTOR
from habitus.networks.distributions import SquashedGaussian

NARROW, WIDE = toy("Copy", "narrow", numbers=1, motors=1), toy("Copy", "wide", numbers=3, motors=2, gain=-1)
SAC = {**SMALL_SAC, "discount": 0, "n_step": 1, "updates_per_step": 0.35}


def test_one_policy_learns_two_bodies_and_each_normaliser_is_frozen_after_its_first_phase(out):
    config = small((NARROW, 700), (WIDE, 1000), control=SAC, retention={"kind": "rehearsal", "batch_size": 32})
    run = train(config, out)
    assert min(summary(out)["final_return"].values()) > 4.2
    assert run.act([0.5], "narrow") == pytest.approx([0.5], abs=0.2)
    assert run.act([0.5, 0, 0], "wide") == pytest.approx([-0.5, -0.5], abs=0.2)
    moments = last_agent(out).preprocessor.normaliser.moments
    assert (moments[2] / moments[0]).tolist() == pytest.approx([0.8**2 / 3] * 4, rel=0.15)

    config["phases"].append({"tasks": NARROW, "steps": 50})
    train(config, out)
    assert last_agent(out).preprocessor.normaliser.moments.equal(moments)
    config["phases"].append({"tasks": toy("Copy", "new", numbers=2, motors=1), "steps": 50})
    assert train(config, out).summary["final_return"]["wide"] > 4
    assert last_agent(out).preprocessor.normaliser.moments[:, :4].equal(moments)


def test_a_motor_that_a_task_lacks_adds_nothing():
    agent = agent_of(small(([NARROW, WIDE], 100)))
    inputs = agent.preprocessor({VECTOR: torch.tensor([[0.5, 0, 0]])}, torch.tensor([0]))
    assert inputs.tolist() == [[0.5, 0, 0, 0, 1, 0, 1, 0]]
    padded, other = agent.control.policy.distribution(inputs), agent.control.policy.distribution(inputs * 1.2)
    alone, other_alone = (SquashedGaussian(own.parameters[:, [0, 2]]) for own in (padded, other))
    noise = torch.randn(1, 2)
    action, density = padded.rsample_with_log_prob(noise)
    assert action[0, 1] == pytest.approx(0, abs=1e-12)
    torch.testing.assert_close(density, alone.rsample_with_log_prob(noise[:, :1])[1])
    torch.testing.assert_close(padded.log_prob(action), alone.log_prob(action[:, :1]))
    torch.testing.assert_close(padded.kl(other), alone.kl(other_alone))
    assert agent.control.entropy_targets.tolist() == [-1, -2]


@pytest.mark.parametrize("control", [{"kind": "dqn", "n_step": 1}, {"kind": "impala", "batch_size": 4, "unroll": 5}])
def test_no_action_is_taken_that_a_task_lacks(out, control):
    tasks = [toy("Match", "two", choices=2), toy("Match", "four", choices=4), toy("Chain")]
    train(small((tasks, 300), control={**control, "hidden": [8]}), out)
    assert "episode_dropped" not in (out / "events.jsonl").read_text()
    assert curves(out)["control/critic_loss"]
