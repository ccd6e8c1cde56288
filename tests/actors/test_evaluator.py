from dataclasses import replace

import pytest
from quirks import Jinxed, quirk
from runs import SMALL_SAC, events, rows, small, train

from habitus.actors.evaluator import Evaluator
from habitus.core.seeds import derive_seed
from habitus.orchestration.coordinator import evaluations
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.stored_run import stored_plan

IDLE = {**SMALL_SAC, "updates_per_step": 0.05}
CONFIG = small((quirk("Jinxed", length=20), 100), control=IDLE, evaluation={"every": None, "episodes": 3})


@pytest.fixture
def jinx(monkeypatch):
    def install(faults):
        monkeypatch.setattr(Jinxed, "seeds", [derive_seed(0, "evaluation", 0, 1)])
        monkeypatch.setattr(Jinxed, "faults", faults)

    return install


@pytest.mark.parametrize("explore", [False, True])
def test_a_fault_that_passes_costs_an_evaluation_nothing(out, jinx, explore):
    train(CONFIG, out)
    plan, saved = stored_plan(RunDirectory(out)), RunDirectory(out).load_policies(None)
    job = replace(plan.evaluation_job(plan.evaluations[0], saved.policies["control"], {}, None), explore=explore)
    sound = Evaluator(plan.tasks, 1, 0).play(job)
    jinx(2)
    scores = Evaluator(plan.tasks, 1, 0).play(job)
    assert (scores.episodes, len(scores.failures)) == (sound.episodes, 2)
    jinx(3)
    assert list(Evaluator(plan.tasks, 1, 0).play(job).episodes) == [0, 2]


def test_an_evaluation_with_a_failed_episode_has_no_value(out, jinx, monkeypatch):
    record = evaluations.Evaluations._record
    monkeypatch.setattr(evaluations.Evaluations, "_record", lambda *given: (record(*given), jinx(99)))
    assert train(CONFIG, out).summary["final_return"] == {"jinxed": None}
    assert [bool(row["return"]) for row in rows(out, "evaluations.csv")] == [True, True, True, True, False, True]
    (dropped,) = events(out, "episode_dropped")
    assert "at step 100 has no value" in dropped["message"] and "the line dropped, at " in dropped["message"]


def test_how_an_evaluation_is_sliced_changes_no_result(tmp_path, monkeypatch):
    tasks = [quirk("Shared", length=30), quirk("Gambler", dice="numpy", after=20, length=30)]
    config, results = small((tasks, 300), control=IDLE, evaluation={"every": 50, "episodes": 2}), []
    for seconds in (100, 1e-4):
        monkeypatch.setattr(evaluations, "_SLICE_SECONDS", seconds)
        out = train(config, tmp_path / str(seconds)).path
        played = rows(out, "episodes.csv") + rows(out, "evaluations.csv")
        results.append([(row["step"], row["task"], row["return"]) for row in played])
    assert results[0] == results[1]
