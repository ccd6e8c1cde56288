"""Every kind that calls itself repeatable makes the same run from its compiled updates as from its code."""

import pytest
import torch
from agents import last_agent, tensors
from every_kind import CASES, CONTINUOUS, DISCRETE, METHODS, NEVER_RECORDED, ROUNDS, TINY, WITH_ADDONS, config_of
from gauges import side
from riddles import Console, GatedDials, riddle
from runs import EXAMPLES, curves, events, small, train

from habitus.compilation.c.program import CProgram
from habitus.orchestration.config import catalogue


@pytest.fixture
def replayed(monkeypatch):
    """Counts the calls of compiled updates."""
    calls, call = [], CProgram.__call__
    monkeypatch.setattr(CProgram, "__call__", lambda self, inputs: calls.append(1) or call(self, inputs))
    return calls


def test_the_cases_have_every_kind():
    named = {name for case in CASES for name in case.split(", ")}
    assert {name for role in METHODS for name in catalogue.names(role)} - named == NEVER_RECORDED


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_recorded_updates_make_the_run_that_eager_ones_do(tmp_path, replayed, case):
    assert_recorded_as_eager(config_of(case), tmp_path, replayed)


@pytest.mark.parametrize("case", WITH_ADDONS)
@pytest.mark.slow
def test_so_do_they_with_addons_and_users_code(tmp_path, replayed, monkeypatch, case):
    monkeypatch.syspath_prepend(EXAMPLES)
    control, addons = WITH_ADDONS[case]
    config = small(*((task, 120) for task in CONTINUOUS), control=TINY | control, addons=addons)
    assert_recorded_as_eager(config, tmp_path, replayed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "control", [{"kind": "sac"}, {"kind": "ppo", "epochs": 1, "minibatches": 2, **ROUNDS}], ids=str
)
def test_so_do_they_with_compound_actions_and_masks(tmp_path, replayed, control):
    config = small(([riddle(Console), riddle(GatedDials)], 600), control=TINY | control)
    assert_recorded_as_eager(config, tmp_path, replayed)


def assert_recorded_as_eager(config, folder, replayed):
    # With the usual epsilon, Adam's first step is a whole one even for a gradient that is nothing but rounding.
    steady = "control.optimiser.epsilon=1e-4"
    eager, recorded = (train(config, folder / on, f"learners.compile={on}", steady).path for on in ("false", "true"))
    assert len(replayed) >= 48
    assert not events(recorded, "updates_slowed")
    torch.testing.assert_close(tensors(last_agent(recorded)), tensors(last_agent(eager)), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("promises", "keeps"), [(False, "number"), (True, "number"), (True, "new tensor")])
def test_a_schedule_that_a_users_part_keeps_in_python_goes_on(out, replayed, promises, keeps):
    retention = {"kind": "gauges:Scheduled", "promises": promises, "keeps": keeps}
    train(small((side(), 400), retention=retention, learners={"compile": True}), out)
    weights = [value for _, value in curves(out)["retention/weight"]]
    assert weights[0] < 0.5 < 0.85 < weights[-1]
    assert bool(replayed) == bool(events(out, "updates_slowed")) == promises


def test_compiled_code_that_fails_gives_way_to_the_eager_update(out, replayed, monkeypatch):
    def broken(self, inputs):
        raise RuntimeError("an illegal instruction")

    monkeypatch.setattr(CProgram, "__call__", broken)
    run = train(small((side(), 800), learners={"compile": True}), out)
    assert run.summary["final_return"]["side"] > 9
    assert "an illegal instruction" in events(out, "updates_slowed")[0]["message"]


@pytest.mark.slow
def test_so_do_they_with_prioritised_replay(tmp_path, replayed):
    control = TINY | {"kind": "dqn", "priorities": {"exponent": 0.6}}
    assert_recorded_as_eager(small(*((task, 120) for task in DISCRETE), control=control), tmp_path, replayed)
