from dataclasses import replace

import pytest
import torch
from agents import BATCH, block_for, last_agent
from cutting import train_until
from made_up import run_spec
from runs import SMALL_SAC, curves, events, rows, small, summary, toy, train

import habitus
from habitus import InputError
from habitus.compilation.execution import Execution
from habitus.core.specs import PhaseSpec, Played
from habitus.learners.control.ppo import Ppo, PpoConfig
from habitus.learners.control.sac import SacConfig
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.group import Group
from habitus.learners.engine.parts import Moment
from habitus.orchestration.storage.checkpoints import CheckpointStore

SAC = {**SMALL_SAC, "discount": 0, "n_step": 1, "updates_per_step": 0.3, "reset": "auto"}
SMALL = {"hidden": [16], "discount": 0, "learning_rate": 1e-2, "reset": "auto", "auto_reset": {"trial": 0.2}}
PPO = {"kind": "ppo", **SMALL, "batch_size": 4, "unroll": 10, "epochs": 3, "minibatches": 2}
IMPALA = {"kind": "impala", **SMALL, "batch_size": 4, "unroll": 5, "lstm_size": 4}
DQN = {"kind": "dqn", **SMALL, "batch_size": 32, "n_step": 1, "updates_per_step": 0.1}
ONCE = {"every": None, "episodes": 8}


def copy(name, gain=1.0, numbers=1):
    return toy("Copy", name, numbers=numbers, motors=1, gain=gain)


def match(name, shift=0):
    return toy("Match", name, shift=shift)


def chosen(out, stage):
    """By phase."""
    return {event["phase"]: event for event in events(out, "control_chosen") if event["stage"] == stage}


def origins(out, stage):
    return {phase: event["origin"] for phase, event in chosen(out, stage).items()}


def weights(control):
    return {name: value.clone() for name, value in control.state_dict().items() if "preprocessor" not in name}


@pytest.mark.parametrize("compiled", [False, True])
def test_each_control_in_a_race_learns_what_it_would_alone(compiled):
    """The new one is that of `reset: true`, and the inherited one that of `reset: false`."""
    phases = [PhaseSpec(index=i, start=1000 * i, stop=1000 * (i + 1), weights={0: 1, i: 1}) for i in range(2)]
    run, agents = run_spec().model_copy(update={"phases": phases}), {}
    for reset in (True, False, "auto"):
        kinds = {"control": SacConfig(kind="sac", hidden=[8, 8], batch_size=BATCH, reset=reset)}
        agents[reset] = agent = Agent(run, kinds, Group(), Execution(compile=compiled))
        agent.reward_units.measured = lambda phase: []  # Only a control that lasts is not rescaled.
        agent.learn(*block_for(agent, 0, 5), 5)
        agent.start_phase(phases[1])
        for seed in (1, 2):
            moment, needs, block = block_for(agent, seed, 5)
            metrics = agent.learn(replace(moment, phase=phases[1], position=200), needs, block, 5)
    assert metrics["auto_reset/extra_updates"] == 10
    racing = agents["auto"].auto_reset
    for control, reset in zip(racing.controls, (not racing.inherited, racing.inherited), strict=True):
        torch.testing.assert_close(weights(control), weights(agents[reset].control), rtol=0, atol=0)


def test_the_control_that_earns_more_in_a_lap_takes_the_lead_with_its_own_weights():
    phases = [PhaseSpec(index=i, start=1000 * i, stop=1000 * (i + 1), weights={i: 1}) for i in range(2)]
    run = run_spec().model_copy(update={"phases": phases})
    kinds = {"control": SacConfig(kind="sac", hidden=[8], batch_size=BATCH, reset="auto", learning_rate=1e-12)}
    agent = Agent(run, kinds, Group(), Execution())
    first = agent.control.policy.head.weight.clone()
    agent.start_phase(phases[1])
    played = {"new control": 1, "control of phase 0": 2}
    for position, more, inherited in [
        (200, {}, True),
        (279, {"new control 0": 9, "inherited control 0": 0}, True),
        (280, {"new control 0": 9, "inherited control 0": 2}, False),
    ]:
        spans = {name: {1: Played(40, reward, 1)} for name, reward in (played | more).items()}
        moment, needs, block = block_for(agent, 0, 1)
        agent.learn(replace(moment, phase=phases[1], position=position, played=spans), needs, block, 1)
        assert torch.allclose(agent.control.policy.head.weight, first) == inherited == agent.auto_reset.inherited


