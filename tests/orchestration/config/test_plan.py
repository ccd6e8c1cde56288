"""A setting is honoured or refused."""

import datetime

import pytest
from quirks import quirk
from runs import SMALL_SAC, small, toy, train

from habitus import InputError
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.coordinator.ledger import Ledger

LAMP = quirk("Lamp")
TIMER = {"id": "gymnasium.wrappers:TimeLimit", "kwargs": {"max_episode_steps": 3}}


def plan(task, *overrides):
    return make_plan(read_config(small((task, 100)), overrides))


@pytest.mark.parametrize(
    ("task", "override", "message"),
    [
        (LAMP, "images.frames=2", "images.frames is set.*taken for an image"),
        (LAMP, "images.convolutions=[[4, 3, 1]]", "images.convolutions is set.*taken for an image"),
        (LAMP, "images.scale=255", "images.scale is set.*taken for an image"),
        (LAMP, "control.hidden=[1e10]", "Lower control.hidden"),
        (LAMP, "control.batch_size=1e11", "Lower control.batch_size"),
        (LAMP, "control.n_step=1e11", "Lower control.n_step"),
        (LAMP, "representation={kind: lambda_features, hidden: [1e6, 1e6]}", "Lower representation.hidden"),
        (LAMP, "retention={kind: rehearsal, bytes: 9e15}", "Lower retention.bytes"),
        ({"id": "dmc/cartpole-balance", "options": {"hard": True}}, "seed=0", "dmc takes no options"),
        (LAMP | {"time_limit": 9, "wrappers": [TIMER]}, "seed=0", "ends its episodes at 3 steps"),
        (quirk("Lamp", max_episode_steps=3), "seed=0", "Give it as the task's time_limit"),
        (quirk("Lamp", pay=datetime.date(2020, 1, 1)), "seed=0", "kwargs: .* of type date, which a run cannot store"),
        (quirk("Lamp", pay=[lambda: 1]), "seed=0", "of type function"),
        ({"id": "dmc/cartpole-balance", "kwargs": {"time_limit": 1}, "time_limit": 9}, "seed=0", "replaces kwargs"),
        ({"id": "dmc/cartpole-balance", "kwargs": {"random": 1}}, "seed=0", "kwargs.random has no effect"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(task, override, message):
    with pytest.raises(InputError, match=message):
        plan(task, override, "replay.max_bytes=1e10")


def test_what_a_stored_config_says_of_images_that_it_lacks_is_accepted():
    plan(LAMP, "images={frames: 1, convolutions: [], scale: 255}", "normalise.observations=per_space")


def test_the_largest_weights_are_shares_like_any_others():
    assert plan([toy("Aim", name) | {"weight": 1e308} for name in "ab"]).run.phases[0].weights == {0: 0.5, 1: 0.5}


@pytest.mark.parametrize(
    ("task", "override", "note"),
    [
        (LAMP, "control.updates_per_step=0.001", "Phase 0 will make no update"),
        (LAMP, "phases.0.steps=1", "Phase 0 will make no update"),
        (LAMP, "sampler=ucb", "nothing to choose"),
        ([LAMP, quirk("Lamp", "other") | {"weight": 2}], "sampler=uniform", "not by their weights"),
        (LAMP | {"drift": {"of": "reward_scale", "at": {0: 1, 500: 2}}}, "seed=0", "first changes at 500"),
        (toy("Constant") | {"levels": 5, "time_limit": 9}, "seed=0", "levels has no effect"),
    ],
)
def test_a_setting_that_will_do_little_is_noted(task, override, note):
    assert [note in own for own in plan(task, override).notes] == [True]


def test_both_halves_of_a_warm_up_with_a_trial_play_the_same_parts_of_episodes(out, monkeypatch):
    """The second task's reward depends on the time in the episode alone, so no policy is better than another."""
    ledgers, earn = [], Ledger.earn
    monkeypatch.setattr(Ledger, "earn", lambda self, *given: ledgers.append(self) or earn(self, *given))
    default = {"kind": "mdlc", "final_states": 50, "final_updates": 5}
    control = {**SMALL_SAC, "warmup_steps": 100, "updates_per_step": 0.05}
    phases = (LAMP, 200), (quirk("Tiring", length=60), 200)
    train(small(*phases, control=control, default_policy=default), out)
    assert ledgers[-1].earnings["warm-up"] == ledgers[-1].earnings["trial"] == {1: -13}


@pytest.mark.parametrize(
    ("setting", "switch"),
    [
        ("sampler.exploration=1", "sampler.kind=ucb"),
        ("default_policy={kind: rpo, kl: {target: 1}}", "default_policy.kl.rule=learned"),
        ("retention={kind: ewc, decay: 0.5}", "retention.online=true"),
        ("representation={kind: lambda_features, features: {radius: 2}}", "representation.features.kind=rbf"),
        ("control={kind: impala, batch_size: 1, max_lag: 5, synchronous: true}", "control.synchronous=false"),
        (
            "phases.0.tasks.drift={of: reward_scale, at: {0: 1}, behaviour: reward}",
            "phases.0.tasks.drift.driver=active",
        ),
    ],
)
def test_a_setting_that_another_leaves_without_effect_is_named(setting, switch):
    def named(*overrides):
        config = {"phases": [{"tasks": {"id": "gym/CartPole-v1"}, "steps": 100}]}
        return [note for note in make_plan(read_config(config, overrides)).notes if "has no effect" in note]

    assert len(named(setting)) == 1
    assert named(setting, switch) == []
