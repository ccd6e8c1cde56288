import numpy as np
import pytest
from runs import reach, small, train
from scipy import stats

from habitus import InputError
from habitus.studies.dual_process.agents import Design, Scale
from habitus.tasks.cognitive.stroop import NAME_COLOUR, READ_WORD, stimulus

CONGRUENT, CONFLICT = stimulus(NAME_COLOUR, 1, 1), stimulus(NAME_COLOUR, 1, -1)


@pytest.fixture(scope="module")
def stroop(tmp_path_factory):
    """Its default cannot see the colour, so it must read the word."""
    design = Design(Scale(150, 16, 8, 2e-2), unroll=1)
    hidden = ["default_policy.kind=manual_ia", "default_policy.hide=[colour, task]"]
    return train(
        design.config(design.phase("Stroop")), tmp_path_factory.mktemp("run"), *design.default(0.4, None), *hidden
    )


def test_a_lesion_leaves_the_defaults_habit(stroop):
    played = {policy: stroop.probe().play(300, policy=policy, explore=False) for policy in ("control", "default")}
    assert all(trace.rewards[0] for trace in played["control"])
    assert all(trace.actions[0] == (trace.observations[0]["word"][0] > 0) for trace in played["default"])
    assert not all(trace.infos[0]["success"] for trace in played["default"])


def test_a_reading_has_the_kl_and_entropy_of_its_chances(stroop):
    reading = stroop.probe().read([CONGRUENT, CONFLICT])
    assert reading.kl == pytest.approx(stats.entropy(reading.control, reading.default, axis=1), abs=1e-5)
    assert reading.entropy == pytest.approx(stats.entropy(reading.control, axis=1), abs=1e-5)
    assert reading.kl[1] > 5 * reading.kl[0]
    assert {name: bool(gate) for name, gate in stroop.probe().gates.items()} == {"colour": 0, "task": 0, "word": 1}


def test_a_reaction_time_counts_passes_until_the_entropy_is_low(stroop):
    probe, easy = stroop.probe(), stimulus(READ_WORD, 1, 1)
    first, second = (probe.read([easy], after=[easy] * passes).entropy[0] for passes in (0, 1))
    assert second < first
    assert probe.reaction_times([easy, CONFLICT], threshold=first + 1e-3, limit=2).tolist() == [1, 2]
    assert probe.reaction_times([easy], threshold=(first + second) / 2).tolist() == [2]
    assert probe.reaction_times([easy], threshold=0, limit=7).tolist() == [7]


def test_a_trace_is_what_the_run_does_with_its_memory(out):
    design = Design(Scale(3, 4, 8, 0.1), unroll=10)
    run = train(design.config(design.phase("DriftingBandit", trials=10)), out, *design.default(0.1, 1))
    trace = run.probe().play(3, explore=False)[2]
    assert [run.act(observation) for observation in trace.observations] == list(trace.actions)
    again = run.probe().read(trace.observations[-1:], after=trace.observations[:-1])
    assert again.default[0] == pytest.approx(trace.default[-1], abs=1e-5)
    assert again.default[0] != pytest.approx(run.probe().read(trace.observations[-1:]).default[0], abs=1e-3)


def test_continuous_actions_and_no_default(out):
    run = train(small((reach("corner", 1, 1), 50)), out)
    (trace,) = run.probe().play(explore=False)
    assert np.allclose(trace.control, trace.actions) and len(trace.actions) == 25
    assert np.isnan(trace.kl).all()
    for misuse, message in [
        (lambda probe: probe.gates, "has none"),
        (lambda probe: probe.play(policy="default"), "no default policy"),
        (lambda probe: probe.read([]), "no observations"),
        (lambda probe: probe.read(["red"]), "not an observation of corner"),
    ]:
        with pytest.raises(InputError, match=message):
            misuse(run.probe())