@pytest.mark.parametrize(
    ("control", "task", "other", "steps"),
    [(SAC, copy, -1, 900), (PPO, match, 1, 1200), (IMPALA, match, 1, 2000), (DQN, match, 1, 1000)],
    ids=["sac", "ppo", "impala", "dqn"],
)
@pytest.mark.slow
def test_a_task_finds_the_control_that_suits_it_by_playing_and_one_that_returns_by_its_name(
    out, control, task, other, steps
):
    tasks = task("first"), task("opposite", other), task("twin"), task("first")
    train(small(*((its, steps) for its in tasks), control=control, evaluation={"every": 100, "episodes": 8}), out)
    assert origins(out, "trial") == {1: 0, 2: 0}
    earned = dict(chosen(out, "trial")[2]["earned"])
    assert earned[0] > max(earned[1], chosen(out, "trial")[2]["untrained"])
    assert origins(out, "decision")[3] == 0 and not chosen(out, "decision")[3]["laps"]
    back = [float(r["return"]) for r in rows(out, "evaluations.csv") if (r["phase"], r["task"]) == ("3", "first")]
    assert min(sum(back[at : at + 8]) / 8 for at in range(0, len(back), 8)) > 4.2
    assert habitus.load(out, phase=1).evaluate("opposite")["opposite"] > 4.2
    assert {row["policy"] for row in rows(out, "evaluations.csv")} == {"control"}
    assert bool(curves(out)["auto_reset/extra_updates"][-1][1]) == (control is not PPO)


def test_ppo_drops_a_control_that_no_longer_explores_and_learns_only_from_its_own_steps(out):
    phases, control = [(match("first"), 2400), (match("second", 1), 1200)], {**PPO, "entropy_weight": 0}
    train(small(*phases, control=control, evaluation=ONCE), out / "auto")
    train(small(*phases, control=control | {"reset": False}, evaluation=ONCE), out / "kept")
    assert summary(out / "kept")["final_return"]["second"] < 4 < 4.9 < summary(out / "auto")["final_return"]["second"]
    assert origins(out / "auto", "decision") == {1: None}


def test_no_round_of_ppo_trains_another_control_than_played_it(out, monkeypatch):
    compute, gaps = Ppo._compute_targets, []

    def watched(self, step, batch):
        gaps.append(float(self.behaviour(batch).kl(self(batch)[0]).max().detach()))
        return compute(self, step, batch)

    monkeypatch.setattr(Ppo, "_compute_targets", watched)
    phases = [(match(name, shift), 800) for shift, name in enumerate("abc")]
    train(small(*phases, control=PPO, normalise={"observations": "none"}, evaluation=ONCE), out)
    assert len(gaps) == 20 + 2 * 16 and max(gaps) < 1e-5


def test_the_library_drops_the_control_that_was_used_longest_ago(out):
    tasks = copy("a"), copy("b", -1), copy("a"), copy("c", 0), copy("b", -1)
    control = {**SAC, "auto_reset": {"library": 2}}
    train(small(*((task, 100) for task in tasks), control=control, evaluation=ONCE), out)
    assert [phase for phase, _ in chosen(out, "trial")[4]["earned"]] == [2, 3]
    assert set(last_agent(out).auto_reset.library) == {"2", "3"}


def test_a_control_of_another_space_is_not_tried_and_a_task_that_drifts_is_tried_again(out):
    drifting = copy("drifting") | {"drift": {"of": "action_gain", "at": {0: 1, 200: -1}}}
    constant = copy("constant", numbers=2) | {"drift": {"of": "action_gain", "at": {0: -1}}}
    train(small(*((task, 100) for task in (drifting, constant) * 2), control=SAC, evaluation=ONCE), out)
    assert origins(out, "trial") == {2: 0}
    assert [origins(out, "decision")[phase] for phase in (1, 3)] == [None, 1]


