"""`habitus search`, on real Optuna."""

import json
import shutil

import pytest
from riddles import QUICK, Riddle, riddle
from runs import command, rows, saved, small

import habitus
from habitus import InputError


def searching(space, steps=640, **search):
    control = QUICK["ppo"] | {"learning_rate": 1e-7}
    settings = {"space": space, "trials": 4, "final_seeds": 2, **search}
    return small((riddle(Riddle), steps), control=control, evaluation={"every": 64, "episodes": 4}, search=settings)


@pytest.mark.slow
def test_the_winner_is_run_on_fresh_seeds_and_a_search_goes_on(out, tmp_path):
    config = searching(
        {"control.learning_rate": {"low": 1e-3, "high": 2e-2, "log": True}, "control.hidden": [[16], [32]]}
    )
    result = habitus.search(config, ["search.trials=2", "search.final_seeds=0"], out=out, quiet=True)
    first = rows(out / "trial-0", "evaluations.csv")
    returns = [float(row["return"]) for row in first if row["step"] != "0"]
    assert result["trials"][0]["objective"] == pytest.approx(sum(returns) / len(returns))

    said = command("search", saved(config, tmp_path), "search.trials=3", "--out", out)
    result = json.loads((out / "search.json").read_bytes())
    assert rows(out / "trial-0", "evaluations.csv") == first, said.stderr
    assert len({tuple(trial["overrides"]) for trial in result["trials"]}) == 3
    assert result["overrides"] == max(result["trials"], key=lambda trial: trial["objective"])["overrides"]
    assert min(result["fresh_seeds"]["winner"]) > max(result["fresh_seeds"]["untuned"])
    assert {path.name for path in out.glob("final-*/winner/*")} == {"seed-1", "seed-2"}
    assert "on fresh seeds" in said.stdout
    with pytest.raises(InputError, match=r"holds a search whose control\.epochs is 2, not 3"):
        habitus.search(config, ["control.epochs=3"], out=out)


@pytest.mark.slow
def test_trials_that_do_not_learn_are_pruned_and_ones_that_cannot_run_fail_alone(out):
    space = {"control.learning_rate": {"low": 1e-6, "high": 1e-2, "log": True}, "control.unroll": [8, 7, 6, 9999]}
    trials = habitus.search(searching(space, 12_800, trials=10, final_seeds=0), out=out, quiet=True)["trials"]
    pruned = [trial for trial in trials if trial["state"] == "pruned"]
    assert {trial["state"] for trial in trials} == {"complete", "pruned", "fail"}
    assert all((trial["state"] == "fail") == ("control.unroll=9999" in trial["overrides"]) for trial in trials)
    assert any(habitus.status(out / f"trial-{trial['trial']}")["steps"] < 12_800 for trial in pruned)


def test_a_trial_that_was_under_way_when_the_search_ended_goes_on(out):
    config = searching({"control.learning_rate": {"low": 1e-3, "high": 2e-2}}, 128, trials=1, final_seeds=0)
    whole = habitus.search(config, out=out, quiet=True)
    journal = (out / "journal.log").read_text().splitlines(keepends=True)
    (out / "journal.log").write_text("".join(journal[:-1]))  # The last line says how the trial ended.
    shutil.rmtree(out / "trial-0")
    assert habitus.search(config, out=out, quiet=True) == whole


@pytest.mark.parametrize(
    ("space", "reason"),
    [
        ({}, "search.space is empty"),
        ({"control.lerning_rate": [1]}, "Did you mean learning_rate"),
        ({"control.discount": {"low": 0.5, "high": 2}}, "control.discount=2"),
        ({"control.discount": {"low": 0.5, "high": 0.1}}, "low should be below high"),
        ({"seed": [1, 2]}, "no setting of how a run learns"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_made(out, space, reason):
    with pytest.raises(InputError, match=reason):
        habitus.search(searching(space), out=out)
    assert not out.exists()


def test_a_trial_that_ends_its_phase_early_is_credited_with_the_rest(out):
    config = searching({"control.learning_rate": [1e-2]}, 20_000, trials=1, final_seeds=0)
    config["phases"][0]["until_return"] = 10
    objective = habitus.search(config, out=out, quiet=True)["trials"][0]["objective"]
    summary = habitus.load(out / "trial-0").summary
    assert summary["steps"] < 1000 and objective == pytest.approx(summary["final_return"]["riddle"], abs=0.1)
