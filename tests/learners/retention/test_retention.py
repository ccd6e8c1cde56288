import pytest
import torch
from agents import agent_of, last_agent
from runs import SMALL_SAC, curves, events, small, summary, toy, train

import habitus
from habitus import InputError
from habitus.core.trajectories import Trajectories
from habitus.learners.retention.ewc import _STEPS_IN_A_BATCH
from habitus.networks.distributions import Categorical, SquashedGaussian
from habitus.orchestration.storage.checkpoints import CheckpointStore

OPPOSITE = [
    (toy("Copy", "first", numbers=1, motors=1), 900),
    (toy("Copy", "second", numbers=1, motors=1, gain=-1), 900),
]
SHIFTED = [(toy("Match", "first"), 1600), (toy("Match", "second", shift=1), 1600)]
SAC = {**SMALL_SAC, "discount": 0, "n_step": 1, "updates_per_step": 0.35}
KEPT = {**SAC, "reset": False}
SMALL = {"hidden": [32, 32], "discount": 0, "learning_rate": 1e-2}
IMPALA = {
    "kind": "impala",
    **SMALL,
    "lstm_size": 0,
    "batch_size": 4,
    "unroll": 5,
    "reset": False,
    "learning_rate": 4e-3,
}
PPO = {"kind": "ppo", **SMALL, "batch_size": 4, "unroll": 20, "epochs": 3, "minibatches": 2}
DQN = {"kind": "dqn", **SMALL, "batch_size": 32, "n_step": 1, "updates_per_step": 0.1, "reset": False}
ONCE = {"every": None, "episodes": 8}


def finals(out, phases, control, retention, **more):
    train(small(*phases, control=control, retention=retention, evaluation=ONCE, **more), out)
    return summary(out)["final_return"]


def test_without_retention_the_first_task_is_forgotten(out):
    returns = finals(out, OPPOSITE, KEPT, "none", task_input=True)
    assert returns["first"] < 3 < 4.3 < returns["second"]


@pytest.mark.parametrize(
    ("phases", "control", "retention"),
    [
        (OPPOSITE, SAC, {"kind": "rehearsal", "bytes": 2000, "half_precision": True, "batch_size": 32}),
        (OPPOSITE, SAC, {"kind": "hippo", "basis": "samples", "coefficients": 3, "batch_size": 32}),
        (OPPOSITE, KEPT, {"kind": "hippo", "use": "transitions", "basis": "samples", "coefficients": 6}),
        (OPPOSITE, {**KEPT, "kind": "ddpg"}, {"kind": "clear"}),
        (SHIFTED, IMPALA, {"kind": "clear", "policy_cloning": 0.3}),
        (SHIFTED, PPO, {"kind": "progressive"}),
        (SHIFTED, DQN, {"kind": "rehearsal", "batch_size": 32, "weight": 1}),
    ],
    ids=["rehearsal", "samples", "transitions", "clear-ddpg", "clear-impala", "progressive-ppo", "rehearsal-dqn"],
)
@pytest.mark.slow
def test_both_of_two_conflicting_tasks_are_kept(out, phases, control, retention):
    assert min(finals(out, phases, control, retention).values()) > 4.1
    assert curves(out)["retention/memory_bytes"][-1][1] > 0


def test_hippo_keeps_a_task_whose_states_are_smooth(out):
    def task(name, *target):
        return {
            "id": "gym/habitus/Reach-v0",
            "name": name,
            "kwargs": {"target": target, "radius": 0.9},
            "time_limit": 20,
        }

    phases = [(task("first", 0.8, 0.8), 1200), (task("second", -0.8, -0.8), 800)]
    control = {**SAC, "discount": 0.7, "updates_per_step": 0.25}
    returns = finals(out, phases, control, {"kind": "hippo", "coefficients": 4, "bytes": 8000, "batch_size": 32})
    learned = habitus.load(out, phase=0).evaluate("first")["first"]
    assert returns["first"] > 0.95 * learned > 12 and returns["second"] > 12


def test_ewc_holds_the_first_task(out):
    assert finals(out, OPPOSITE, SAC, {"kind": "ewc", "weight": 1e6, "fisher_batches": 20})["first"] > 4.2
    weights = sum(weight.numel() for weight in last_agent(out).control.policy.parameters())
    assert curves(out)["retention/memory_bytes"][-1][1] == 8 * weights


def test_ewc_holds_the_values_that_are_the_policy_of_dqn():
    control = {"kind": "dqn", "hidden": [4], "reset": False}
    agent = agent_of(small((toy("Match"), 100), control=control, retention="ewc"))
    held = [weight.shape for weight in agent.parts["retention"].anchors.buffers()]
    assert held == [weight.shape for weight in agent.control.policy.parameters()] != []


@pytest.mark.parametrize("online", [False, True])
def test_the_penalty_of_ewc_has_the_gradient_of_the_published_sum(online):
    agent = agent_of(small(*OPPOSITE, retention={"kind": "ewc", "online": online, "decay": 0.5, "weight": 3}))
    ewc, weights = agent.parts["retention"], [w.requires_grad_() for w in agent.control.policy.parameters()]
    phases = []
    for _ in range(4):
        phases.append(
            ([torch.rand_like(w) * (torch.rand_like(w) > 0.3) for w in weights], [w.detach().clone() for w in weights])
        )
        if len(phases) < 4:
            ewc.hold(phases[-1][0])
            for weight in weights:
                weight.data.normal_()
    step = type("Step", (), {"log": lambda *_: None})
    gradients = torch.autograd.grad(ewc.policy_loss(step, None, None), weights)
    for at, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
        pulls = [
            0.5 ** (2 - k) * fisher[at] * (weight - phases[2][1][at]) if online else fisher[at] * (weight - anchor[at])
            for k, (fisher, anchor) in enumerate(phases[:3])
        ]
        torch.testing.assert_close(gradient, 3 * sum(pulls), atol=1e-4, rtol=1e-4)


