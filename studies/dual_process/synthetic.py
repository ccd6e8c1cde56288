"""The textbook agents of the two-step task (Daw et al., 2011) and of a bandit, to set beside trained ones."""

import numpy as np
from scipy import special

from habitus.studies.dual_process.behaviour import Session
from habitus.tasks.cognitive.bandits import DriftingBandit
from habitus.tasks.cognitive.two_step import TwoStep

_COMMON = 0.8


def two_step_sessions(
    model_based: bool, trials: int, seed: int, learning_rate: float = 0.5, sharpness: float = 5.0
) -> list[Session]:
    """A model-free agent learns what each choice pays. A model-based one learns what each state pays, and plans."""
    env, rng, played = TwoStep(common=_COMMON, fixation=False), np.random.default_rng(seed), list[Session]()
    while sum(map(len, played)) < trials:
        observation, _ = env.reset(seed=int(rng.integers(2**31)))
        values, session, over = np.full(2, 0.5), [], False
        while not over:
            gain = values[1] - values[0]
            if model_based:
                gain *= (2 * _COMMON - 1) * (1 - 2 * observation["setting"][0])
            observation, reward, _, over, trial = env.step(int(rng.random() < special.expit(sharpness * gain)))
            credited = trial["state" if model_based else "choice"]
            values[credited] += learning_rate * (reward - values[credited])
            session.append(trial)
        played.append(session)
    return played


def bandit_sessions(stickiness: float, sessions: int, trials: int, seed: int) -> list[Session]:
    """It learns what each arm pays, and adds `stickiness` to the logit of the last that it chose."""
    env, rng, played = DriftingBandit(trials), np.random.default_rng(seed), list[Session]()
    for _ in range(sessions):
        env.reset(seed=int(rng.integers(2**31)))
        values, last, session = np.full(2, 0.5), 0, []
        for _ in range(trials):
            choice = int(rng.random() < special.expit(3 * (values[1] - values[0]) + stickiness * last))
            _, reward, _, _, trial = env.step(choice)
            values[choice], last = (values[choice] + reward) / 2, 2 * choice - 1
            session.append(trial)
        played.append(session)
    return played
