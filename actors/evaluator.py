"""The evaluator role: plays a policy on episodes that are the same every time."""

import itertools
import math
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from habitus.core.messages import EpisodeResult
from habitus.core.seeds import derive_seed
from habitus.core.spaces import stack
from habitus.networks.critics import ValueEstimator
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import deserialise, tensors
from habitus.networks.threads import threads
from habitus.tasks.drift import Values
from habitus.tasks.episodes import Episode, Simulator
from habitus.tasks.generators import Streams
from habitus.tasks.task import Task

_MOST_AT_ONCE = 16
_TRIES = 3
"""How often an episode is played before it counts as failed."""


@dataclass(frozen=True)
class EvaluationJob:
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
    played_as: int | None = None
    """For a task that is not trained, the trained one that it stands for."""
    known_as: int | None = None
    """The index that the policy is given, if it is not that of the trained task."""


@dataclass
class Scores:
    episodes: dict[int, EpisodeResult] = field(default_factory=dict)
    """By the episode's number. One that failed at every try is left out."""
    values: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """By estimator, each episode's predicted and real discounted return from its first state."""
    failures: tuple[str, ...] = ()
    """A message for each try that failed."""
    cut_off: int = 0
    """How many episodes were ended by the job's `max_length`."""


class Evaluator:
    def __init__(self, tasks: Sequence[Task], action_repeat: int, seed: int) -> None:
        spares = itertools.count()
        self._simulator = Simulator(tasks, lambda: derive_seed(seed, "spare", next(spares)), patience=math.inf)
        self._tasks, self._repeat, self._seed = tasks, action_repeat, seed
        self._streams = Streams(seed)  # For an environment that draws too rarely for the start-up check to see.
        self._playing: Generator[None, None, Scores] | None = None

    def play(self, job: EvaluationJob | None, seconds: float = float("inf")) -> Scores | None:
        """Starts `job`, or with None goes on with the last. None if it is not over in `seconds`.

        Unless those are 0, it takes a step at the least. How a job is sliced does not change its scores.
        """
        if job is not None:
            self._playing = self._play(job)
        assert self._playing is not None
        deadline = time.monotonic() + seconds
        try:
            with threads(1), self._streams:
                while seconds:
                    next(self._playing)
                    if time.monotonic() > deadline:
                        break
        except StopIteration as done:
            scores: Scores = done.value
            return scores
        return None

    def close(self) -> None:
        with self._streams:
            self._simulator.close()

    def _start(self, job: EvaluationJob, episode: int) -> int:
        spec = self._tasks[job.task].spec
        purpose, index = ("evaluation", job.task) if job.played_as is None else (f"evaluation on {spec.name}", 0)
        seed, levels = derive_seed(self._seed, purpose, index, episode), spec.levels
        if job.held_out:
            return levels + seed % 2**30
        return seed % levels if levels else seed

    def _play(self, job: EvaluationJob) -> Generator[None, None, Scores]:
        policy = deserialise(job.policy, ActingPolicy)
        estimators = {name: deserialise(snapshot, ValueEstimator) for name, snapshot in job.estimators.items()}
        scores = Scores(values={name: [] for name in estimators})
        generator = torch.Generator().manual_seed(self._seed) if job.explore else None
        size = 1 if self._tasks[job.task].habits.alone else _MOST_AT_ONCE
        for first in range(0, job.episodes, size):
            batch: dict[int, Episode] = {}
            noise = None if generator is None else generator.get_state()
            for _ in range(_TRIES):
                numbers = [n for n in range(first, min(first + size, job.episodes)) if n not in scores.episodes]
                if not numbers:
                    break
                if generator is not None and noise is not None:
                    generator.set_state(noise)
                self._streams.reseed(self._start(job, first))
                if self._tasks[job.task].habits.remembers:
                    self._simulator.renew(job.task)
                batch |= {n: self._simulator.begin(job.task, self._start(job, n), job.drift) for n in numbers}
                yield from self._play_batch(job, batch, policy, estimators, generator, scores)
        scores.episodes = dict(sorted(scores.episodes.items()))
        scores.failures = self._simulator.take_failures()
        return scores

    def _play_batch(
        self,
        job: EvaluationJob,
        batch: Mapping[int, Episode],
        policy: ActingPolicy,
        estimators: Mapping[str, ValueEstimator],
        generator: torch.Generator | None,
        scores: Scores,
    ) -> Generator[None, None, None]:
        """Plays the episodes that are not over, which are by number, and enters those that do not fail."""
        episodes, told = list(batch.values()), job.task if job.played_as is None else job.played_as
        told = told if job.known_as is None else job.known_as
        state = torch.stack([policy.initial_state() for _ in episodes])
        rewards: list[list[float]] = [[] for _ in episodes]
        predicted: dict[str, list[float]] = {}
        # Episodes that are over stay in the batch: its size affects rounding, and so a chaotic return.
        while not all(episode.over for episode in episodes):
            with torch.inference_mode():  # Not around the steps, since an environment may use gradients.
                inputs = tensors(stack([e.observation for e in episodes])), torch.tensor([told] * len(episodes))
                actions, _, state = policy(*inputs, state, generator)
                predicted = predicted or {name: value(*inputs, actions).tolist() for name, value in estimators.items()}
            for episode, action, earned in zip(episodes, actions.numpy(), rewards, strict=True):
                if not episode.over:
                    earned += self._simulator.step([episode], [action], [self._repeat])
                if not episode.over and episode.length >= job.max_length:
                    self._simulator.release(episode)
                    scores.cut_off += 1
            yield
        for index, (number, episode) in enumerate(batch.items()):
            if rewards[index] and not episode.failed:
                scores.episodes[number] = episode.result()
                for name, estimator in estimators.items():
                    real = np.dot(rewards[index], estimator.discount ** np.arange(len(rewards[index])))
                    scores.values[name].append((predicted[name][index], float(real)))
