import math

import pytest

from habitus.orchestration.coordinator.demand import Demand


@pytest.mark.parametrize(
    ("current", "learner_steps", "wanted"),
    [(1, 50, 1), (4, 400, 5), (4, 5000, 8), (4, 270, 4), (8, 150, 2), (7, math.inf, 10), (3, 1, 1)],
)
def test_actors_of_100_steps_a_second_follow_the_learners_within_bounds(current, learner_steps, wanted):
    assert Demand(patience=3).actors(current, 100, learner_steps, least=1, most=10) == wanted


def test_a_short_lull_gives_no_actor_back():
    demand = Demand(patience=3)
    assert [demand.actors(5, 100, steps, least=1, most=10) for steps in (400, 50, 150, 50)] == [5, 5, 5, 2]
