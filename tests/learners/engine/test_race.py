import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import run_spec

from habitus.core.specs import Pacing, PhaseSpec, Played
from habitus.learners.engine.race import AutoResetSettings, Course, Race, episode_returns


def with_limit(limit):
    run = run_spec()
    return run.model_copy(update={"tasks": [task.model_copy(update={"time_limit": limit}) for task in run.tasks]})


@given(
    steps=st.integers(100, 10**6),
    limit=st.none() | st.integers(1, 5000),
    rounds=st.none() | st.integers(1, 100),
    race=st.floats(0, 0.5),
    players=st.integers(2, 5),
)
def test_spans_follow_one_another_within_their_share_and_turns_are_whole_rounds(steps, limit, rounds, race, players):
    phase = PhaseSpec(index=1, start=0, stop=steps, weights={0: 1})
    pacing = Pacing(warmup_steps=0 if rounds else steps // 5, round_steps=rounds)
    course = Course.of(AutoResetSettings(race=race), with_limit(limit), phase, pacing)
    trial = course.trial([(str(at),) * 2 for at in range(players)])
    turns = [span for lap in range(course.laps) for span in course.lap(lap)]
    assert all(span.stop == following.start for span, following in pairwise(trial + turns))
    assert len({span.stop - span.start for span in trial}) == 1 and trial[-1].stop == course.trial_steps
    assert sum(span.stop - span.start for span in turns) <= race * steps
    assert not any(span.start % (rounds or 1) for span in turns)
    assert all(span.envs == 1 or span.envs * limit <= span.stop - span.start for span in trial + turns)


@pytest.mark.parametrize(
    ("limit", "spans", "returns"),
    [
        (100, [(400, 400, 20), (400, 400, 4)], [20, 100]),  # Each step pays 1, until the pole falls.
        (100, [(400, -400, 20), (400, -400, 4)], [-20, -100]),  # Each step costs 1, until the goal.
        (100, [(400, 40, 4), (400, 40, 1)], [10, 10]),  # With several actors, fewer episodes end in a span.
        (None, [(400, 40, 0), (400, 40, 8)], [40, 5]),
    ],
)
def test_spans_are_compared_by_what_an_episode_earns(limit, spans, returns):
    assert episode_returns([{0: Played(*span)} for span in spans], with_limit(limit), [7, 1]) == pytest.approx(returns)


def test_tasks_count_in_their_own_units_and_only_where_all_spans_have_them():
    run, units = with_limit(10), [1, 100]
    both = [{0: Played(10, 8, 1), 1: Played(10, 100, 1)}, {0: Played(10, 1, 1), 1: Played(10, 200, 1)}]
    first, second = episode_returns(both, run, units)
    assert first / second == pytest.approx((8 + 1) / (1 + 2))
    first, second, unplayed = episode_returns([both[0], {0: Played(10, 9, 1)}, {}], run, units)
    assert (first, second) == (8, 9) and math.isnan(unplayed)


def test_a_control_is_dropped_only_after_enough_laps_far_behind_what_the_other_has_gained():
    race = Race(untrained=100, tried=110, laps=[(106, 110), (104, 110)])
    assert race.clear(1) and not race.clear(2) and not race.clear(3)
    assert not Race(untrained=100, tried=110, laps=[(50, 90)]).clear(1)
