"""The planner against brute force, HyperCRL's penalty against torch's Adam, and a run that keeps its first task."""

import copy
import itertools

import pytest
import torch
from runs import reach, small, summary, train

from habitus.core.spaces import VECTOR, Leaf, ObservationSpec
from habitus.extend import ActionSpec, Group, InputSpec, Optimiser
from habitus.networks.planner import Planner, PlannerSpec, PlanSettings, predict


def planner(action, hidden, horizon):
    inputs = InputSpec(observation=ObservationSpec(leaves=(Leaf(shape=(2,)),)), normalised=False)
    plans = PlanSettings(horizon=horizon, candidates=300, elites=10)
    return Planner(PlannerSpec(inputs=inputs, action=action, hidden=hidden, tasks=2, discount=0.9, plans=plans))


def test_it_takes_the_first_action_of_the_best_plan_of_each_tasks_model():
    torch.manual_seed(0)
    policy, starts = planner(ActionSpec(choices=3), (8,), horizon=3), torch.randn(8, 2)
    policy.weights.normal_(0, 0.5)

    def worth(task, state, plan):
        total, going = 0, 1
        for action in plan:
            outputs = predict(
                policy.spec.layers(policy.weights[task, None]), state[None, None], torch.eye(3)[None, None, action]
            )[0, 0]
            total, going, state = (
                total + going * outputs[2],
                going * 0.9 * (1 - outputs[3].clamp(0, 1)),
                state + outputs[:2],
            )
        return total

    tasks, plans = torch.arange(8) % 2, [*itertools.product(range(3), repeat=3)]
    best = [max(plans, key=lambda plan: worth(task, start, plan))[0] for task, start in zip(tasks, starts, strict=True)]
    assert len(set(best)) > 1
    assert policy({VECTOR: starts}, tasks, policy.initial_state().repeat(8, 1)).action.tolist() == best


def test_it_pays_a_cost_now_for_more_later():
    """An action moves the state by itself and costs half of that, and the state is the reward."""
    policy = planner(ActionSpec(low=(-1,), high=(1,)), (), horizon=2)
    for (matrix, _), cost in zip([policy.spec.layers(row[None])[0] for row in policy.weights], (0.5, 1.3), strict=True):
        matrix[0, 2, 0], matrix[0, 2, 2], matrix[0, 0, 2] = 1, -cost, 1
    actions = policy({VECTOR: torch.zeros(2, 2)}, torch.arange(2), policy.initial_state().repeat(2, 1)).action
    assert actions.flatten().tolist() == pytest.approx([1, -1], abs=0.02)


def test_a_tentative_step_is_the_one_that_torchs_adam_takes():
    torch.manual_seed(0)
    ours = torch.nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimiser, adam = Optimiser(Group(), (ours.parameters(), 0.1)), torch.optim.Adam(theirs.parameters(), 0.1)
    for rows in torch.randn(3, 4, 3):
        adam.zero_grad()
        theirs(rows).square().sum().backward()
        foreseen = ours.weight + optimiser.tentative_step(ours.weight, theirs.weight.grad)
        adam.step()
        optimiser.minimise(ours(rows).square().sum())
        torch.testing.assert_close(foreseen, theirs.weight)


@pytest.mark.parametrize(("models", "keeps"), [("hypernetwork", True), ("separate", True), ("shared", False)])
def test_it_learns_two_opposed_tasks_and_keeps_the_first_unless_they_share_a_model(tmp_path, models, keeps):
    plans = {"horizon": 4, "candidates": 32, "elites": 4, "rounds": 2}
    control = {
        "kind": "hypercrl",
        "models": models,
        "planner": plans,
        "warmup_steps": 300,
        "updates_per_step": 5,
        "learning_rate": 3e-3,
    }
    phases = (reach("left", -0.7, 0), 400), (reach("right", 0.7, 0), 400)
    run = train(small(*phases, control=control, evaluation={"every": None}), tmp_path, "learners.compile=true")
    final = summary(tmp_path)["final_return"]
    assert final["right"] > 20
    assert final["left"] > 20 if keeps else final["left"] < 12
    assert run.evaluate() == pytest.approx(final)
