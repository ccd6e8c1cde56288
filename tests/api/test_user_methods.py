"""Users' controls, networks and add-ons, and how they are refused."""

import numpy as np
import pytest
import torch
from agents import agent_of, last_agent, tensors
from runs import EXAMPLES, SMALL_SAC, curves, events, rows, small, toy, train

import habitus
from habitus import InputError, RunError
from habitus.orchestration.config.files import read_config, read_yaml

AIM = small((toy("Aim"), 400))
A2C = {"kind": "user_methods:A2c", "hidden": [16], "lstm_size": 0, "unroll": 5, "learning_rate": 0.01, "discount": 0.5}


@pytest.mark.parametrize("name", ["td3", "residual_critic", "critic_reset", "curiosity"])
def test_an_example_is_short_and_has_only_public_names(name):
    lines = (EXAMPLES / f"{name}.py").read_text().splitlines()
    assert len(lines) <= 60
    assert {line.split()[1] for line in lines if line.startswith("from habitus")} <= {
        "habitus.extend",
        "habitus.losses",
    }


@pytest.mark.parametrize("more", [{}, {"critic_network": "residual"}, {"network": "user_methods:Gated"}], ids=str)
def test_an_on_policy_control_of_a_users_learns(out, more):
    assert (
        train(small((toy("Match"), 2000), control=A2C | more, addons="l2_init"), out).summary["final_return"]["match"]
        == 5
    )


@pytest.mark.parametrize("network", ["user_methods:Gated", {"kind": "residual", "activation": "gelu"}], ids=str)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_network_learns_is_distilled_and_is_exported(tmp_path, network, precision):
    default = {"kind": "mdlc", "final_states": 200, "final_updates": 200}
    config = small(
        (toy("Aim"), 3000),
        control=SMALL_SAC | {"network": network, "hidden": [16], "n_step": 1},
        default_policy=default,
    )
    run = train(config, tmp_path / "run", f"learners.precision={precision}")
    for policy in ("control", "default"):
        run.export(tmp_path / "policy.pt2", policy=policy)
        exported = torch.export.load(tmp_path / "policy.pt2").module()
        for seen in (-0.5, 0.5):
            action = run.act([seen, 0], policy=policy)
            assert action == pytest.approx([seen], abs=0.25)
            assert exported(torch.tensor([seen, 0])).tolist() == pytest.approx(action, abs=1e-6)


def test_a_network_that_draws_random_numbers_gives_one_result_and_acts_without_them(tmp_path):
    config = AIM | {"control": SMALL_SAC | {"network": {"kind": "user_methods:Gated", "dropout": 0.3}}}
    first, second = (train(config, tmp_path / name) for name in "ab")
    torch.testing.assert_close(*(tensors(last_agent(run.path)) for run in (first, second)), rtol=0, atol=0)
    assert first.evaluate() == first.summary["final_return"]


def test_a_network_reads_a_part_of_the_observation_by_name(out):
    network = {"kind": "user_methods:Only", "part": "inner.cue", "shape": [3]}
    run = train(small((toy("Nested"), 1000), control=SMALL_SAC | {"network": network, "n_step": 1}), out)
    assert run.summary["final_return"] == {"nested": 5}


def test_orthogonal_weights_have_their_gains():
    network = {"initialisation": "orthogonal", "hidden": [5, 5]}
    control = agent_of(
        AIM | {"control": {"kind": "ppo", "unroll": 8, "network": network, "critic_network": network}}
    ).control
    layers = control.policy.torso.layers[1], control.policy.head, control.critic.torso.layers[1], control.critic.head
    for layer, gain in zip(layers, (2**0.5, 0.01, 2**0.5, 1), strict=True):
        np.testing.assert_allclose(torch.linalg.svdvals(layer.weight), gain, rtol=1e-4)
        assert not layer.bias.any()


def test_several_methods_of_one_role_run_side_by_side_each_under_its_own_name(out):
    addons = [{"kind": "rehearsal", "bytes": 1000}, "l2_init", {"kind": "L2_init", "networks": "critic"}]
    phases = (toy("Aim", "a"), 200), (toy("Aim", "b"), 200)
    train(small(*phases, retention={"kind": "ewc", "fisher_batches": 2}, addons=addons), out)
    logged, parts = curves(out), last_agent(out).parts
    assert {"retention/penalty", "rehearsal/cloning_loss", "l2_init/actor/squared_distance"} <= logged.keys()
    assert [tag for tag in logged if tag.startswith("l2_init_2/")] == ["l2_init_2/critic/squared_distance"]
    kept = parts["retention"].memory_bytes, parts["rehearsal"].memory_bytes
    assert all(kept) and logged["retention/memory_bytes"][-1][1] == sum(kept)


