"""A measure is whole, or else it is missing or marked, and a note says why."""

import json

import pytest
from written_runs import Measured, write_events, write_run

import habitus

SOLVED = [0, 40, 80, 80, 40]


def test_a_task_that_nobody_solved_scores_0_in_every_measure(tmp_path):
    run = write_run(tmp_path / "runs" / "0", "x", 0, "ab", {"a": SOLVED, "b": [0] * 5}, best=None)
    with (run / "episodes.csv").open("a") as file:
        file.write("18,b,0.25\n")
    write_run(tmp_path / "scratch" / "a", "x", 0, "a", {"a": [0, 40, 40]}, best=None)
    write_run(tmp_path / "scratch" / "b", "x", 0, "b", {"b": [0, 0, 0]}, best=None)
    found = Measured(run, tmp_path / "scratch")
    for metric, expected in {
        "average_performance": [0.25],
        "forgetting": [0.25],
        "forward_transfer": [0.25],
        "iqm_learning_score": [0.375],
        "iqm_final_score": [0.25],
        "zero_shot_transfer": [0],
        "regret": [40, 0.25],
    }.items():
        assert found(metric) == expected, metric
    assert found.notes == "Every evaluation of b is 0 and its best return is unknown, so it scores 0 in every run."


@pytest.mark.parametrize(
    ("best", "start", "ends", "scores", "note"),
    [
        (-10, -20, [-15, -11], [0.5, 0.9], "go below 0"),
        (0, -20, [-15, -2], [0.25, 0.9], "go below 0"),
        (10, -10, [-5, 8], [0.25, 0.9], "go below 0"),
        (10, 1, [5, 20], [0.25, 1], "given as 10, but that is exceeded"),
        (-10, -20, [-15, 0], [0.25, 1], "given as -10, but that is exceeded"),
        (-10, -10, [-10, -10], [1, 1], None),
        (0.99, 0, [0, 0.99000001], [0, 1], None),
        (1e-6, 0, [5e-7, 9e-7], [0.5, 0.9], None),
    ],
)
def test_scores_lie_in_order_from_0_to_1_whatever_the_signs(tmp_path, best, start, ends, scores, note):
    for name, end in zip(("bad", "good"), ends, strict=True):
        write_run(tmp_path / name, name, 0, "a", {"a": [start, end, end]}, best=best)
    found = Measured(tmp_path)
    assert found("average_performance") == scores
    assert found("iqm_final_score") == scores
    assert min(found("regret").expected) >= 0
    assert note in found.notes if note else not found.notes


@pytest.mark.parametrize("last", [[], [90], [90, None], [None, None], [90, "nan"]], ids=str)
def test_an_evaluation_that_lacks_an_episode_has_no_value(tmp_path, last):
    write_run(tmp_path / "0", "x", 0, "ab", {"a": [*SOLVED[:4], last], "b": SOLVED})
    found = Measured(tmp_path)
    assert found("return") == [80, None, 80, 40]
    assert found("mean_return") == [60, 60]
    for metric in ("average_performance", "forgetting", "isolated_forgetting", "retention", "iqm_final_score"):
        assert found(metric) == [None], metric
    assert f"In {tmp_path / '0'}, the evaluation of a at step 20 is missing" in found.notes


def test_a_mean_of_fewer_seeds_says_so(tmp_path):
    for seed, last in enumerate([20, [90, None], 40]):
        write_run(tmp_path / str(seed), "x", seed, "a", {"a": [0, 10, last]})
    final = [row for row in habitus.report(tmp_path) if row["metric"] in ("average_performance", "iqm_final_score")]
    assert [(row["value"], row["seeds"]) for row in final] == [(pytest.approx(0.3), 2)] * 2
    assert "[2 of 3 seeds]" in (tmp_path / "report" / "report.html").read_text()


def test_a_seed_is_not_the_mean_of_the_orders_that_survived(tmp_path):
    write_run(tmp_path / "ab", "x", 0, "ab", {"a": SOLVED, "b": SOLVED})
    write_run(tmp_path / "ba", "x", 0, "ba", {"a": SOLVED, "b": [*SOLVED[:4], []]})
    assert Measured(tmp_path)("average_performance") == [None]


