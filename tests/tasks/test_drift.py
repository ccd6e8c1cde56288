import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import curves, rows, small, toy, train

import habitus
from habitus import InputError
from habitus.core.messages import Behaviour
from habitus.core.spaces import VECTOR
from habitus.tasks.config import TaskConfig
from habitus.tasks.drift import DriftConfig
from habitus.tasks.episodes import Simulator
from habitus.tasks.task import find_task

PUPPET = {"kind": "own_kinds:Puppet"}


def started(task, seed=0, **values):
    task = {"id": task} if isinstance(task, str) else task
    drift = [{"of": name, "at": {0: value}} for name, value in values.items()]
    simulator = Simulator([find_task(TaskConfig.model_validate({**task, "drift": drift}))], lambda: 0, patience=1)
    episode = simulator.begin(0, seed, values)
    return episode, lambda *action: simulator.step([episode], [np.array(action, np.float32)], [1])[0]


def test_a_value_jumps_or_ramps_by_its_drivers_clock():
    jumps = DriftConfig(of="mass", at={100: 1, 200: 3}, period=300)
    assert [jumps.value(step, Behaviour()) for step in (0, 199, 200, 299, 300, 500)] == [1, 1, 3, 3, 1, 3]
    done = Behaviour(effort=120, reward=10)
    for driver, behaviour, expected in [
        ("passive", "effort", 3),
        ("active", "effort", 1.2),
        ("active", "reward", 1),
        ("hybrid", "effort", 2.6),
    ]:
        ramp = DriftConfig(of="mass", at={0: 1, 100: 3}, lipschitz=0.01, driver=driver, behaviour=behaviour)
        assert ramp.value(400, done) == pytest.approx(expected)


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_a_smooth_drift_keeps_to_its_lipschitz_bound(first, second):
    drift = DriftConfig(of="gravity", at={0: 1, 50: -2, 700: 1}, lipschitz=0.01, period=1000)
    assert abs(drift.value(first, Behaviour()) - drift.value(second, Behaviour())) <= 0.01 * abs(first - second) + 1e-9


@pytest.mark.parametrize("task", ["dmc/walker-stand", "gym/Hopper-v5"])
def test_mujoco_falls_by_the_gravity_and_weighs_what_is_asked(task):
    def fall(**values):
        episode, _ = started(task, **values)
        base = episode.env.unwrapped
        model, data = (base.model, base._env.physics.data if "dmc" in task else base.data)
        data.qpos[0 if "dmc" in task else 1] += 5
        mujoco.mj_forward(model, getattr(data, "ptr", data))
        return data.qfrc_bias[0 if "dmc" in task else 1], model

    (weight, usual), (heavier, changed) = fall(mass=1), fall(mass=2, gravity=1.5, friction=0.5, joint_range=0.25)
    assert heavier == pytest.approx(3 * weight, rel=1e-3)
    assert changed.body_subtreemass[0] == pytest.approx(2 * usual.body_subtreemass[0])
    np.testing.assert_allclose(
        [*changed.geom_friction[0], *changed.jnt_range[3]], [*usual.geom_friction[0] / 2, *usual.jnt_range[3] / 4]
    )


def test_rewards_observations_actions_and_attributes_change():
    body = toy("Copy", numbers=4, motors=2, gain=0)
    assert started(body, reward_scale=-2, reward_shift=1)[1](0, 0) == -1
    assert started(body, action_gain=0.5)[1](1, 1) == 0.5
    assert started(body, action_range=0.25)[1](1, 1) == 0.75
    assert started(body, action_share=0.5)[1](0.5, 1) == 0.75
    true = started(body, reward_scale=1)[0].observation[VECTOR]
    seen = started(body, observation_shift=3, observation_share=0.5)[0].observation[VECTOR]
    np.testing.assert_allclose(seen, [*true[:2] + 3, 0, 0])
    noisy = started(toy("Copy", numbers=2000, motors=1), observation_noise=30)[0]
    assert noisy.observation[VECTOR].std() == pytest.approx(30, rel=0.05)
    assert started(body, **{"attribute.gain": 1})[1](0, 0) == pytest.approx(1 - abs(true[0]))


def test_an_episode_terminates_where_the_state_space_now_ends():
    episode, step = started(toy("Counter", length=100), state_limit=2.5)
    while not episode.over:
        step(0)
    assert (episode.length, episode.terminated) == (3, True)


@pytest.mark.parametrize("actors", [1, 3])
def test_each_step_is_paid_by_its_global_step_with_any_number_of_actors(out, actors):
    task = toy("Counter", length=1) | {
        "drift": {"of": "reward_scale", "at": {0: 0, 1: 500}, "lipschitz": 1, "pins": [-3]}
    }
    config = small(
        (task, 200),
        control=PUPPET,
        actors={"count": actors, "envs": 4, "unroll": 3},
        evaluation={"every": 100, "episodes": 1},
    )
    train(config, out)
    config["phases"].append({"tasks": task, "steps": 100})
    train(config, out)
    assert sorted(float(row["return"]) for row in rows(out, "episodes.csv")) == [0, *range(299)]
    evaluated = {(row["task"], int(row["step"])): float(row["return"]) for row in rows(out, "evaluations.csv")}
    assert [evaluated["counter", step] for step in (0, 100, 200, 300)] == [0, 99, 199, 299]
    assert evaluated["counter/reward_scale=-3", 100] == -3
    assert all(value == step - 1 for step, value in curves(out)["drift/counter/reward_scale"])
    assert habitus.load(out, phase=0).evaluate() == {"counter": 199, "counter/reward_scale=-3": -3}


def test_an_active_drift_follows_what_the_agent_earns_and_survives_a_resume(out):
    drift = {
        "of": "observation_shift",
        "at": {0: 0, 1: 1000},
        "lipschitz": 1,
        "driver": "active",
        "behaviour": "reward",
    }
    task = toy("Raise", after=0, pay=0.25) | {"drift": drift}
    train(small((task, 200), control=PUPPET), out)
    train(small((task, 200), (task, 100), control=PUPPET), out)
    assert curves(out)["drift/raise/observation_shift"][-1] == (300, 74)


@pytest.mark.parametrize(
    ("drift", "reason"),
    [
        ({"of": "gravty", "at": {0: 1}}, "Did you mean gravity"),
        ({"of": "mass", "at": {0: 1}}, "needs a MuJoCo model"),
        ({"of": "attribute.speed", "at": {0: 1}}, "no such attribute"),
        ({"of": "action_share", "at": {0: 2}}, "from 0 to 1"),
        ({"of": "reward_scale", "at": {0: 0, 10: 5, 20: 0}, "lipschitz": 0.1}, "would not be over"),
    ],
)
def test_a_drift_that_cannot_be_is_refused(out, drift, reason):
    with pytest.raises(InputError, match=reason):
        train(small((toy("Aim") | {"drift": drift}, 100)), out)