@pytest.mark.parametrize("cut", [1050, 1150, 1400], ids=["in the trial", "in the race", "after it"])
def test_a_run_that_is_cut_off_goes_on_with_its_library_and_its_race(out, cut):
    tasks = copy("a"), copy("b", -1), copy("twin")
    config = small(*((task, 500) for task in tasks), control=SAC, evaluation=ONCE)
    train_until(cut + 30, config, out, checkpoint_at=cut)
    saved = last_agent(out).auto_reset
    assert set(saved.library) == {"0", "1"} and (saved.rival is None) == (cut == 1400)
    train(config | {"phases": [*config["phases"], {"tasks": copy("more", -1), "steps": 500}]}, out)
    assert origins(out, "trial") == {1: 0, 2: 0, 3: 1}
    assert summary(out)["final_return"]["more"] > 4.2


def test_a_default_policy_joins_the_trial_and_guides_only_a_new_control(out):
    default = {"kind": "rpo", "final_states": 200, "final_updates": 200}
    config = small((copy("a"), 500), (copy("twin"), 500), control=SAC, default_policy=default, evaluation=ONCE)
    train_until(640, config, out, checkpoint_at=620)
    ledger = CheckpointStore(out / "checkpoints").load(print)[0].ledger
    steps = {span: steps for span, _, steps, *_ in ledger["task_earned"]}
    assert [steps[name] for name in ("new control", "control of phase 0", "warm-up", "trial")] == [25] * 4
    agent = last_agent(out)
    moment = Moment(
        agent.auto_reset._context.run.phases[1], 0.3, {"experience": 100, "distillation": 100}, position=100
    )
    guided = [
        (agent.auto_reset.inherited, agent.needs(moment)["default_policy"].mode)
        for _ in agent.auto_reset.each_learner(moment, 1)
    ]
    assert sorted(guided) == [(False, True), (True, False)]


@pytest.mark.parametrize("retention", ["progressive", "packnet", "clonex", "clear"])
def test_a_retention_that_needs_one_control_refuses_it(out, retention):
    with pytest.raises(InputError, match=r"control\.reset"):
        train(small((copy("a"), 100), control=SAC, retention=retention), out)


@pytest.mark.slow
def test_two_learners_and_three_actors_on_ray_choose_alike(out):
    tasks = copy("a"), copy("b", -1), copy("twin")
    roles = {"actors": {"count": 3, "envs": 4, "unroll": 8}, "learners": {"count": 2}}
    habitus.train(small(*((task, 900) for task in tasks), control=SAC, evaluation=ONCE, **roles), out=out, quiet=True)
    assert origins(out, "trial") == {1: 0, 2: 0}
    assert summary(out)["final_return"]["twin"] > 4.2


@pytest.mark.parametrize(("earned", "races"), [(1, False), (2, True)])
@pytest.mark.parametrize("by_state", [False, True])
def test_ppo_races_only_a_control_that_won_the_trial_and_that_one_explores_afresh(earned, races, by_state):
    phases = [PhaseSpec(index=i, start=1000 * i, stop=1000 * (i + 1), weights={i: 1}) for i in range(2)]
    run = run_spec().model_copy(update={"phases": phases})
    control = PpoConfig(**PPO, state_dependent_std=by_state)
    agent, features = Agent(run, {"control": control}, Group(), Execution()), torch.ones(16)
    with torch.no_grad():
        for parameter in agent.control.policy.head.parameters():
            parameter -= 0.1
    means, log_stds = agent.control.policy.head.distribution(features).parameters.chunk(2)
    agent.start_phase(phases[1])
    played = {"new control": {1: Played(100, 1, 1)}, "control of phase 0": {1: Played(100, earned, 1)}}
    moment = Moment(phases[1], 0.2, {}, position=200, played=played)
    assert not [*agent.auto_reset.each_learner(moment, 1)]
    assert (agent.auto_reset.inherited, len(agent.auto_reset.controls)) == (races, 1 + races)
    now = agent.control.policy.head.distribution(features).parameters.chunk(2)
    assert log_stds.max() < -0.05 and torch.equal(now[0], means) == races
    assert not races or now[1].abs().max() < 1e-6
