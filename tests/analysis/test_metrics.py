"""Each measure against an example that is worked by hand."""

import math

import numpy as np
import pytest
from scipy import stats

from habitus.analysis import metrics
from habitus.analysis.curves import EMPTY, Curve, Phase
from habitus.analysis.intervals import Band, interquartile_mean, student_mean

STEPS = [0, 5, 10, 15, 20, 25, 30]
PHASES = [Phase(0, 10, ("a",)), Phase(10, 20, ("b",)), Phase(20, 30, ("c",))]
SCORES = {
    "a": Curve.of(STEPS, [0.0, 0.4, 0.8, 0.7, 0.6, 0.3, 0.2]),
    "b": Curve.of(STEPS, [0.1, 0.1, 0.2, 0.6, 1.0, 0.9, 0.9]),
    "c": Curve.of(STEPS, [0.0, 0.0, 0.1, 0.2, 0.3, 0.3, 0.4]),
}
LARGEST = {"a": 0.8, "b": 1.0, "c": 0.5}


def test_average_performance_and_forgetting():
    assert metrics.average_performance(PHASES, SCORES) == pytest.approx((0.2 + 0.9 + 0.4) / 3)
    assert metrics.forgetting(PHASES, SCORES) == pytest.approx((0.6 + 0.1 + 0) / 3)


def test_a_task_that_comes_twice_counts_once_in_average_performance():
    assert metrics.average_performance([*PHASES[:2], Phase(20, 30, ("a",))], SCORES) == pytest.approx((0.2 + 0.9) / 2)


def test_forward_transfer():
    # The areas are 0.6, 0.8 and 0.35.
    scratch = {"a": 0.6, "b": 0.6, "c": 0.5}
    assert metrics.forward_transfer(PHASES, SCORES, lambda task, _: scratch[task]) == pytest.approx((0 + 0.5 - 0.3) / 3)
    assert math.isnan(metrics.forward_transfer(PHASES, SCORES, lambda task, _: math.nan if task == "b" else 0.5))


def test_isolated_forgetting_and_zero_shot_transfer():
    # a falls by 0.2 and 0.4 of 0.8, and b by 0.1 of 1. Before their phases, b gains 0.1 of 1, c 0.1 and 0.2 of 0.5.
    assert metrics.isolated_forgetting(PHASES, SCORES, LARGEST) == pytest.approx((2.5 + 5 + 1) / 3)
    assert metrics.zero_shot_transfer(PHASES, SCORES, LARGEST) == pytest.approx((1 + 2 + 4) / 3)


def test_coras_measures_end_where_a_task_comes_again():
    again = [*PHASES[:2], Phase(20, 30, ("a",))]
    assert metrics.isolated_forgetting(again, SCORES, LARGEST) == pytest.approx(2.5)
    assert metrics.zero_shot_transfer(PHASES[:1], SCORES, LARGEST) is None


def test_retention_is_of_all_earlier_tasks_or_missing():
    assert metrics.retention(PHASES, SCORES) == pytest.approx((0.25 + 0.9) / 2)
    assert math.isnan(metrics.retention(PHASES, SCORES | {"a": Curve.of([10, 30], [-100, -400])}))


def test_regret_adds_up_every_episode():
    regret = metrics.cumulative_regret({"a": [(4, 1), (4, 7), (9, 10)], "b": [(6, -2)]}, {"a": 10, "b": 3})
    assert [regret.at(step) for step in (3, 4, 6, 100)] == [0, 12, 17, 17]


def test_a_skipped_evaluation_leaves_its_steps_to_the_next():
    curve = Curve.of([10, 30, 40, 40], [1, 4, 6, 8])
    assert curve.mean_until(40) == (10 * 1 + 20 * 4 + 10 * 7) / 40
    assert curve.mean_until(20) == 2.5
    assert math.isnan(curve.mean_until(41))
    assert curve.smoothed(2).values.tolist() == [1, 2.5, 5.5]
    assert math.isnan(curve.at(9))


def test_a_missing_value_spoils_only_what_is_computed_from_it():
    curve = Curve.of([10, 20, 30, 40], [1, math.nan, 3, 5])
    assert (curve.mean_until(10), curve.smoothed(2).at(40)) == (1, 4)
    assert all(map(math.isnan, [curve.at(20), curve.mean_until(30), curve.smoothed(2).at(30)]))
    band = Band.of([[curve, Curve.of([10, 40], [1, 1])], [Curve.of([10, 40], [3, 3])]])
    assert [(estimate.value, estimate.seeds) for estimate in band.estimates] == [(2, 2), (3, 1), (2.5, 2), (3, 2)]


def test_values_that_cancel_give_zero_and_small_ones_do_not():
    assert metrics.whole_mean([0.1, 0.2, -0.3]) == 0
    assert metrics.whole_mean([1e-20, 3e-20]) == pytest.approx(2e-20, abs=1e-30)


def test_students_interval():
    assert student_mean([1, 2, 3, math.nan]) == pytest.approx((2, 2 - 2.4841, 2 + 2.4841, 3), abs=1e-4)
    assert math.isnan(student_mean([1]).low)


def test_the_interquartile_mean_ignores_outliers_and_draws_seeds_within_each_task():
    assert interquartile_mean([[-99, 3], [2, 4], [5, 99], [1, 8]]).value == (2 + 3 + 4 + 5) / 4
    # Drawn over all scores, these would vary.
    assert interquartile_mean([[0, 1, 5, 9]] * 3)[:3] == (3, 3, 3)


def test_its_interval_is_that_of_scipys_bootstrap():
    scores = np.random.default_rng(0).normal([0, 1, 2], 1, (10, 3))

    def iqm(*tasks):
        return stats.trim_mean(np.concatenate(tasks), 0.25)

    expected = stats.bootstrap(tuple(scores.T), iqm, n_resamples=2000, method="percentile", random_state=1)
    assert interquartile_mean(scores)[1:3] == pytest.approx(tuple(expected.confidence_interval), abs=0.05)


def test_a_band_averages_a_seeds_orders_first_and_fills_gaps_between_points():
    band = Band.of([[Curve.of([1, 3], [0, 4]), Curve.of([1, 2, 3], [2, 2, 2]), EMPTY], [Curve.of([1, 2], [9, 8])]])
    assert [(estimate.value, estimate.seeds) for estimate in band.estimates] == [(5, 2), (5, 2), (3, 1)]
