import itertools
import runpy
from pathlib import Path

import pytest

from habitus import InputError
from habitus.orchestration.config import planning
from habitus.orchestration.config.files import read_config
from habitus.orchestration.storage.resuming import plan_anew

SCRIPT = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "combinations.py"))
DEFAULTS = ("mdlc", "rpo", "distral", "manual_ia", "tvpo", "vdo")
REFUSED = [
    ("control", {"ddpg", "discrete"}),
    ("control", {"dqn", "continuous"}),
    *(("default_policy", {"dqn", default}) for default in DEFAULTS),
    ("representation", {"forward_backward", "continuous"}),
    *(("retention", {retention, "dqn"}) for retention in ("progressive", "distillation", "clonex", "packnet")),
    ("retention", {"packnet", "vdo"}),
    ("retention", {"progressive", "vdo"}),
    ("retention", {"clonex", "impala", "continuous"}),  # Its heads share no deviation.
    ("retention", {"clear", "ppo"}),
    ("retention", {"clear", "impala", "vdo"}),
    ("retention", {"hippo", "discrete"}),  # These tasks' observations are discrete too.
]
"""What does not go together, and the section that says so. Everything else runs."""


STANDALONE = {"prognosticator", "maml", "hypercrl", "reward_encodings"}
"""These are tried with one other method at a time."""
NARROW = {"lambda_head", "lambda_sac", "shared_features"}
"""Each is for one family of controls, and has tests of its own."""
COMBINATIONS = [own for own in SCRIPT["combinations"]() if not (STANDALONE | NARROW) & set(own)]


def refuser(combination):
    return next((section for section, names in REFUSED if names <= set(combination)), None)


def covering():
    """A few of the combinations that run, among which each two choices that can meet do."""
    left = {own: set(itertools.combinations(enumerate(own), 2)) for own in COMBINATIONS if not refuser(own)}
    while left[best := max(left, key=lambda own: len(left[own]))]:
        yield best
        left = {own: pairs - left[best] for own, pairs in left.items()}


def test_just_these_combinations_are_refused(monkeypatch):
    found, find_task = {}, planning.find_task

    def found_once(config, *more):
        if (key := config.model_dump_json()) not in found:
            found[key] = find_task(config, *more)
        return found[key]

    def refusal(combination):
        try:
            plan_anew(read_config(SCRIPT["configure"](*combination)))
        except InputError as error:
            return str(error).partition(":")[0]
        return None

    monkeypatch.setattr(planning, "find_task", found_once)
    assert {own: refusal(own) for own in COMBINATIONS} == {own: refuser(own) for own in COMBINATIONS}


@pytest.mark.slow
@pytest.mark.parametrize("combination", list(covering()), ids="-".join)
def test_a_combination_that_is_not_refused_runs(combination):
    assert SCRIPT["attempt"](*combination) is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", sorted(STANDALONE))
def test_a_standalone_system_runs_or_is_refused_beside_each_other_method(kind):
    pairs = [own for own in SCRIPT["combinations"]() if kind in own and own.count("none") >= 2]
    ran = [
        own for own in pairs if (own[0] == "continuous" or own[2:5:2] == ("none",) * 2) and not SCRIPT["attempt"](*own)
    ]
    assert len(ran) >= 3
