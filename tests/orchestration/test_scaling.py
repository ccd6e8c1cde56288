import math

import pytest

from habitus.orchestration.scaling import actors_wanted


@pytest.mark.parametrize(
    ("current", "learner_steps", "wanted"),
    [(1, 50, 1), (4, 400, 5), (4, 5000, 8), (4, 270, 4), (8, 150, 2), (7, math.inf, 10), (3, 1, 1)],
)
def test_actors_of_100_steps_a_second_follow_the_learners_within_bounds(current, learner_steps, wanted):
    assert actors_wanted(current, 100, learner_steps, least=1, most=10) == wanted
