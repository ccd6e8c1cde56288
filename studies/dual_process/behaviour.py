"""What choices show of the strategy behind them, whoever made them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import optimize, special

Trial = Mapping[str, Any]
"""The info of the step that ends it."""
Session = Sequence[Trial]

OUTCOMES = {
    "paid, common": (True, True),
    "paid, rare": (True, False),
    "unpaid, common": (False, True),
    "unpaid, rare": (False, False),
}
_RIDGE = 1e-4


def logistic_weights(regressors: np.ndarray, outcomes: ArrayLike) -> np.ndarray:
    """Of a regression with an intercept, which is left out. Outcomes may be probabilities.

    A slight ridge keeps the weights finite when the outcomes can be told apart without error.
    """
    design = np.column_stack([regressors, np.ones(len(regressors))])
    targets = np.asarray(outcomes, float)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights
        value = np.mean(np.logaddexp(0, logits) - targets * logits) + _RIDGE * weights @ weights / 2
        return value, (special.expit(logits) - targets) @ design / len(design) + _RIDGE * weights

    fitted: np.ndarray = optimize.minimize(loss, np.zeros(design.shape[1]), jac=True).x
    return fitted[:-1]


def stay_chances(sessions: Iterable[Session]) -> dict[str, float]:
    """How often a choice repeats the last, by the last trial's outcome. Pairs across a reversal are left out."""
    pairs = [pair for session in sessions for pair in pairwise(session) if pair[0]["setting"] == pair[1]["setting"]]
    return {
        name: float(np.mean([a["choice"] == b["choice"] for a, b in pairs if (a["paid"], a["common"]) == outcome]))
        for name, outcome in OUTCOMES.items()
    }


def signatures(stays: Mapping[str, float]) -> dict[str, float]:
    """The interaction of reward with transition, and the main effect of reward (Daw et al., 2011)."""
    paid_common, paid_rare, unpaid_common, unpaid_rare = (stays[name] for name in OUTCOMES)
    return {
        "model-based": (paid_common + unpaid_rare - paid_rare - unpaid_common) / 2,
        "model-free": (paid_common + paid_rare - unpaid_common - unpaid_rare) / 2,
    }


def outcome_regressors(trial: Trial) -> dict[str, int]:
    """The choice, as ±1, under the outcome that it had (Miller et al., 2017)."""
    had = trial["paid"], trial["common"]
    return {name: (2 * trial["choice"] - 1) * (had == outcome) for name, outcome in OUTCOMES.items()}


def bandit_regressors(trial: Trial) -> dict[str, int]:
    """Those of Miller et al. (2018)."""
    choice, paid = 2 * trial["choice"] - 1, 2 * trial["paid"] - 1
    return {"reward seeking": choice * paid, "perseveration": choice, "outcome": paid}


def lagged_weights(
    sessions: Sequence[Session], regressors: Callable[[Trial], Mapping[str, int]], lags: int
) -> dict[str, np.ndarray]:
    """By regressor, its weight on a choice when it was 1, 2, ... `lags` trials before."""
    long = [session for session in sessions if len(session) > lags]
    tables = [np.array([[*regressors(trial).values()] for trial in session[:-1]]) for session in long]
    past = np.concatenate([sliding_window_view(table, lags, axis=0)[..., ::-1] for table in tables])
    choices = [trial["choice"] for session in long for trial in session[lags:]]
    weights = logistic_weights(past.reshape(len(past), -1), choices)
    return dict(zip(regressors(long[0][0]), weights.reshape(-1, lags), strict=True))


def gini(weights: ArrayLike) -> float:
    """Of the weights' sizes: 0 if they are equal, and 1 - 1/n if only one of n is not 0."""
    sizes = np.abs(weights)
    return float(np.abs(sizes[:, None] - sizes).sum() / (2 * len(sizes) * sizes.sum()))
