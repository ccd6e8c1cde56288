"""Each analysis gives the known answer for agents whose strategy is known."""

import gymnasium
import numpy as np
import pytest
from scipy import special

from habitus.actors.probes import Reading, Trace
from habitus.studies.dual_process import behaviour, heuristics
from habitus.studies.dual_process.synthetic import two_step_sessions


@pytest.mark.parametrize("model_based", [True, False])
def test_an_agent_that_remembers_one_trial_stays_as_its_equations_say(model_based):
    """With a learning rate of 1, each of its two values is the last reward that was credited to it."""
    sessions = two_step_sessions(model_based, 20_000, seed=0, learning_rate=1, sharpness=30)
    stays = behaviour.stay_chances(sessions)
    weights = behaviour.lagged_weights(sessions, behaviour.outcome_regressors, 3)
    favours = [True, not model_based, False, model_based]
    # The other value is the same as the new one, which leaves it indifferent, or else it is sure.
    assert [chance > 0.5 for chance in stays.values()] == favours
    assert [own[0] > 0 for own in weights.values()] == favours
    based, free = behaviour.signatures(stays).values()
    own, other = (based, free) if model_based else (free, based)
    assert own > 0.4 > 0.07 > abs(other)


def bandit_sessions(logit):
    env, rng, sessions = gymnasium.make("habitus/DriftingBandit-v0"), np.random.default_rng(0), []
    for seed in range(150):
        env.reset(seed=seed)
        sessions.append([env.step(seed % 2)[4], env.step(seed // 2 % 2)[4]])
        for _ in range(98):
            sessions[-1].append(env.step(int(rng.random() < special.expit(logit(sessions[-1]))))[4])
    return sessions


def sign(flag):
    return 1 if flag else -1


@pytest.mark.parametrize(
    ("logit", "found"),
    [
        (lambda past: sign(past[-1]["choice"]) + 0.5 * sign(past[-2]["choice"]), {"perseveration": [1, 0.5, 0]}),
        (lambda past: 1.5 * sign(past[-1]["choice"] == past[-1]["paid"]), {"reward seeking": [1.5, 0, 0]}),
    ],
    ids=["perseverating", "win-stay, lose-shift"],
)
def test_the_bandits_regression_recovers_an_agents_own_weights(logit, found):
    weights = behaviour.lagged_weights(bandit_sessions(logit), behaviour.bandit_regressors, 3)
    for name, own in weights.items():
        assert own == pytest.approx(found.get(name, [0, 0, 0]), abs=0.08)


class Weighers:
    """In place of a probe: a control and a default that each weigh the cues in a fixed way."""

    def __init__(self, control, default):
        self.weights = control, default

    def read(self, observations, after):
        cues = np.array([own["cues"] for own in observations])
        chances = [special.expit(np.outer(cues @ weights, [-1, 1])) for weights in self.weights]
        return Reading(*chances, None, None)


def trace(observations, actions=()):
    return Trace(None, None, None, None, observations, actions, None, None)


@pytest.mark.parametrize("sharpness", [0.5, 3])
def test_gini_tells_equal_weights_from_a_single_cue(sharpness):
    probe = Weighers(sharpness * np.array([1, -1, 1, 1]), sharpness * np.array([-1, 0, 0, 0]))
    assert heuristics.ginis(probe, trace([{}]), 1) == pytest.approx([0, 0.75], abs=0.01)


def test_gini_by_hand():
    assert behaviour.gini([3, -1]) == (2 + 2) / (2 * 2 * 4)


def test_the_first_cue_is_read_in_the_direction_of_all_the_evidence():
    steps = [(1, -2, 0), (1, 1, 0), (-1, 3, 0), (-1, 0, 1)]
    observations = [{"cues": [cue, 9], "evidence": [evidence, 9]} for cue, evidence, _ in steps]
    assert heuristics.follows_first_cue(trace(observations, [action for *_, action in steps])).tolist() == [1, 1, 1, 0]
