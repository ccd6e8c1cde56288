import itertools

import pytest
import torch
from agents import BATCH, block_for, last_agent, learn, new_agent
from runs import curves, events, small, toy, train

from habitus.learners.control.sac import SacConfig
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.diagnostics import diagnose
from habitus.learners.engine.group import Group
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import kind_class

ALL = [
    "l2_init",
    "weight_projection",
    {"kind": "shrink_and_perturb", "every": 3},
    {"kind": "redo", "every": 3, "threshold": 0.3},
]


def agent_with(kind, control=None, **settings):
    sac = SacConfig(kind="sac", **{"hidden": [8, 8], "batch_size": BATCH} | (control or {}))
    addon = kind_class("addons", {"kind": kind})(kind=kind, **settings)
    return new_agent(Group(), kinds={"control": sac, kind: addon}, rewards="none")


def flat(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters])


def batch_for(agent):
    columns = block_for(agent, 5, 1)[2]["control"]["transitions"]
    return Batch.encode(columns, agent.preprocessor).unstack()[0]


@pytest.mark.parametrize("networks", ["actor", "critic"])
def test_l2_init_holds_just_the_chosen_network_near_its_start(networks):
    agent = agent_with("l2_init", {"learning_rate": 1e-2}, weight=1e3, networks=networks)
    before = [flat(network) for network in agent.networks]
    learn(agent, 0, updates=60)
    moved = {n.name: (flat(n) - start).abs().max() for n, start in zip(agent.networks, before, strict=True)}
    assert moved.pop(networks) < 0.01 < 0.2 < moved.popitem()[1]


def test_l2_init_takes_a_new_start_only_for_a_network_that_is_new(out):
    phases = (toy("Aim", "a"), 200), (toy("Aim", "b"), 200)
    train(small(*phases, retention={"kind": "ewc", "fisher_batches": 1}, addons="l2_init"), out)
    for name, starts_again in {"actor": False, "critic": True}.items():
        points = curves(out)[f"l2_init/{name}/squared_distance"]
        last, first = [v for step, v in points if step <= 200][-1], next(v for step, v in points if step > 200)
        assert (first < last / 2) == starts_again


def test_shrinking_and_perturbing_are_as_often_and_as_large_as_asked():
    still = {"learning_rate": 1e-30, "hidden": [64, 64]}
    agent = agent_with("shrink_and_perturb", still, shrink=0.5, perturb=0, every=4)
    before = flat(agent.networks[1])
    learn(agent, 0, updates=7), learn(agent, 0, updates=3)
    torch.testing.assert_close(flat(agent.networks[1]), before / 8)

    agent = agent_with("shrink_and_perturb", still, shrink=0, perturb=1, every=1)
    weight = agent.control.critics.torso.layers[1].weight
    learn(agent, 0, updates=15)
    # The sum of 16 independent draws from ±1/8 has the variance 16 / (3 × 64).
    assert weight.var().item() == pytest.approx(1 / 12, rel=0.05)


@pytest.mark.parametrize("network", ["mlp", "residual"])
def test_redo_wakes_dead_units_and_changes_no_output(network):
    control = {"learning_rate": 1e-30, "network": {"kind": network, "normalisation": "none"}, "polyak": 1e-30}
    agent = agent_with("redo", control, threshold=0, every=1, batch_size=BATCH)
    batch, control = batch_for(agent), agent.control
    with torch.no_grad():
        for trained in agent.networks:
            for incoming, _ in trained.module.torso.connections():
                incoming.bias.fill_(5)  # No unit is dead by chance.
                incoming.bias[..., :3] = -1e4
    control.targets.load_state_dict(control.critics.state_dict())

    def outputs():
        values = [critic(batch.inputs, batch["action"]) for critic in (control.critics, control.targets)]
        return [control.policy.distribution(batch.inputs).parameters, *values]

    before, dead = outputs(), 3 / (8 if network == "mlp" else 32)
    assert diagnose(agent.networks, batch)["networks/critic/dormant_units"] == pytest.approx(dead)
    logged = learn(agent, 5, updates=1)
    assert (logged["redo/actor/recycled"], logged["redo/critic/recycled"]) == pytest.approx((dead, dead))
    torch.testing.assert_close(outputs(), before)
    for trained in agent.networks:
        incoming, outgoing = trained.module.torso.connections()[0]
        assert incoming.bias[..., :3].abs().max() < 1 and (incoming.bias[..., 3:] == 5).all()
        moment = trained.optimiser.moments()[outgoing.weight][1]
        assert moment.any()


def test_a_reset_draws_a_critic_and_its_target_anew_and_leaves_the_actor():
    agent = agent_with("l2_init")
    learn(agent, 0)
    (actor, critic), control = agent.networks, agent.control
    kept, old = flat(actor), flat(critic)
    critic.reset()
    assert (flat(actor) == kept).all() and (flat(critic) != old).all()
    torch.testing.assert_close(control.targets.state_dict(), control.critics.state_dict())
    assert not any(buffer.any() for buffer in control.critic_optimiser.state_dict().values())


