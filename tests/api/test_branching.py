"""Runs that go on from another's checkpoint."""

import numpy as np
import pytest
from riddles import QUICK
from runs import SMALL_SAC, curves, events, rows, small, toy, train
from written_runs import Measured

import habitus
from habitus import InputError
from habitus.core import codec
from habitus.orchestration.storage.checkpoints import CheckpointStore

LEFT, RIGHT = toy("Aim", "left", gain=-1.0), toy("Aim", "right", gain=1.0)
FIRST, KEPT = (RIGHT, 900), SMALL_SAC | {"reset": False}


@pytest.fixture(scope="module")
def trunk(tmp_path_factory):
    return train(small(FIRST), tmp_path_factory.mktemp("trunk") / "run")


def branch(trunk, out, *overrides, **sections):
    return train(small(FIRST, (LEFT, 600), branch_from=str(trunk.path), **sections), out, *overrides)


def test_a_branch_has_the_trunks_logs_policy_and_critics_and_takes_only_its_own_steps(trunk, out):
    run = branch(trunk, out, control=KEPT | {"updates_per_step": 0.5, "learning_rate": 1e-30})
    assert [row for row in rows(out, "episodes.csv") if row["phase"] == "0"] == rows(trunk.path, "episodes.csv")
    assert curves(out)["evaluation/control/right"][:3] == curves(trunk.path)["evaluation/control/right"]
    assert run.summary["updates"] == trunk.summary["updates"] + 240
    ours, theirs = (codec.decode(CheckpointStore(path / "checkpoints").newest().learner) for path in (out, trunk.path))
    assert any("critics" in name for name in theirs)
    assert all(
        np.allclose(ours[name], theirs[name]) for name in theirs if ".critics." in name or ".policy.head" in name
    )
    assert habitus.report(out, quiet=True)
    assert branch(trunk, out, control={}).summary == run.summary


@pytest.mark.parametrize(
    "sections",
    [
        {"retention": {"kind": "rehearsal", "weight": 5}},
        {"retention": {"kind": "ewc", "fisher_batches": 8, "weight": 1e4}},
        {"retention": "clonex", "control": KEPT},
        {"retention": {"kind": "packnet", "final_updates": 200}},
        {"retention": {"kind": "distillation", "final_updates": 400}, "control": SMALL_SAC | {"reset": "auto"}},
    ],
    ids=lambda sections: str(sections["retention"]),
)
def test_a_retention_that_is_new_in_the_branch_keeps_the_trunks_task(trunk, out, sections):
    learned = trunk.summary["final_return"]["right"]
    assert branch(trunk, out, **sections).summary["final_return"]["right"] > learned - 0.5
    assert events(out, "phase_ended")[0]["returns"]["right"] == pytest.approx(learned, abs=1e-3)


def test_without_one_the_task_is_forgotten_unless_the_replay_is_kept(trunk, tmp_path):
    tuned = branch(trunk, tmp_path / "tuned", control=KEPT)
    assert tuned.summary["final_return"]["right"] < trunk.summary["final_return"]["right"] - 2
    branch(trunk, tmp_path / "replaying", control=KEPT, replay={"across_phases": True})
    held = [events(tmp_path / name, "checkpoint")[-1]["replay"]["experience"] for name in ("tuned", "replaying")]
    assert held == [{"left": 600}, {"right": 900, "left": 600}]


def test_a_default_policy_that_is_new_in_the_branch_is_distilled_from_the_trunk(trunk, out):
    branch(trunk, out, default_policy={"kind": "rpo", "final_updates": 300, "final_states": 500})
    distilled = habitus.load(out, phase=0).evaluate("right", policy="default")["right"]
    assert distilled == pytest.approx(trunk.summary["final_return"]["right"], abs=0.4)


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        ("control.hidden=[8]", "its networks are others"),
        ("control.hidden=[64,64]", "its networks are others"),
        ("control.network.activation=tanh", "activation is relu, not tanh"),
        ("control=ddpg", "control.kind is sac, not ddpg"),
        ("retention=progressive", "its networks are others"),
        ("phases.0.steps=800", "lists the trunk's phases"),
        ("retention=hippo", "hippo learns from steps in a form that it has not kept"),
        ("branch_from=nowhere", "holds no run"),
    ],
)
def test_a_branch_that_cannot_go_on_from_the_trunk_is_refused(trunk, out, override, reason):
    with pytest.raises(InputError, match=f"cannot be the trunk: .*({reason})"):
        branch(trunk, out, override)
    assert not out.exists()


@pytest.mark.slow
def test_a_comparison_trains_the_shared_phases_once_for_each_seed(out):
    config = small((RIGHT, 128), (LEFT, 128), control=QUICK["ppo"])
    variants = {"scratch": [], "rehearsal": ["retention=rehearsal"]}
    for _ in range(2):
        habitus.compare(config, variants=variants, seeds=2, share=1, out=out, quiet=True)
    shared = {
        name: [
            [row for row in rows(out / name / f"seed-{seed}", "episodes.csv") if row["phase"] == "0"] for seed in (0, 1)
        ]
        for name in variants
    }
    assert shared["scratch"] == shared["rehearsal"] and shared["scratch"][0] != shared["scratch"][1]
    assert {row["variant"] for row in habitus.report(out, quiet=True) if row["seeds"] == 2} == set(variants)
    with pytest.raises(InputError, match="wider: it cannot go on from the run of the shared phases"):
        habitus.compare(config, variants={"wider": ["control.hidden=[64]"]}, share=1, out=out / "other")
    assert not (out / "other").exists()


def test_seeds_of_one_trunk_are_not_passed_off_as_independent(trunk, tmp_path):
    for seed in 0, 1:
        branch(trunk, tmp_path / str(seed), f"seed={seed}", "phases.1.steps=20")
    assert "2 seeds of sac are branches of one run" in Measured(tmp_path).notes


def test_a_smaller_share_leaves_the_trunks_as_they_are(out):
    config = small((RIGHT, 20), (LEFT, 20), (RIGHT, 20), evaluation={"episodes": 1})
    habitus.compare(config, variants={"x": []}, seeds=1, share=2, out=out, quiet=True)
    with pytest.raises(InputError, match="for a larger share than 1"):
        habitus.compare(config, variants={"y": []}, seeds=1, share=1, out=out, quiet=True)