def test_a_comparison_tells_variants_apart_by_their_addons(tmp_path):
    for name, addons in {"a": [], "b": ["redo"], "c": [{"kind": "redo", "every": 5}]}.items():
        train(small((toy("Aim"), 60), addons=addons), tmp_path / name)
    names = {row["variant"] for row in habitus.report(tmp_path)}
    assert names == {"addons=none", "addons=redo, addons.redo.every=1000", "addons=redo, addons.redo.every=5"}


def test_a_part_acts_for_just_its_span_and_is_told_what_it_earned(out):
    addon = {"kind": "user_methods:Scripted", "start": 35, "stop": 58}
    train(small((toy("Aim", gain=0) | {"time_limit": 1}, 200), addons=addon), out)
    held = [at for at, row in enumerate(rows(out, "episodes.csv")) if float(row["return"]) == 0.5]
    assert held == list(range(35, 58))
    assert curves(out)["scripted/earned/0"][-1][1] == 0.5


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (
            {"control": {"network": "residul"}},
            "control.network: there is no network kind residul. Did you mean residual",
        ),
        (
            {"control": {"network": {"kind": "residual", "hidden": [4, 8]}}},
            "control.network: a residual network has one",
        ),
        ({"control": {"critic_network": "user_methods:Shapeless"}}, r"control.critic_network: .* the shape \(6,\)"),
        ({"control": {"network": {"kind": "user_methods:Only", "part": "x", "shape": [1]}}}, "KeyError: 'x'"),
        ({"control": {"network": {"kind": "user_methods:Gated", "activation": "tanh"}}}, "activation is not a setting"),
        ({"control": {"network": {"hidden": [1e10]}}}, "Lower control.network.hidden"),
        ({"control": {"network": "user_methods:Gated"}, "addons": "redo"}, "addons.0: redo has to know"),
        ({"control": {"network": "residual"}, "retention": "progressive"}, "Set control.network to mlp"),
        ({"control": A2C | {"critic_learning_rate": 1}}, "needs a critic_network"),
        ({"control": A2C, "addons": {"kind": "redo", "networks": "critic"}}, "Give it a control.critic_network"),
        ({"control": A2C, "default_policy": "vdo"}, "samples variational weights.* Use sac or ddpg or ppo"),
        ({"addons": ["redo", "l2init"]}, "addons.1: there is no add-on l2init. Did you mean l2_init"),
        ({"addons": [{"kind": "redo", "evry": 1}]}, "addons.0.evry is not a setting"),
        ({"addons": "user_methods:A2c"}, "is a kind of control"),
        ({"addons": ["ewc", "progressive"]}, "addons.1: progressive does not work with a policy that is retained"),
        ({"addons": ["rpo", "mdlc"]}, "each keep a table called distillation"),
        ({"retention": "redo"}, "there is no retention kind redo"),
        ({"control": {"kind": "ppo", "trace": 0.5, "gae_lambda": 0.6}}, "trace is another name for gae_lambda"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused_at_the_start(out, sections, message):
    with pytest.raises(InputError, match=message):
        train(AIM | sections, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"control": "user_methods:Constant", "retention": "ewc"}, "never calls step.policy_terms"),
        ({"addons": {"kind": "user_methods:Asking", "table": "unfed"}}, "table unfed, which has none"),
        ({"addons": {"kind": "user_methods:Asking", "table": "unfeed"}}, "Did you mean unfed"),
        ({"addons": {"kind": "user_methods:Scripted", "start": 0, "stop": 9, "policy": "x"}}, "asks for x to act"),
    ],
)
def test_a_mistake_that_shows_only_in_training_ends_the_run_with_its_cause(out, sections, message):
    with pytest.raises(RunError, match=message):
        train(AIM | sections, out)


@pytest.mark.parametrize(
    ("written", "override"), [("trace", "gae_lambda"), ("gae_lambda", "trace"), ("trace", "trace")]
)
def test_an_override_replaces_a_setting_under_either_of_its_names(out, written, override):
    config = small((toy("Aim"), 64), control={"kind": "ppo", "unroll": 4, written: 0.1})
    train(config, out, f"control.{override}=0.2")
    assert read_yaml(out / "config.yaml")["control"]["gae_lambda"] == 0.2
    assert not events(out, "note")
    nested = config | {"default_policy": {"kind": "rpo", "kl": {"unpaid_weight": 2}}, "sampler": {"window": 2}}
    both = read_config(nested, ["default_policy.kl.zero_reward_weight=3", "sampler.memory=4"])
    assert (both.default_policy.kl.zero_reward_weight, both.sampler.window) == (3, 4)
