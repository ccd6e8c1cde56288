import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import habitus
from habitus import InputError, _printing
from habitus.studies import hidden_changes, tvpo_tree
from habitus.studies.claims import at_least, beats, effect, less_by
from habitus.studies.findings import Findings


@pytest.mark.parametrize(
    ("rival", "size", "verdict"),
    [
        ([0, 10, 20.5], 1, "held"),
        ([2, 12, 22.5], 1, "failed"),
        ([0, 12, 21.4], 4.9, "unclear"),  # The interval is 0 ± 2.48.
        ([0, 12, 21.4], 5, "absent"),
        ([0, 12, 21.4], None, "unclear"),
        ([0.5, 11.5, 21.4], None, "absent"),
    ],
)
def test_a_claim_is_judged_by_the_differences_within_each_seed(rival, size, verdict):
    assert effect("", "", [1, 11, 21.4], rival, size=size).verdict == verdict


def test_each_rival_has_its_own_verdict_and_its_own_published_share():
    regrets = {"ours": [9, 10, 11], "weak": [19, 21, 20], "near": [9.2, 9.8, 11], "nearer": [9.2, 9.8, 11]}
    claims = beats("{}", "", regrets, "ours", {"weak": 0.5, "near": 0.11, "nearer": 0.09}, lowest=True)
    assert {claim.claim: claim.verdict for claim in claims} == {"weak": "held", "near": "absent", "nearer": "unclear"}


def test_the_seeds_that_an_unclear_claim_asks_for_decide_it_four_times_in_five():
    pilot = 0.4 + stats.zscore(np.arange(5), ddof=1)
    seeds = round(5 * effect("", "", pilot, size=0.8).shortfall)
    samples = np.random.default_rng(0).normal(0.4, 1, (400, seeds))
    assert np.mean([effect("", "", sample, size=0.8).verdict == "held" for sample in samples]) == pytest.approx(
        0.8, abs=0.05
    )


def test_a_share_of_a_negative_value_is_below_it():
    assert at_least("", "", [-0.23] * 2, less_by(-0.3, [-0.2] * 2)).verdict == "failed"


def test_a_study_writes_its_result_and_a_figure(out, monkeypatch):
    monkeypatch.setattr(tvpo_tree, "QUICK", tvpo_tree.Scale(steps_a_task=200, seeds=3))
    result = habitus.reproduce("TVPO-tree", out=out)
    assert json.loads((out / "result.json").read_text()) == result
    assert result["scale"] == {"steps_a_task": 200, "seeds": 3}
    # So few steps leave every policy close to chance.
    assert all(0 < own["value"] < 0.15 for own in result["measures"]["final return, fixed defaults"].values())
    assert "log-barrier" in ElementTree.parse(out / "figure.svg").getroot().itertext()


def test_an_unknown_study_is_refused(out):
    with pytest.raises(InputError, match="Did you mean tvpo-tree"):
        habitus.reproduce("tvpo", out=out)


def test_a_published_test_is_reported_beside_the_interval():
    assert effect("", "", np.arange(8) + 1, np.arange(8) / 2, test=stats.wilcoxon).ours.endswith(f"p = {2 / 2**8:.2g}")


def test_a_claim_says_when_it_rests_on_fewer_seeds():
    assert effect("", "", [5, 7, np.nan], 1).ours == "6 against 1: 5 (-7.71 to 17.7) [2 of 3 seeds]"
    assert at_least("", "", [15, 107], [11, 101]).ours == "61 against 56: 5 (-7.71 to 17.7)"


@pytest.mark.parametrize(
    ("control", "advice"), [([1, 1.1], "too small to decide 1 of the 1"), ([1, -1], "trust no verdict")]
)
def test_the_command_says_when_a_scale_is_too_small(out, capsys, control, advice):
    findings = Findings({}, [effect("", "", [1, -0.5])], [effect("", "", control)], [])
    _printing.claims({"full": False, "decisive": False, **findings.as_json(core_hours=1)}, out)
    assert re.search(f"core-hours would decide.*{advice}.*Try --decisive", capsys.readouterr().out, re.DOTALL)


def test_two_scales_are_refused(out):
    with pytest.raises(InputError, match="two scales"):
        habitus.reproduce("escape", full=True, decisive=True, out=out)


def test_a_boundary_is_a_detection_if_it_is_the_first_since_a_change_and_otherwise_a_false_alarm():
    contexts = [(0, 0), (40, 1), (107, 2), (150, 3), (310, 1)]
    found = hidden_changes.detections(contexts, [0, 100, 200, 300, 400, 500], ("a", "b", "c", "a", "b"))
    assert found == hidden_changes.Detections([7, np.inf, 10, np.inf], false_alarms=2, recognised=0.5)


def test_a_detector_that_never_fires_recognises_nothing():
    assert hidden_changes.detections([(0, 0)], [0, 100, 200, 300], ("a", "b", "a")).recognised == 0
