import numpy as np
import pytest
import torch
from agents import last_agent, tensors
from runs import curves, grid, reach, rows, small, summary, toy, train

from habitus import InputError, tabular
from habitus.core.spaces import SYMBOLS, VECTOR
from habitus.learners.control.pretraining import novelty

SMALL = {"hidden": [32, 32], "batch_size": 32, "learning_rate": 3e-3, "discount": 0.5, "n_step": 1, "polyak": 0.2}


@pytest.mark.parametrize("double", [True, False])
def test_dqn_learns_the_exact_action_values_of_a_corridor(out, double):
    options = {"rewards": {"G": 1}, "terminal": "G", "moves": "<>"}
    train(
        small((grid("...G", **options), 1200), control={**SMALL, "kind": "dqn", "epsilon": 0.5, "double": double}), out
    )
    mdp, greedy = tabular.Grid("...G", **options), last_agent(out).control.greedy
    learned = greedy.values.of_each_action(greedy.preprocessor({SYMBOLS: torch.arange(3)[:, None]}, torch.zeros(3)))
    exact = tabular.action_values(mdp, tabular.value_iteration(mdp, 0.5).values, 0.5)
    assert learned[0, ..., 0].numpy() == pytest.approx(exact[:3], abs=0.02)
    assert curves(out)["control/epsilon"][-1][1] == 0.5


def test_dqn_explores_afresh_in_each_phase_although_its_network_lasts(out):
    control = {**SMALL, "kind": "dqn", "reset": False, "epsilon": 0, "epsilon_fade": 0.4}
    train(small((toy("Match"), 1000), (toy("Match", "again"), 1000), control=control), out)
    played = [(int(row["step"]), float(row["return"])) for row in rows(out, "episodes.csv")]
    for start in (0, 1000):
        assert np.mean([earned for step, earned in played if start < step <= start + 200]) < 2.5  # Chance is 5 / 3.
        assert np.mean([earned for step, earned in played if start + 800 < step <= start + 1000]) > 4.8
        epsilon = [(step - start, value) for step, value in curves(out)["control/epsilon"] if step > start]
        assert np.interp(400, *zip(*epsilon[:20], strict=True)) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("sections", [{}, {"retention": "clear", "task_input": False}], ids=str)
def test_a_reward_term_counts_at_each_of_the_steps_that_a_transition_sums(out, sections):
    """There is one action, so returns of several steps need no correction. The second of four cells pays the tip."""
    corridor = grid("...G", rewards={"G": 1}, terminal="G", moves=">")
    control = {**SMALL, "kind": "dqn", "n_step": 3, "reset": False}
    tip = {"kind": "gauges:Tip", "state": 1, "amount": 2}
    train(small((corridor, 1200), control=control, default_policy=tip, **sections), out)
    agent = last_agent(out)
    values = agent.control.greedy.values.of_each_action(
        agent.preprocessor({SYMBOLS: torch.arange(3)[:, None]}, torch.zeros(3))
    )
    assert (values.flatten() * agent.reward_units.units).tolist() == pytest.approx([1.25, 2.5, 1], abs=0.05)


def test_ddpg_solves_a_task_and_a_default_policy_carries_it_on(out):
    default = {"kind": "rpo", "final_states": 200, "final_updates": 60, "learning_rate": 0.01, "kl": {"rule": "fixed"}}
    phases = (toy("Aim"), 1000), (toy("Aim", "unpaid", pay=0), 400)
    train(small(*phases, control={**SMALL, "kind": "ddpg", "discount": 0.1}, default_policy=default), out)
    assert summary(out)["final_return"]["aim"] > 4.2


@pytest.mark.parametrize("method", ["aps", "apf", "ddlus", "ddlus_g"])
@pytest.mark.slow
def test_pretraining_ignores_the_reward_and_the_next_phase_learns_from_it(tmp_path, method):
    control = {**SMALL, "kind": "ddpg", "reset": False, "pretraining": {"method": method, "skill_width": 3}}
    control |= {"learning_rate": 0.01, "discount": 0.1}
    for pay in (1, -1):
        train(small((toy("Aim", pay=pay), 100), control=control), tmp_path / str(pay))
    torch.testing.assert_close(*(tensors(last_agent(tmp_path / str(pay))) for pay in (1, -1)), rtol=0, atol=0)
    train(small((toy("Aim", pay=1), 100), (toy("Aim", pay=1), 800), control=control), tmp_path / "1")
    assert summary(tmp_path / "1")["final_return"]["aim"] > 3.8  # To stand still earns 2.6.


def test_the_skills_of_aps_can_be_told_from_where_they_lead(out):
    pretraining = {"method": "aps", "skill_width": 2, "skill_hold": 25}
    control = {**SMALL, "kind": "ddpg", "reset": False, "pretraining": pretraining}
    train(small((reach("any", 0, 0), 2000), control=control), out)
    agreement = [value for _, value in curves(out)["control/skill_agreement"]]
    assert agreement[-1] > 0.3 > agreement[0]


def test_ddlus_learns_that_far_states_are_further(out):
    control = {**SMALL, "kind": "ddpg", "reset": False, "pretraining": {"method": "ddlus"}}
    train(small((toy("Counter", length=30), 1000), control=control, actors={"envs": 1}), out)
    learned = last_agent(out).control
    states = learned.policy.preprocessor({VECTOR: torch.tensor([[15.0, 2], [15, 7], [15, 22]])}, torch.zeros(3))
    assert (32 * learned.distance(states[:1], states)).tolist() == pytest.approx([0, 5, 20], abs=5)


def test_novelty_is_highest_for_the_point_that_stands_apart():
    # The mean distances to all three points are 11/3, 10/3 and 19/3.
    expected = (torch.tensor([11, 10, 19]) * 3 / 40).log1p()
    torch.testing.assert_close(novelty(torch.tensor([[0.0], [1], [10]])), expected)


@pytest.mark.parametrize(
    ("task", "control", "cause"),
    [
        ("Aim", "dqn", "dqn needs discrete"),
        ("Chain", "ddpg", "ddpg needs continuous"),
        ("Aim", {"kind": "ddpg", "pretraining": {"method": "aps"}}, "Set reset to false"),
    ],
)
def test_what_makes_no_sense_is_refused(out, task, control, cause):
    with pytest.raises(InputError, match=cause):
        train(small((toy(task), 100), control=control), out)