def test_squared_sums_of_scores_estimate_the_fisher_information():
    generator, batches = torch.Generator().manual_seed(0), 4000
    cases = [
        (SquashedGaussian, torch.tensor([0.3, -1.0]), torch.tensor([torch.e**2, 2])),
        (
            lambda logits: Categorical(logits.log_softmax(-1)),
            torch.tensor([0.8, 0.2]).log(),
            torch.tensor([0.16, 0.16]),
        ),
    ]
    for family, parameters, exact in cases:
        copies = parameters.repeat(batches, 1).requires_grad_()
        family(copies[:, None].expand(-1, _STEPS_IN_A_BATCH, -1)).score(generator).sum().backward()
        torch.testing.assert_close(copies.grad.square().mean(0) / _STEPS_IN_A_BATCH, exact, rtol=0.08, atol=0)


def test_frozen_columns_act_as_they_did_even_after_a_phase_is_added(out):
    brief = [(task, 240) for task, _ in SHIFTED]
    finals(out, brief, PPO, "progressive")
    finals(out, [*brief, (toy("Match", "third", shift=2), 240)], PPO, "progressive")
    seen = torch.randn(30, 3).numpy()

    def acts(run, task):
        run._generator.manual_seed(0)
        return [run.act(row, task, explore=True) for row in seen]

    for phase, task in enumerate(("first", "second")):
        assert (
            acts(habitus.load(out), task)
            == acts(habitus.load(out, phase=phase), task)
            != acts(habitus.load(out), "third")
        )
    agent = last_agent(out)
    assert all(weight[:, :32].any() and weight[:, 32:].any() for weight in agent.control.policy.laterals)


def test_the_memory_is_dealt_to_other_shards_on_a_resume(out):
    brief, retention = [(task, 200) for task, _ in OPPOSITE], {"kind": "rehearsal", "bytes": 12 * 120}
    finals(out, brief[:1], SAC, retention)
    finals(out, brief, SAC, retention, replay={"shards": 3})
    assert events(out, "resumed")[0]["replay"]["memory"] == {"first": 120}
    assert events(out, "checkpoint")[-1]["replay"]["memory"] == {"first": 60, "second": 60}


@pytest.mark.slow
def test_with_a_byte_budget_memory_is_flat_from_4_tasks_to_40(out):
    phases = [(toy("Copy", f"task{n}", numbers=2 + n % 3, motors=1), 120) for n in range(40)]
    retention = {"kind": "hippo", "bytes": 4800, "coefficients": 2}
    control = {**SAC, "hidden": [4], "batch_size": 4, "updates_per_step": 0.011}
    config = small(*phases, control=control, retention=retention, replay={"shards": 1})
    train(config | {"evaluation": {"every": None, "episodes": 1, "max_length": 1}}, out)
    reported = [size for _, size in curves(out)["retention/memory_bytes"]]
    assert len(reported) == 40 and all(0.8 * 4800 < size <= 4800 for size in (reported[3], reported[39]))
    assert max(reported) <= 4800

    store = CheckpointStore(out / "checkpoints")

    pages = [Trajectories.decode(store.read_page(p.digest)) for p in store.load(print)[0].pages if p.table == "memory"]
    assert len(pages) == 40
    assert sum(column.nbytes for page in pages for column in page.steps.values()) == reported[39]


@pytest.mark.parametrize(
    ("phases", "control", "more", "reason"),
    [
        (OPPOSITE, SAC, {"retention": "clear"}, "Set control.reset to false"),
        (OPPOSITE, KEPT, {"retention": "progressive"}, "Set control.reset to true"),
        (
            OPPOSITE,
            SAC,
            {"retention": "progressive", "default_policy": "vdo"},
            "variational dropout on the control, which this vdo has",
        ),
        (
            SHIFTED,
            {**PPO, "reset": False},
            {"retention": "clear"},
            "old steps, which this ppo does not provide. Use sac or dqn or impala",
        ),
        (SHIFTED, {**IMPALA, "lstm_size": 8}, {"retention": "rehearsal"}, "Set control.lstm_size to 0"),
        (SHIFTED, {**DQN, "reset": True}, {"retention": "ewc"}, "Set control.reset to false"),
        ([(toy("Moving"), 100)], IMPALA, {"retention": "hippo"}, "action masks do not survive"),
        (OPPOSITE, SAC, {"retention": {"kind": "rehearsal", "bytes": 40}}, "on each shard takes 48"),
        (
            OPPOSITE,
            SAC,
            {"retention": "ewc", "default_policy": {"kind": "rpo", "starts_control": True}},
            "Set starts_control to false",
        ),
        (SHIFTED, PPO, {"replay": {"capacity": 100}}, "a batch on each shard takes 160"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(out, phases, control, more, reason):
    with pytest.raises(InputError, match=reason):
        train(small(*phases, control=control, **more), out)
