import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from habitus import InputError
from habitus.tasks.config import TaskConfig
from habitus.tasks.task import find_task


def make(name, **kwargs):
    env = gymnasium.make(f"habitus/{name}-v0", **kwargs)
    env.reset(seed=0)
    return env


def episodes(env, act, count):
    """Each is a list of (observation, reward, info)."""
    played = []
    for _ in range(count):
        (observation, _), over = env.reset(), False
        played.append([])
        while not over:
            following, reward, terminated, truncated, info = env.step(act(observation))
            played[-1].append((observation, reward, info))
            observation, over = following, terminated or truncated
    return played


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        *((name, {}) for name in ("Navigation", "Stroop", "TwoStep", "DriftingBandit", "Lever", "PairedComparison")),
        ("Stroop", {"demand": True, "colour_naming": 1}),
        ("TwoStep", {"fixation": False}),
    ],
)
def test_it_passes_gymnasiums_checker(name, kwargs):
    check_env(make(name, **kwargs).unwrapped, skip_render_check=True)


def test_a_bad_argument_is_named():
    with pytest.raises(InputError, match="colour_naming"):
        find_task(TaskConfig(id="gym/habitus/Stroop-v0", kwargs={"colour_naming": 20}))


def test_reading_the_word_is_wrong_only_in_the_tenth_of_trials_that_are_colours_in_conflict():
    trials = [trial for (trial,) in episodes(make("Stroop"), lambda seen: int(seen["word"][0] > 0), 3000)]
    wrong = [seen for seen, reward, _ in trials if not reward]
    assert len(wrong) / len(trials) == pytest.approx(0.1, abs=0.02)
    assert all(seen["task"] == -1 and seen["colour"] == -seen["word"] for seen in wrong)


@pytest.mark.parametrize(("choice", "conflict"), [(0, 0.1), (1, 0.9)])
def test_the_choice_of_demand_sets_how_often_there_is_conflict(choice, conflict):
    played = episodes(make("Stroop", demand=True, colour_naming=1), lambda _: choice, 1000)
    assert np.mean([seen["colour"] != seen["word"] for _, (seen, _, _) in played]) == pytest.approx(conflict, abs=0.03)


@pytest.mark.parametrize("fixation", [False, True])
def test_the_two_step_task_has_its_published_chances(fixation):
    def act(seen):
        return 2 if fixation and seen["stage"][3] else 0

    played = episodes(make("TwoStep", fixation=fixation, reward_switch=0), act, 60)
    sessions = [[(seen["setting"][0], info) for seen, _, info in own if info] for own in played]
    assert {len(session) for session in sessions} == {100}
    shown, trials = zip(*(pair for session in sessions for pair in session), strict=True)
    assert [trial["setting"] for trial in trials] == list(shown)
    assert all(trial["common"] == (trial["state"] == trial["setting"]) for trial in trials)
    assert np.mean([trial["common"] for trial in trials]) == pytest.approx(0.8, abs=0.02)
    assert np.mean(np.diff(np.reshape(shown, (-1, 100))) != 0) == pytest.approx(0.05, abs=0.01)
    agreeing = [np.mean([trial["paid"] == trial["state"] for _, trial in session]) for session in sessions]
    assert np.mean(np.abs(np.subtract(agreeing, 0.5))) == pytest.approx(0.4, abs=0.02)


def test_breaking_fixation_costs_and_goes_nowhere():
    env = make("TwoStep", reward_scale=0.5)
    seen, reward, *_ = env.step(0)
    assert (reward, seen["stage"].tolist()) == (-0.5, [0, 0, 0, 1])


@pytest.mark.parametrize(
    ("schedule", "means"),
    [("training", [0.5, 0.1]), ("omission", [0, 0.6]), ("degradation", [0.5, 0.6]), ("extinction", [0, 0.1])],
)
def test_what_pressing_and_resting_pay(schedule, means):
    env = make("Lever", schedule=schedule)
    assert [np.mean([env.step(action)[1] for _ in range(2000)]) for action in (0, 1)] == pytest.approx(means, abs=0.03)


def test_an_arm_that_has_just_paid_is_likelier_to_pay_than_one_that_paid_long_ago():
    paid = np.array([[reward for _, reward, _ in own] for own in episodes(make("DriftingBandit"), lambda _: 0, 100)])
    near, far = (np.corrcoef(paid[:, :-lag].ravel(), paid[:, lag:].ravel())[0, 1] for lag in (1, 50))
    assert near > 0.3 > 0.1 > abs(far)


def test_earlier_cues_say_more_and_their_correlations_are_those_of_the_lkj_prior():
    played = episodes(make("PairedComparison", trials=100), lambda _: 1, 200)
    evidence = np.array([[seen["evidence"] for seen, _, _ in own[1:]] for own in played])
    assert (np.diff(np.abs(evidence.mean(1)).mean(0)) < 0).all()
    # Under LKJ(2) in four dimensions a correlation has variance 1/7, to which 99 samples add about 1/130.
    assert np.var(
        [np.corrcoef([s["cues"] for s, _, _ in own], rowvar=False)[0, 1:] for own in played]
    ) == pytest.approx(0.15, abs=0.02)


def test_the_frequent_goal_is_cued_seven_times_in_ten():
    env = make("Navigation")
    assert np.mean([env.reset()[0]["goal"] == 0 for _ in range(2000)]) == pytest.approx(0.7, abs=0.03)
