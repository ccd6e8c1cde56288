"""Every default policy, with each control."""

import pytest
import torch
from runs import SMALL_SAC, curves, small, summary, toy, train

import habitus
from habitus import InputError
from habitus.networks.policies import DISTRIBUTION, Policy
from habitus.networks.snapshots import deserialise
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.storage.run_directory import RunDirectory

CONTROLS = {
    "sac": {**SMALL_SAC, "n_step": 1, "learning_rate": 0.01},
    "impala": {
        "kind": "impala",
        "hidden": [],
        "lstm_size": 16,
        "unroll": 3,
        "batch_size": 4,
        "learning_rate": 0.02,
        "discount": 0.1,
    },
}
SHORT = {"final_states": 200, "final_updates": 60, "batch_size": 32, "learning_rate": 0.01}
STRONG = {**SHORT, "kl": {"rule": "fixed", "weight": 3}}
# At the others' learning rate, a default that starts on an untrained control's labels loses its units.
FOLLOWING = {"learning_rate": 0.003, "batch_size": 32, "capacity": 200, "final_updates": 150, "trial": True}
FOLLOWING["kl"] = {"weight": 0.5}
UNPAID = {**toy("Nested", "unpaid"), "wrappers": [{"id": "gymnasium.wrappers:ClipReward", "kwargs": {"max_reward": 0}}]}


def cued(out, control, default, unpaid=500):
    """Learns to name a cue, and then has a task that pays nothing. Returns how often it names the cue after that."""
    phases = (toy("Nested"), 700 if control == "sac" else 2000), (UNPAID, unpaid)
    train(small(*phases, control=CONTROLS[control], default_policy=default, evaluation={"episodes": 16}), out)
    return summary(out)["final_return"]["nested"] / 5


def stored(out, name, phase):
    return deserialise(RunDirectory(out).load_policies(phase).policies[name], Policy)


@pytest.mark.slow
@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize(
    ("default", "carried"),
    [
        ({"kind": "none"}, False),
        ({"kind": "mdlc", **STRONG, "sample_weights": True, "beta": 0.1}, True),
        ({"kind": "rpo", **STRONG}, True),
        ({"kind": "tvpo", **STRONG}, True),
        ({"kind": "distral", **FOLLOWING}, True),
        ({"kind": "manual_ia", **STRONG, "hide": ["noise"]}, True),
        ({"kind": "manual_ia", **STRONG, "hide": ["inner.cue"]}, False),
    ],
    ids=lambda value: f"{value['kind']}{value.get('hide', '')}" if isinstance(value, dict) else "",
)
def test_a_default_that_can_see_the_cue_teaches_it_to_the_next_control(out, control, default, carried):
    assert (cued(out, control, default) > 0.85) == carried


@pytest.mark.parametrize("control", CONTROLS)
def test_a_control_can_start_as_the_default(out, control):
    idle = {"kind": "mdlc", **SHORT, "starts_control": True, "kl": {"weight": 1e-9}}
    assert cued(out, control, idle, unpaid=12) > 0.85


@pytest.mark.parametrize("control", CONTROLS)
def test_dropout_on_the_control_prunes_it_and_it_still_solves_the_task(out, control):
    config = small((toy("Nested"), 2000), control=CONTROLS[control], evaluation={"episodes": 16})
    train(config, out, "default_policy={kind: vdo, beta: 0.3, beta_ramp: [0.2, 0.3]}")
    sparsity = curves(out)["default_policy/sparsity"]
    assert sparsity[-1][1] > 0.5 > 0.1 > sparsity[0][1]
    assert summary(out)["final_return"]["nested"] > 4.5
    assert habitus.load(out).policies == ["control"]


def test_tvpos_default_is_sure_of_what_an_unsure_control_prefers(tmp_path):
    chances = {}
    for kind in ("rpo", "tvpo"):
        control = {**CONTROLS["sac"], "entropy_target": 0.9, "temperature": 1}
        train(small((toy("Nested"), 700), control=control, default_policy={"kind": kind, **SHORT}), tmp_path / kind)
        seen = {"observation/vector": torch.zeros(1, 6), "observation/symbols": torch.zeros(1, 3).int()}
        decision = stored(tmp_path / kind, "default", 0)(seen, torch.zeros(1), torch.zeros(1, 0))
        chances[kind] = decision.extras[DISTRIBUTION][0, 0].exp()
    assert chances["tvpo"] > 0.95 > 0.75 > chances["rpo"] > 0.4


def test_distral_guides_from_the_start_and_keeps_its_rule_when_one_part_is_changed(out):
    train(small((toy("Aim"), 400), default_policy="distral"), out, "default_policy.kl.weight=0.25")
    assert curves(out)["default_policy/kl_weight"][0][0] < 200
    assert {value for _, value in curves(out)["default_policy/kl_weight"]} == {0.25}


@pytest.mark.parametrize(
    ("hide", "expected"),
    [
        (["noise.1", "inner.pair.0"], (0, 1, 3)),
        (["task_id"], "no input of this run"),
        (["nose"], "Did you mean noise"),
        (["noise.4"], "inputs of noise are 0 to 3"),
    ],
)
def test_inputs_are_hidden_by_name(hide, expected):
    config = read_config(small((toy("Nested"), 100), default_policy={"kind": "manual_ia", "hide": hide}))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            make_plan(config)
    else:
        shape = config.default_policy.shape(config.control.policy_spec(make_plan(config).run))
        assert shape.wrappers[0].withheld == expected


@pytest.mark.parametrize("in_return", [True, False])
def test_where_nothing_pays_the_return_is_minus_the_weighted_kl_if_that_is_in_it(out, in_return):
    unpaid = {"id": "gym/habitus/Stroop-v0", "wrappers": UNPAID["wrappers"]}
    control = {**CONTROLS["impala"], "unroll": 1, "synchronous": True, "learning_rate": 1e-6}
    default = {"kind": "distral", "learning_rate": 1e-6, "kl": {"weight": 50, "in_return": in_return}}
    train(small((unpaid, 40), control=control, default_policy=default), out)
    value, kl = (curves(out)[tag][-1][1] for tag in ("control/value", "default_policy/kl"))
    assert kl > 1e-5
    assert value == pytest.approx(-50 * kl * in_return, rel=0.1, abs=2e-5)


def test_a_control_with_no_critic_cannot_have_the_kl_in_its_return():
    default = {"kind": "rpo", "kl": {"in_return": True}}
    with pytest.raises(InputError, match="distribution that each action was drawn from"):
        make_plan(read_config(small((toy("Aim"), 100), control="prognosticator", default_policy=default)))
