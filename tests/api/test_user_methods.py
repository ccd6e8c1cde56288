"""Users' controls, networks and add-ons, and how they are refused."""

import contextlib
import re

import numpy as np
import pytest
import torch
from agents import agent_of, last_agent, tensors
from runs import EXAMPLES, SMALL_SAC, curves, events, rows, small, toy, train

import habitus
from habitus import InputError, RunError
from habitus.networks.upgrades import with_policy_names
from habitus.orchestration.config.files import read_config, read_written, read_yaml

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


@pytest.mark.slow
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
        ({"control": {"critic_network": "user_methods:Shapeless"}}, r"Shapeless gives the shape \(6,\)"),
        (
            {"control": {"network": {"kind": "user_methods:Only", "part": "x", "shape": [1]}}},
            r"KeyError: 'x', at .*user_methods.py, line .*'observation': \(2,\)",
        ),
        ({"control": {"network": {"kind": "user_methods:Gated", "activation": "tanh"}}}, "activation is not a setting"),
        ({"control": {"network": {"kind": "user_methods:Odd", "how": "unsaved"}}}, "with register_buffer"),
        (
            {"control": {"network": {"kind": "user_methods:Odd", "how": "batch norm"}}, "learners": {"count": 2}},
            "batch norm",
        ),
        ({"control": {"network": {"kind": "residual", "expansion": 1e9}}}, "Lower the size of control.network"),
        (
            {"control": "user_methods:Constant", "addons": "l2_init"},
            "l2_init needs a critic network, and .* trains none",
        ),
        ({"control": {"kind": "user_methods:Constant", "critic_network": "residual"}}, "critic_network is set, and"),
        (
            {
                "control": {"kind": "ppo", "unroll": 4, "state_dependent_std": False},
                "default_policy": {"kind": "rpo", "starts_control": True},
            },
            "cannot be copied",
        ),
        ({"control": {"network": {"hidden": [1e10]}}}, "Lower control.network.hidden"),
        ({"control": {"network": "user_methods:Gated"}, "addons": "redo"}, "addons.0: redo has to know"),
        ({"control": {"network": "residual"}, "retention": "progressive"}, "Set control.network to mlp"),
        ({"control": A2C | {"critic_learning_rate": 1}}, "needs a critic_network"),
        ({"control": A2C, "addons": {"kind": "redo", "networks": "critic"}}, "Give it a control.critic_network"),
        ({"control": A2C, "default_policy": "vdo"}, "samples variational weights.* Use sac or ddpg or impala or ppo"),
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
        ({"addons": {"kind": "user_methods:Slip", "part": "NoGradient"}}, "policy_loss of slip is a float"),
        ({"addons": {"kind": "user_methods:Slip", "part": "NoMean"}}, "Take its mean"),
        ({"addons": {"kind": "user_methods:Slip", "part": "Column"}}, "reward_term of slip has the shape"),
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


@pytest.mark.parametrize(
    ("addon", "warning"),
    [
        ({"kind": "user_methods:Slip", "part": "Misspelt"}, "Did you mean policy_loss"),
        ({"kind": "user_methods:Slip", "part": "Unasked"}, "has an update, which is never called"),
        ({"kind": "user_methods:Slip", "part": "Growing"}, "could not be resumed: .*slip.late"),
        ("redo", "its every is 1,000 and the run makes 40 updates"),
        ({"kind": "shrink_and_perturb", "every": None}, "its networks are new in each phase"),
    ],
)
def test_a_method_that_would_do_nothing_or_not_resume_is_warned_of(out, addon, warning):
    train(small((toy("Aim"), 100), (toy("Aim"), 100), addons=addon), out)
    (told,) = events(out, "warning")
    assert re.search(warning, told["message"])


