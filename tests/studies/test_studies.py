import json
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import habitus
from habitus import InputError
from habitus.studies import hidden_changes, tvpo_tree
from habitus.studies.findings import effect, judge


@pytest.mark.parametrize(
    ("rival", "verdict"), [([0, 10, 20.5], "held"), ([2, 12, 22.5], "failed"), ([0, 12, 21], "unclear")]
)
def test_a_claim_is_judged_by_the_differences_within_each_seed(rival, verdict):
    values = {"ours": [1, 11, 21.4], "weak": [-9, 1, 11], "rival": rival}
    assert judge("", "", values, ["ours"], ["weak", "rival"]).verdict == verdict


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


@pytest.mark.parametrize(
    ("lower", "test", "verdict", "p"),
    [
        (np.arange(8) / 2, stats.wilcoxon, "held", 2 / 2**8),
        (np.arange(8) * 2 + 2, stats.wilcoxon, "failed", 2 / 2**8),
        (np.arange(8) + 1, stats.ttest_rel, "unclear", np.nan),
    ],
)
def test_an_effect_is_judged_by_its_test_and_its_sign(lower, test, verdict, p):
    claim = effect("", "", np.arange(8) + 1, lower, test)
    assert (claim.verdict, claim.ours.rpartition(" ")[2]) == (verdict, f"{p:.2g}")


def test_a_claim_says_when_it_rests_on_fewer_seeds():
    claim = judge("", "", {"ours": [5, 7, np.nan], "rival": [1, 1, 1]}, ["ours"], ["rival"])
    assert claim.ours == "ours 6 (-6.71 to 18.7) [2 of 3 seeds]; rival 1 (1 to 1)"


def test_a_boundary_is_a_detection_if_it_is_the_first_since_a_change_and_otherwise_a_false_alarm():
    contexts = [(0, 0), (40, 1), (107, 2), (150, 3), (310, 1)]
    found = hidden_changes.detections(contexts, [0, 100, 200, 300, 400, 500], ("a", "b", "c", "a", "b"))
    assert found == hidden_changes.Detections([7, np.inf, 10, np.inf], false_alarms=2, recognised=0.5)


def test_a_detector_that_never_fires_recognises_nothing():
    assert hidden_changes.detections([(0, 0)], [0, 100, 200, 300], ("a", "b", "a")).recognised == 0