def test_projection_keeps_each_matrix_of_each_member_at_its_first_norm_and_lets_it_turn():
    agent = agent_with("weight_projection", {"learning_rate": 1e-2})
    weights = [layer.weight for network in agent.networks for layer in network.module.torso.layers]
    before = [weight.detach().clone() for weight in weights]
    learn(agent, 0, updates=30, reward=1)
    for weight, start in zip(weights, before, strict=True):
        torch.testing.assert_close(torch.linalg.matrix_norm(weight), torch.linalg.matrix_norm(start))
        assert (weight - start).norm() > 0.1


def test_the_logged_norms_are_those_of_the_weights_and_of_the_last_gradient():
    agent = agent_with("l2_init", {"optimiser": {"betas": [0, 0.999]}})
    learn(agent, 0)
    found = diagnose(agent.networks, batch_for(agent))
    for network in agent.networks:
        gradient = torch.cat([network.optimiser.moments()[weight][0].flatten() for weight in network.parameters])
        torch.testing.assert_close(found[f"networks/{network.name}/gradient_norm"], gradient.norm())
        torch.testing.assert_close(found[f"networks/{network.name}/weight_norm"], flat(network).norm())
        assert 1 <= found[f"networks/{network.name}/feature_rank"] <= 8


CONTROLS = {
    "sac": {},
    "ddpg": {},
    "dqn": {},
    "impala": {"unroll": 4, "lstm_size": 0},
    "ppo": {"unroll": 4, "epochs": 1, "critic_network": "mlp"},
}
RETENTIONS = {
    "none": {},
    "ewc": {"fisher_batches": 1},
    "progressive": {},
    "clear": {},
    "rehearsal": {},
    "hippo": {"coefficients": 2},
    "distillation": {"hidden": [8], "final_updates": 2},
    "clonex": {},
    "packnet": {"final_updates": 2},
}
NOT_POSSIBLE = {
    ("ppo", "clear"),
    *(("dqn", kind) for kind in ("progressive", "hippo", "distillation", "clonex", "packnet")),
}


@pytest.mark.slow
@pytest.mark.parametrize(("control", "retention"), sorted(set(itertools.product(CONTROLS, RETENTIONS)) - NOT_POSSIBLE))
def test_all_four_run_with_any_control_beside_any_retention_and_go_on_with_a_new_task(out, control, retention):
    assert set(catalogue.names("control")) - CONTROLS.keys() == {"prognosticator", "maml", "hypercrl"}
    assert RETENTIONS.keys() == set(catalogue.names("retention"))
    discrete = control in ("dqn", "impala")
    tasks = [
        toy("Chain" if discrete and retention != "hippo" else "Match" if discrete else "Aim", name) for name in "abc"
    ]
    settings = {
        "kind": control,
        "hidden": [8],
        "batch_size": 4,
        "reset": retention == "progressive",
        **CONTROLS[control],
    }
    sections = {"control": settings, "retention": {"kind": retention, **RETENTIONS[retention]}, "addons": ALL}
    sections["evaluation"] = {"every": None, "episodes": 1}
    train(small(*((task, 64) for task in tasks[:2]), **sections), out)
    assert train(small(*((task, 64) for task in tasks), **sections), out).summary["steps"] == 192
    logged = curves(out)
    assert not events(out, "updates_skipped")
    for network in last_agent(out).networks:
        for tag in (
            "redo/{}/recycled",
            "l2_init/{}/squared_distance",
            "networks/{}/dormant_units",
            "networks/{}/feature_rank",
        ):
            assert logged[tag.format(network.name)][-1][0] > 128


def test_where_a_retention_stands_in_the_list_does_not_undo_a_perturbation(tmp_path):
    ewc, shrink = {"kind": "ewc", "fisher_batches": 1}, {"kind": "shrink_and_perturb", "every": None, "shrink": 0.9}
    phases = (toy("Aim", "a"), 60), (toy("Aim", "b"), 60)
    runs = [
        train(small(*phases, addons=addons), tmp_path / str(at))
        for at, addons in enumerate([[ewc, shrink], [shrink, ewc], [ewc]])
    ]
    first, second, without = (run.act([0.5, 0], "a") for run in runs)
    assert first == second != without


def test_shrinking_leaves_the_deviations_of_variational_weights(out):
    train(
        small(
            (toy("Aim"), 100), default_policy="vdo", addons={"kind": "shrink_and_perturb", "every": 2, "shrink": 0.5}
        ),
        out,
    )
    assert last_agent(out).control.policy.torso.layers[0].log_std.max() < -4.5


def test_the_start_that_is_kept_is_that_which_other_parts_gave_the_network():
    agent = agent_with("weight_projection")
    weight = agent.control.policy.torso.layers[0].weight
    with torch.no_grad():
        wanted = weight.mul_(3).norm()
    learn(agent, 0)
    torch.testing.assert_close(weight.norm(), wanted)
