"""Which task, and which of its levels, each training episode plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from habitus.core.messages import EpisodeResult
from habitus.core.settings import NonNegative, Positive, Settings, Share
from habitus.core.specs import PhaseSpec
from habitus.core.task_spec import TaskSpec

_QUICK, _SLOW = 0.3, 0.1
"""How far the two averages of an arm's return move at each episode."""
_LEADERS = 0.1
"""UCB spreads its probabilities over this share of the arms, since many episodes begin before one is heard of."""


class SamplerConfig(Settings):
    old_keys: ClassVar[Mapping[str, str]] = {"memory": "window"}

    kind: Literal["weighted", "uniform", "ucb", "plr"] = "weighted"
    """How each episode's task and level are drawn. weighted: tasks by their weights, and levels uniformly. uniform:
    tasks uniformly too. ucb: where returns change most. plr: where the control's advantages are largest."""
    exploration: NonNegative = 0.1
    """The weight of UCB's bonus, where 1 is a change of the task's whole range of returns."""
    window: Annotated[Positive, Field(ge=1)] = 20.0
    """The number of episodes for each task or level over which UCB's counts fade."""
    temperature: Positive = 0.1
    """PLR's temperature β: the probability of a level is proportional to rank^(−1/β)."""
    staleness: Share = 0.1
    """The share of PLR's replays that go by how long ago a level was played."""

    @property
    def adapts(self) -> bool:
        """Whether its probabilities change as the agent learns."""
        return self.kind in ("ucb", "plr")

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value


@dataclass(frozen=True)
class Draws:
    """An *arm* is a task and a level."""

    tasks: np.ndarray
    levels: np.ndarray
    probabilities: np.ndarray

    def draw(self, rng: np.random.Generator) -> tuple[int, int]:
        totals = self.probabilities.cumsum()
        arm = (totals / totals[-1]).searchsorted(rng.random(), side="right")
        return int(self.tasks[arm]), int(self.levels[arm])

    def among(self, arms: np.ndarray) -> "Draws":
        """Given that the arm is one of those that are true."""
        return Draws(self.tasks, self.levels, self.probabilities * arms / self.probabilities[arms].sum())


class Sampler:
    """That of one phase. UCB is discounted (Garivier and Moulines, 2011), and PLR is that of Jiang et al. (2021)."""

    def __init__(self, config: SamplerConfig, tasks: Sequence[TaskSpec], phase: PhaseSpec) -> None:
        self._config = config
        arms = [(task, level) for task in phase.weights for level in range(tasks[task].levels or 1)]
        self._arms = {arm: index for index, arm in enumerate(arms)}
        self._tasks, self._levels = np.transpose(arms)
        weights = dict.fromkeys(phase.weights, 1.0) if config.kind == "uniform" else phase.weights
        self._prior = _shares(np.array([weights[task] / (tasks[task].levels or 1) for task, _ in arms]))
        names = ("played_at", "count", "quick", "slow", "lowest", "highest", "score")
        self.state = {name: np.zeros(len(arms)) for name in names}
        self.overlong: set[int] = set()
        """Tasks whose episodes may never end, and so never be heard of."""

    def played(self, episode: EpisodeResult) -> None:
        state, arm = self.state, self._arms[episode.task, episode.level]
        if not state["played_at"][arm]:
            for name in ("quick", "slow", "lowest", "highest"):
                state[name][arm] = episode.total
        state["played_at"][arm] = state["played_at"].max() + 1
        state["count"] *= 1 - 1 / (self._config.window * len(self._arms))
        state["count"][arm] += 1
        state["quick"][arm] += _QUICK * (episode.total - state["quick"][arm])
        state["slow"][arm] += _SLOW * (episode.total - state["slow"][arm])
        state["lowest"][arm] = min(state["lowest"][arm], episode.total)
        state["highest"][arm] = max(state["highest"][arm], episode.total)

    def scored(self, scores: np.ndarray) -> None:
        """From the [2, tasks, levels] sums of absolute advantages, and steps, of the latest updates."""
        total, steps = scores[:, self._tasks, self._levels]
        np.divide(total, steps, out=self.state["score"], where=(steps > 0) & np.isfinite(total))

    def draws(self) -> Draws:
        probabilities, seen = self._prior, self.state["played_at"] > 0
        if self._config.kind == "ucb":
            silent = ~seen & np.isin(self._tasks, list(self.overlong))  # These keep their usual probabilities.
            if (untried := ~seen & ~silent).any():
                probabilities = _shares(self._prior * untried)
            elif seen.any():
                probabilities = self._optimistic(seen)
            if silent.any() and not silent.all():
                probabilities = self._prior * silent + self._prior[~silent].sum() * probabilities
        elif self._config.kind == "plr" and seen.any():
            probabilities = self._prior * ~seen + self._prior[seen].sum() * self._prioritised(seen)
        return Draws(self._tasks, self._levels, probabilities)

    def _optimistic(self, seen: np.ndarray) -> np.ndarray:
        state, ranges = self.state, np.zeros(len(self._arms))
        for of_task in (self._tasks == task for task in np.unique(self._tasks)):
            ranges[of_task] = state["highest"][of_task].max() - state["lowest"][of_task].min()
        progress = np.abs(state["quick"] - state["slow"]) / np.where(ranges > 0, ranges, 1)
        bonus = np.sqrt(np.log1p(state["count"].sum()) / np.maximum(state["count"], 1e-9))
        bounds = np.where(seen, progress + self._config.exploration * bonus, -np.inf)
        return _shares(bounds >= np.sort(bounds)[-int(np.ceil(_LEADERS * seen.sum()))])

    def _prioritised(self, seen: np.ndarray) -> np.ndarray:
        config, probabilities = self._config, np.zeros(len(seen))
        scores = self.state["score"][seen]
        ranks = 1 + np.searchsorted(np.sort(-scores), -scores)
        by_score = _shares(ranks ** (-1 / config.temperature))
        by_age = _shares(self.state["played_at"].max() + 1 - self.state["played_at"][seen])
        probabilities[seen] = (1 - config.staleness) * by_score + config.staleness * by_age
        return probabilities


def _shares(weights: np.ndarray) -> np.ndarray:
    shares: np.ndarray = weights / weights.sum()
    return shares
