"""The retentions under which an earlier task has a policy of its own."""

import pytest
import torch
from agents import last_agent
from cutting import train_until
from runs import SMALL_SAC, curves, small, summary, toy, train

import habitus
from habitus.core.spaces import VECTOR
from habitus.learners.retention.clonex import Clonex
from habitus.orchestration.storage.checkpoints import CheckpointStore

SAC = {**SMALL_SAC, "discount": 0, "n_step": 1, "updates_per_step": 0.35}
PPO = {"kind": "ppo", "hidden": [32, 32], "discount": 0, "learning_rate": 1e-2, "batch_size": 4, "unroll": 20}
RETENTIONS = {
    "distillation": ("auto", {"hidden": [32], "final_updates": 300, "batch_size": 32, "learning_rate": 0.01}),
    "clonex": (False, {"batch_size": 32}),
    "packnet": (False, {"final_updates": 100, "batch_size": 32}),
}


def copy(name, gain=1.0):
    return toy("Copy", name, numbers=1, motors=1, gain=gain)


def config(kind, tasks, steps, control=SAC, **more):
    reset, settings = RETENTIONS[kind]
    sections = {"control": {**control, "reset": reset}, "retention": {"kind": kind, **settings}}
    return small(*((task, steps) for task in tasks), evaluation={"every": None, "episodes": 8}, **sections | more)


@pytest.mark.parametrize("kind", RETENTIONS)
@pytest.mark.slow
def test_opposite_tasks_are_kept_with_no_task_id_through_a_resume_and_an_export(out, kind):
    whole = config(kind, [copy("first"), copy("second", -1)], 800, learners={"compile": True})
    train_until(1300, whole, out, checkpoint_at=1200)
    run = train(whole | {"phases": [*whole["phases"], {"tasks": copy("third", 0), "steps": 500}]}, out)
    assert not last_agent(out).preprocessor.spec.tasks
    assert min(summary(out)["final_return"].values()) > 4.2
    assert curves(out)["retention/memory_bytes"][-1][1] > 0
    run.export(out / "first.pt2", task="first")
    action = torch.export.load(out / "first.pt2").module()(torch.tensor([0.5]))
    assert action.tolist() == pytest.approx(run.act([0.5], task="first"), abs=1e-5)


@pytest.mark.parametrize("kind", RETENTIONS)
def test_ppo_keeps_discrete_tasks(out, kind):
    train(config(kind, [toy("Match", "first"), toy("Match", "second", shift=1)], 1200, PPO), out)
    assert summary(out)["final_return"] == {"first": 5, "second": 5}


def test_a_student_leaves_the_control_to_start_a_phase_as_it_would(out):
    taught = config("distillation", [copy("first"), copy("second", -1)], 200)
    for name, its in {"with": taught, "without": taught | {"retention": "none"}}.items():
        train_until(210, its, out / name, "control.reset=true")
    torch.testing.assert_close(*(last_agent(out / name).control.state_dict() for name in ("with", "without")))


def test_packnet_shares_out_each_matrix_and_never_moves_what_a_phase_has_kept(out):
    tasks = [copy("first"), copy("second", -1), copy("third", 0), copy("first")]
    decaying = SAC | {"optimiser": {"weight_decay": 0.01}}
    train(config("packnet", tasks, 200, decaying), out)
    for owners in last_agent(out).parts["retention"].owners.buffers():
        assert owners.flatten().bincount().tolist() == [0, *[owners.numel() // 4] * 4]
    later = [habitus.load(out, phase=phase).act([0.3], task="second") for phase in (2, 3)]
    assert later[0] == later[1]


def test_a_task_that_comes_back_to_packnet_starts_as_it_was(out):
    whole = config("packnet", [copy("first"), copy("second", -1), copy("first")], 200)
    train_until(410, whole, out)
    agent = last_agent(out)
    inputs = agent.preprocessor({VECTOR: torch.tensor([[0.3]])}, torch.tensor([0]))
    action = agent.control.policy.distribution(inputs).mode()[0].tolist()
    assert action == pytest.approx(habitus.load(out, phase=1).act([0.3], task="first"), abs=1e-6)


def test_clonex_tries_each_old_head_and_then_explores_with_the_best(out, monkeypatch):
    spans, asked = Clonex.acting_spans, []
    monkeypatch.setattr(Clonex, "acting_spans", lambda *given: asked.append(spans(*given)) or asked[-1])
    whole = config("clonex", [copy("first"), copy("second", -1), copy("twin")], 600)
    train_until(1400, whole, out, checkpoint_at=1350)
    ledger = CheckpointStore(out / "checkpoints").load(print)[0].ledger
    earned = {span: reward / steps for span, _, steps, reward, _ in ledger["task_earned"]}
    assert earned["head 0"] > earned["head 1"] + 0.3
    assert [(span.policy, span.start, span.stop) for span in asked[-1]] == [("head 0", 120, 240)]