def test_an_evaluation_of_which_only_an_event_tells_is_missing_and_a_skipped_one_is_not(tmp_path):
    dropped = {"event": "episode_dropped", "episodes": 2, "message": "Dropped an evaluation episode of a: no."}
    for name, more in {"failed": [], "skipped": [{"event": "evaluation_skipped", "due": 5}]}.items():
        run = write_run(tmp_path / name, name, 0, "a", {"a": [[], [], 60]}, evaluation={"every": 5, "episodes": 2})
        write_events(run, dropped, *more)
    assert Measured(tmp_path)("mean_return") == [None, 60]


def test_more_episodes_and_a_new_task_after_a_resume_spoil_only_what_needs_them(tmp_path):
    run = write_run(tmp_path / "0", "x", 0, "ab", {"a": [[0], 40, [80], 60, 40], "b": [[], [], [], 20, 60]})
    write_events(run, {"event": "resumed", "step": 10})
    found = Measured(run)
    assert found("return") == [80, 40, None, 60]
    assert found("average_performance") == [0.5]
    assert found("zero_shot_transfer") == [None]
    assert found.notes == f"In {run}, the first evaluation of b is at step 15, so earlier ones are missing."


def test_a_phase_whose_first_rows_were_deleted_is_not_measured_by_the_rest(tmp_path):
    run = write_run(tmp_path / "0", "x", 0, "ab", {"a": [[], 40, 80, 80, 40], "b": [[], *SOLVED[1:]]})
    summary = {"finished": True, "rows_lost_until": {"evaluations": 3, "episodes": 3}}
    (run / "summary.json").write_text(json.dumps(summary))
    write_events(run, {"event": "resumed", "step": 3})
    found = Measured(run)
    assert found("mean_return") == [None, 60]
    assert found("regret") == [None, 20]
    assert found("average_performance") == [0.4]


def test_a_window_stays_within_its_phase(tmp_path):
    found = Measured(write_run(tmp_path / "0", "x", 0, "ab", {"a": SOLVED, "b": [0, 0, 0, 20, 40]}), window=5)
    assert found("return") == [60, 60, 0, 30]
    assert "fewer than 5 evaluations" in found.notes


def test_retention_does_not_leave_out_a_task_of_costs(tmp_path):
    write_run(tmp_path / "0", "x", 0, "abc", {"a": [-9, -5, -1, -9, -9, -9, -9], "b": [5] * 7, "c": [5] * 7}, best=None)
    found = Measured(tmp_path)
    assert found("retention") == [None]
    assert "where a ends its phase at 0 or below" in found.notes


def test_a_phase_in_which_no_episode_ended_has_no_regret(tmp_path):
    run = write_run(tmp_path / "0", "x", 0, "ab", {"a": SOLVED, "b": [0, 0, 0, [5, 5], 5]})
    write_events(run, {"event": "episode_dropped", "episodes": 3, "message": "Dropped an episode of b: no."})
    found = Measured(run)
    assert found("regret") == [60, None]
    assert "phase 1 has no regret" in found.notes
    assert "3 training episodes failed" in found.notes


def test_an_episode_that_reports_no_success_has_none(tmp_path):
    write_run(tmp_path / "1", "x", 0, "a", {"a": [0, 0, 80]}, successes={"a": [["", ""], ["", ""], [1, ""]]})
    assert Measured(tmp_path)("average_performance") == [0.5]
    write_run(tmp_path / "2", "y", 0, "a", {"a": [0, 0, 60]})
    found = Measured(tmp_path)
    assert found("average_performance") == [0.8, 0.6]
    assert "Only 1 of 2 runs report success on a" in found.notes


@pytest.mark.parametrize(("best", "kwargs"), [(10, {"pay": 0.1}), (10, None), (None, {"pay": 0.1})])
def test_different_tasks_of_one_name_are_each_scored_in_their_own_range(tmp_path, best, kwargs):
    write_run(tmp_path / "1", "x", 0, "a", {"a": [0, 100, 80]}, best=best and 100)
    write_run(tmp_path / "2", "y", 0, "a", {"a": [0, 10, 9]}, best=best, kwargs=kwargs)
    found = Measured(tmp_path)
    assert found("average_performance") == [0.8, 0.9]
    assert found("regret") == [0, 0]
    assert "give the name a to 2 tasks" in found.notes


