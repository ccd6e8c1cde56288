import numpy as np
import pytest
from quirks import quirk
from runs import SMALL_SAC, rows, small, train

from habitus import InputError
from habitus.configs.upgrades import upgraded
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan
from habitus.tasks.episodes import Simulator

CLIP = {"id": "gymnasium.wrappers:ClipReward", "kwargs": {"min_reward": -1}}
RECORD, SCALE, NORMALISE = (
    {"id": f"gymnasium.wrappers:{name}"}
    for name in ("RecordEpisodeStatistics", "NormalizeReward", "NormalizeObservation")
)
DOUBLE, CENTRE = {"id": "quirks:Doubled"}, {"id": "quirks:Centred"}
SKIP = {"id": "gymnasium.wrappers:MaxAndSkipObservation", "kwargs": {"skip": 2}}
IDLE = {**SMALL_SAC, "updates_per_step": 0.05}


def plan(*wrappers, task=None, **sections):
    return make_plan(read_config(small(((task or quirk("Tiring")) | {"wrappers": wrappers}, 100), **sections)))


def earned(plan, **drift):
    """The reported return, and the sum of what the agent learns from."""
    simulator = Simulator(plan.tasks, lambda: 0, patience=1)
    episode = simulator.begin(0, 0, drift)
    (reward,) = simulator.step([episode], [np.array(0)], [99])
    return episode.total, reward


@pytest.mark.parametrize(
    ("wrappers", "expected", "note"),
    [
        ([CLIP], (-10, -4), "beneath ClipReward"),
        ([CLIP, SKIP], (-10, -4), "beneath ClipReward"),
        ([CLIP | {"part_of_task": True}], (-4, -4), None),
        ([DOUBLE], (-20, -20), "any change that Doubled makes"),
        ([DOUBLE | {"part_of_task": False}], (-10, -20), "beneath Doubled"),
        ([DOUBLE | {"part_of_task": True}, CLIP], (-20, -4), "beneath ClipReward"),
        ([CLIP, DOUBLE], (-10, -8), "beneath ClipReward and Doubled"),
        ([RECORD, DOUBLE], (-10, -20), "beneath Doubled"),
        ([RECORD], (-10, -10), None),
    ],
)
def test_the_return_is_measured_beneath_the_wrappers_that_are_no_part_of_the_task(wrappers, expected, note):
    made = plan(*wrappers)
    assert earned(made) == expected
    assert [note in own for own in made.notes] == ([True] if note else [])


def test_a_wrapper_that_comes_with_the_environment_is_treated_alike():
    assert earned(plan(task=quirk("Clipped"))) == (-10, -4)


def test_drift_stays_in_the_return():
    drift = [{"of": "reward_scale", "at": {0: 2}}, {"of": "reward_shift", "at": {0: 1}}]
    assert earned(plan(CLIP, task=quirk("Tiring") | {"drift": drift}), reward_scale=2, reward_shift=1) == (-16, -4)


def test_a_run_of_the_first_release_keeps_its_wrappers_in_the_return():
    stored = small(([quirk("Tiring") | {"wrappers": [CLIP]}], 100))
    assert earned(make_plan(read_config(upgraded(stored)))) == (-4, -4)


def test_normalised_rewards_change_no_reported_return(out):
    run = train(small((quirk("Tiring") | {"wrappers": [RECORD, SCALE]}, 100), control=IDLE), out)
    assert {row["return"] for row in rows(out, "episodes.csv") + rows(out, "evaluations.csv")} == {"-10.0"}
    assert run.evaluate() == {"tiring": -10}
    assert run.probe().play()[0].rewards.tolist() == [-1, -2, -3, -4]


def test_a_run_with_normalised_observations_is_the_run_without_them(tmp_path):
    results = []
    for name, wrappers in {"with": [NORMALISE], "without": []}.items():
        run = train(small((quirk("Lamp") | {"wrappers": wrappers}, 200), control=IDLE), tmp_path / name)
        results.append([row["return"] for name in ("episodes.csv", "evaluations.csv") for row in rows(run.path, name)])
    assert results[0] == results[1]
    assert "NormalizeObservation is turned off" in plan(NORMALISE).notes[0]


def test_a_wrapper_that_keeps_state_is_named_and_eval_repeats_the_logged_return(out):
    wrappers = [RECORD, CENTRE, {"id": "gymnasium.wrappers:FlattenObservation"}]
    assert "the wrapper quirks:Centred keeps state" in plan(*wrappers).notes[0]
    config = small(
        (quirk("Lamp") | {"wrappers": wrappers}, 200), control=IDLE, evaluation={"every": 50, "episodes": 20}
    )
    run = train(config, out)
    assert run.evaluate() == run.summary["final_return"]


@pytest.mark.parametrize(
    ("wrappers", "more", "message"),
    [
        ([NORMALISE, CENTRE], {}, "Centred may count on the output of NormalizeObservation"),
        ([NORMALISE], {"normalise": {"observations": "none"}}, "normalise.observations is none"),
        ([], {"task": quirk("Normalised")}, "NormalizeObservation built in"),
        ([CLIP | {"part_of_task": False}, DOUBLE | {"part_of_task": True}], {}, "part of the task first"),
    ],
)
def test_wrappers_that_cannot_give_the_right_result_are_refused(wrappers, more, message):
    with pytest.raises(InputError, match=message):
        plan(*wrappers, **more)
