"""The optimiser against torch's own, eagerly and as the compiler is given it."""

import pytest
import torch
from agents import agent_of, last_agent, tensors
from runs import SMALL_SAC, curves, small, toy, train
from torch.optim import Adam, AdamW, lr_scheduler

from habitus.compilation.inductor_worker import traced
from habitus.compilation.recorder import record
from habitus.learners.engine.group import Group
from habitus.learners.engine.optimiser import Optimiser, OptimiserSettings

STEPS = 12
SCHEDULERS = {
    "constant": lambda optimiser: lr_scheduler.ConstantLR(optimiser, 1),
    "linear": lambda optimiser: lr_scheduler.LinearLR(optimiser, 1, 0.1, STEPS),
    "cosine": lambda optimiser: lr_scheduler.CosineAnnealingLR(optimiser, STEPS, 0.005),
}


def loss_of(weight, scalar, scale):
    return scale * ((weight - 3).square().sum() + (scalar + 1).square())


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("schedule", SCHEDULERS)
@pytest.mark.parametrize(("kind", "theirs"), [("adam", Adam), ("adamw", AdamW)])
def test_it_takes_torchs_steps_and_leaves_scalars_unclipped_undecayed_and_unscheduled(kind, theirs, schedule, compiled):
    ours, expected = ([torch.nn.Parameter(torch.arange(3.0)), torch.nn.Parameter(torch.ones(()))] for _ in range(2))
    options = {"betas": (0.8, 0.9), "weight_decay": 0.3}
    settings = OptimiserSettings(kind=kind, epsilon=0.01, schedule=schedule, final_share=0.1, **options)
    optimiser = Optimiser(Group(), (ours[:1], 0.05), max_norm=2, settings=settings, scalars=(ours[1:], 0.2))
    reference = theirs(expected[:1], 0.05, eps=0.01, **options), Adam(expected[1:], 0.2, (0.8, 0.9), 0.01)
    scheduler, scale = SCHEDULERS[schedule](reference[0]), torch.ones(())

    def update():
        optimiser.minimise(loss := loss_of(*ours, scale))
        return loss.detach()

    recording = record(update, [scale])
    graph = traced(recording.source, recording.inputs([scale]))
    for step in range(STEPS):
        scale.fill_([0.01, 100, 1][step % 3])
        optimiser.rate_share.fill_(settings.share_at(step / STEPS, 0))
        graph(*recording.inputs([scale])) if compiled else update()
        loss_of(*expected, scale).backward()
        norm = torch.nn.utils.clip_grad_norm_(expected[:1], 2)
        for one in reference:
            one.step(), one.zero_grad()
        scheduler.step()
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(optimiser.gradient_norm(ours[:1]), norm)


@pytest.mark.parametrize(("over", "shares"), [("phase", [0.5, 0, 0.5, 0]), ("run", [0.75, 0.5, 0.25, 0])])
def test_a_schedule_spans_a_phase_or_the_run(out, over, shares):
    control = SMALL_SAC | {
        "warmup_steps": 0,
        "learning_rate": 1e-3,
        "optimiser": {"schedule": "linear", "schedule_over": over},
    }
    train(small((toy("Aim", "a"), 640), (toy("Aim", "b"), 640), control=control), out, "actors.unroll=2")
    logged = curves(out)["control/learning_rate"]
    found = [min(logged, key=lambda point: abs(point[0] - step))[1] for step in (320, 640, 960, 1280)]
    assert found == pytest.approx([1e-3 * share for share in shares], abs=5e-5)


def test_the_size_of_a_block_does_not_change_a_schedule(tmp_path):
    control = {
        "kind": "user_methods:Constant",
        "optimiser": {"schedule": "cosine"},
        "warmup_steps": 49,
        "updates_per_step": 40,
    }
    runs = [
        train(small((toy("Aim"), 50), control=control), tmp_path / str(size), f"learners.updates_per_call={size}").path
        for size in (3, 64)
    ]
    first, second = (tensors(last_agent(run))["by_role.control.weight"] for run in runs)
    # With a constant gradient, Adam's steps are its learning rates.
    assert first == second == pytest.approx(-1e-3 * (40 + 1) / 2, rel=1e-4)


@pytest.mark.parametrize(
    "control", [SMALL_SAC, {"kind": "ddpg"}, {"kind": "ppo", "unroll": 8, "critic_network": "mlp"}]
)
@pytest.mark.parametrize("slow", ["actor", "critic"])
def test_each_network_has_its_own_rate(out, control, slow):
    rates = {"learning_rate": 1e-2, "critic_learning_rate": 1e-2}
    rates["learning_rate" if slow == "actor" else "critic_learning_rate"] = 1e-12
    train(config := small((toy("Aim"), 400), control=control | rates), out)
    trained, new = last_agent(out), agent_of(config)
    for network, start in zip(trained.networks, new.networks, strict=True):
        pairs = zip(network.module.torso.parameters(), start.module.torso.parameters(), strict=True)
        assert all(torch.allclose(*pair, atol=1e-8) for pair in pairs) == (network.name == slow)
    assert [network.name for network in new.networks] == ["actor", "critic"]