def test_a_task_that_only_a_later_variant_evaluates_is_in_the_matrix(tmp_path):
    write_run(tmp_path / "1", "x", 0, "ab", {"a": SOLVED, "b": SOLVED})
    write_run(tmp_path / "2", "y", 0, "ab", {"a": SOLVED, "b": SOLVED, "a/held-out": [1] * 5})
    assert Measured(tmp_path)("return", task="a/held-out") == [None, 1, None, 1]


def test_a_seed_that_is_there_twice_or_in_fewer_orders_is_named(tmp_path):
    for folder, seed, order in [("1", 0, "ab"), ("2", 0, "ab"), ("3", 1, "ab"), ("4", 1, "ba")]:
        write_run(tmp_path / folder, "x", seed, order, {"a": SOLVED, "b": SOLVED})
    found = Measured(tmp_path)
    assert max(row["seeds"] for row in found.rows) == 2
    assert f"{tmp_path / '1'} and {tmp_path / '2'} are the same seed 0 of x" in found.notes
    assert "seed 0 of x and seed 1 of x did not" in found.notes


@pytest.mark.parametrize(
    ("order", "returns", "more", "transfer", "note"),
    [
        ("a", [0, 90, [90, None]], {}, 0.5, "no whole curve of 10 steps"),
        ("a", [0, 90, 90], {"kwargs": {"easy": True}}, 0.5, "define that task otherwise"),
        ("a", [0, 20, 20], {"control": {"kind": "ppo"}}, 0.5, "differ in control.kind"),
        ("ba", [0, 0, 0, 20, 20], {}, 0.5, "did not learn a first and alone"),
    ],
)
def test_a_reference_that_is_no_fair_one_is_named(tmp_path, order, returns, more, transfer, note):
    run = write_run(tmp_path / "run", "x", 0, "a", {"a": [0, 60, 60]})
    write_run(tmp_path / "scratch" / "fair", "x", 0, "a", {"a": [0, 20, 20]})
    write_run(tmp_path / "scratch" / "odd", "x", 1, order, dict.fromkeys(order, returns), **more)
    found = Measured(run, tmp_path / "scratch")
    assert found("forward_transfer") == [transfer]
    assert note in found.notes


@pytest.mark.parametrize(("of_b", "note"), [(None, "without a reference for 10 steps of b"), (100, "nothing to gain")])
def test_forward_transfer_is_of_all_tasks_or_missing(tmp_path, of_b, note):
    run = write_run(tmp_path / "run", "x", 0, "ab", {"a": SOLVED, "b": SOLVED})
    write_run(tmp_path / "scratch" / "a", "x", 0, "a", {"a": [0, 20, 20]})
    if of_b:
        write_run(tmp_path / "scratch" / "b", "x", 0, "b", {"b": [of_b] * 3})
    found = Measured(run, tmp_path / "scratch")
    assert found("forward_transfer") == [None]
    assert note in found.notes


def test_a_task_with_a_range_of_scores_is_scored_in_that_whatever_is_earned(tmp_path):
    returns = {"a": [0, 40, 80, 80, 80, 80, 80], "b": [0, 0, 0, -50, 30, 0, 0], "c": [0, 0, 0, 0, 0, 20, 900]}
    run = write_run(tmp_path / "0", "x", 0, "abc", returns, best=None, successes=dict.fromkeys("abc", [[1, 1]] * 7))
    config = json.loads((run / "config.yaml").read_text())
    for phase in config["phases"]:
        phase["tasks"][0]["score_range"] = [-10, 90]
    (run / "config.yaml").write_text(json.dumps(config))
    found = Measured(run)
    assert found("later_learning_score") == [((0 + 0.4) / 2 + (0.3 + 1) / 2) / 2]
    assert found("average_performance") == [(0.9 + 0.1 + 1) / 3]
    assert not found.notes