def test_a_part_sees_and_replaces_gradients(out):
    train(config := AIM | {"addons": {"kind": "user_methods:Slip", "part": "Freezing"}}, out)
    trained, new, logged = last_agent(out).control, agent_of(config).control, curves(out)
    torch.testing.assert_close([*trained.policy.parameters()], [*new.policy.parameters()], rtol=0, atol=0)
    assert not torch.equal(trained.critics.torso.layers[0].weight, new.critics.torso.layers[0].weight)
    assert min(value for _, value in logged["slip/actor/norm"]) > 0 and logged["slip/ended"] == [(400, 1)]


def test_a_greedy_policy_over_logits_learns_and_is_not_rescaled_with_the_rewards(out):
    control = {"kind": "user_methods:Categorical", "n_step": 1, "hidden": [16], "learning_rate": 0.01}
    assert train(small((toy("Match"), 600), control=control, addons="l2_init"), out).summary["final_return"] == {
        "match": 5
    }
    control = last_agent(out).control
    before = control.policy.values.head.weight.clone()
    control.rescale_values(torch.tensor(2.0))
    assert torch.equal(control.policy.values.head.weight, before)


@pytest.mark.parametrize("how", ["frozen", "tokens", "reordered"])
def test_an_unusual_network_runs_with_other_methods_and_gains_a_task_only_if_that_keeps_its_meaning(out, how):
    sections = {
        "control": SMALL_SAC | {"network": {"kind": "user_methods:Odd", "how": how}},
        "addons": "weight_projection",
    }
    sections["default_policy"] = {"kind": "mdlc", "final_states": 8, "final_updates": 2}
    sections["retention"] = {"kind": "ewc", "fisher_batches": 1}
    phases = [(toy("Aim", name), 60) for name in "abc"]
    train(small(*phases[:2], **sections), out)
    with pytest.raises(InputError, match="another number of tasks") if how == "reordered" else contextlib.nullcontext():
        assert train(small(*phases, **sections), out).summary["steps"] == 180


def test_a_nested_kind_is_replaced_and_remembered_as_a_sections_is(out):
    addon = {"kind": "lambda_features", "reward_on": "departure"}
    config = small((toy("Aim"), 60), control={"network": {"kind": "residual", "expansion": 2}}, addons=[addon])
    written = read_written(config, ["control.network.kind=mlp", "addons.0.kind=l2_init"])
    assert (written.config().control.network.kind, len(written.notes)) == ("mlp", 2)
    assert read_config(config, ["addons.0.paid_on=arrival"]).addons[0].reward_on == "arrival"
    train(config, out)
    assert train({"phases": config["phases"] * 2}, out, "control.network.expansion=2").summary["steps"] == 120


def test_a_report_has_the_results_of_kinds_that_are_addons(tmp_path, out):
    addons = [
        {"kind": "ewc", "fisher_batches": 1},
        {"kind": "mdlc", "final_states": 8, "final_updates": 2},
        "lambda_features",
    ]
    train(small((toy("Aim", "a"), 60), (toy("Aim", "b"), 60), addons=addons, representation="lambda_features"), out)
    (kept,) = [row["value"] for row in habitus.report(out, out=tmp_path / "report") if row["metric"] == "memory_bytes"]
    assert kept == last_agent(out).parts["ewc"].memory_bytes > 0
    assert (tmp_path / "report" / "default_policy.svg").exists()
    assert {f"{role}/value/a/predicted_value" for role in ("representation", "lambda_features")} <= curves(out).keys()


def test_buffers_that_a_user_called_after_the_first_releases_parameters_get_todays_names():
    agent, policy = agent_of(AIM), "by_role.control.policy."
    stored = {
        f"{policy}layers.0.bias": 0,
        "by_role.x.fisher_layers_0_bias": 1,
        "by_role.x._extra_state": {"of": {"layers.0.bias": 2}},
    }
    assert list(with_policy_names(agent, policy, stored).items())[1:] == [
        ("by_role.x.fisher_torso_layers_0_bias", 1),
        ("by_role.x._extra_state", {"of": {"torso.layers.0.bias": 2}}),
    ]
    assert "torso.layers.0.bias" in dict(agent.control.policy.named_parameters())
