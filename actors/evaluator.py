"""The evaluator role: plays a policy on episodes that are the same every time."""

import itertools
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from habitus.actors.acting import policy_inputs
from habitus.core.messages import EpisodeResult
from habitus.core.seeds import derive_seed
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import thaw
from habitus.networks.threads import threads
from habitus.networks.values import ValueEstimator
from habitus.tasks.drift import Values
from habitus.tasks.episodes import Simulator
from habitus.tasks.task import Task

_MOST_AT_ONCE = 16


@dataclass(frozen=True)
class Trial:
    """One policy on one task."""

    policy: bytes
    task: int
    episodes: int
    max_length: int
    estimators: Mapping[str, bytes] = field(default_factory=dict)
    drift: Values = field(default_factory=dict)
    held_out: bool = False
    """Whether a task that has levels is played on others."""
    explore: bool = False


@dataclass
class Scores:
    episodes: dict[int, EpisodeResult] = field(default_factory=dict)
    """By the episode's number. One that failed is left out."""
    values: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """By estimator, each episode's predicted and real discounted return from its first state."""
    failures: tuple[str, ...] = ()


class Evaluator:
    def __init__(self, tasks: Sequence[Task], action_repeat: int, seed: int) -> None:
        spares = itertools.count()
        self._simulator = Simulator(tasks, lambda: derive_seed(seed, "spare", next(spares)), 3 * _MOST_AT_ONCE)
        self._tasks, self._repeat, self._seed = tasks, action_repeat, seed
        self._playing: Generator[None, None, Scores] | None = None

    def play(self, trial: Trial | None, seconds: float = float("inf")) -> Scores | None:
        """Starts `trial`, or with None goes on with the last. None if it is not over in `seconds`."""
        if trial is not None:
            self._playing = self._play(trial)
        assert self._playing is not None
        deadline = time.monotonic() + seconds
        try:
            with threads(1), torch.inference_mode():
                while time.monotonic() < deadline:
                    next(self._playing)
        except StopIteration as done:
            scores: Scores = done.value
            return scores
        return None

    def close(self) -> None:
        self._simulator.close()

    def _start(self, trial: Trial, episode: int) -> int:
        seed, levels = derive_seed(self._seed, "evaluation", trial.task, episode), self._tasks[trial.task].spec.levels
        if trial.held_out:
            return levels + seed % 2**30
        return seed % levels if levels else seed

    def _play(self, trial: Trial) -> Generator[None, None, Scores]:
        policy = thaw(trial.policy, ActingPolicy)
        estimators = {name: thaw(snapshot, ValueEstimator) for name, snapshot in trial.estimators.items()}
        scores = Scores(values={name: [] for name in estimators})
        generator = torch.Generator().manual_seed(self._seed) if trial.explore else None
        for first in range(0, trial.episodes, _MOST_AT_ONCE):
            numbers = range(first, min(first + _MOST_AT_ONCE, trial.episodes))
            episodes = [self._simulator.begin(trial.task, self._start(trial, n), trial.drift) for n in numbers]
            state = torch.stack([policy.initial_state() for _ in episodes])
            rewards: list[list[float]] = [[] for _ in episodes]
            predicted = None
            # Episodes that are over stay in the batch: its size affects rounding, and so a chaotic return.
            while not all(episode.over for episode in episodes):
                inputs = policy_inputs(episodes)
                actions, _, state = policy(*inputs, state, generator)
                if predicted is None:
                    predicted = {name: value(*inputs, actions).tolist() for name, value in estimators.items()}
                for episode, action, earned in zip(episodes, actions.numpy(), rewards, strict=True):
                    if not episode.over:
                        earned += self._simulator.step([episode], [action], [self._repeat])
                    if not episode.over and episode.length >= trial.max_length:
                        self._simulator.release(episode)
                yield
            for index, episode in enumerate(episodes):
                if predicted is not None and not episode.failed:
                    scores.episodes[numbers[index]] = episode.result()
                    for name, estimator in estimators.items():
                        real = np.dot(rewards[index], estimator.discount ** np.arange(len(rewards[index])))
                        scores.values[name].append((predicted[name][index], float(real)))
        scores.failures = self._simulator.take_failures()
        return scores
