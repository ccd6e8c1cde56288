"""Plays episodes on a pool of environments, and contains their failures."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import gymnasium
import numpy as np

from habitus.core.errors import RunError
from habitus.core.messages import EpisodeResult
from habitus.core.spaces import Arrays
from habitus.tasks.task import Task


@dataclass
class Episode:
    """An episode in progress. Nothing resets by itself, so no step can span two episodes."""

    task: int
    env: gymnasium.Env
    observation: Arrays
    total: float = 0.0
    length: int = 0
    terminated: bool = False
    over: bool = False
    failed: bool = False
    success: bool | None = None

    def result(self) -> EpisodeResult:
        return EpisodeResult(self.task, self.total, self.length, self.success)


class Simulator:
    """Starts and steps episodes of a run's tasks.

    An exception or a non-finite value ends that episode as `failed`, and its environment is discarded.
    When `patience` episodes of a task fail in a row, the task is broken and the run ends.
    """

    def __init__(self, tasks: Sequence[Task], next_seed: Callable[[], int], patience: int) -> None:
        self._tasks = tasks
        self._next_seed = next_seed
        self._patience = patience
        self._idle: defaultdict[int, list[gymnasium.Env]] = defaultdict(list)
        self._streaks: Counter[int] = Counter()
        self._failures: list[str] = []

    def begin(self, task: int, seed: int | None = None) -> Episode:
        """Without a `seed`, a new environment gets one of its own, and a used one goes on with its stream."""
        while True:
            env = self._idle[task].pop() if self._idle[task] else None
            try:
                if env is None:
                    seed = self._next_seed() if seed is None else seed
                    env = self._tasks[task].make()
                return Episode(task, env, self._tasks[task].spec.observation.pack(env.reset(seed=seed)[0]))
            except Exception as error:
                self._fail(task, env, error)
                seed = None

    def step(self, episode: Episode, action: np.ndarray, repeat: int) -> float:
        """Takes `action` up to `repeat` times, and returns the sum of the rewards."""
        spec = self._tasks[episode.task].spec
        native = spec.action.unpack(action)
        total = 0.0
        try:
            for _ in range(repeat):
                episode.length += 1
                observation, reward, terminated, truncated, info = episode.env.step(native)
                total += float(reward)
                if (success := info.get("success", info.get("is_success"))) is not None:
                    episode.success = bool(episode.success or success)
                if terminated or truncated:
                    episode.over, episode.terminated = True, bool(terminated)
                    break
            if not math.fabs(total) <= _LARGEST_REWARD:
                raise ValueError(f"the reward is {total}")
            episode.observation = spec.observation.pack(observation)
        except Exception as error:
            episode.over = episode.failed = True
            self._fail(episode.task, episode.env, error)
            return 0.0
        episode.total += total
        if episode.over:
            self._streaks[episode.task] = 0
            self.release(episode)
        return total

    def release(self, episode: Episode) -> None:
        """Takes back the environment of an episode that will not be stepped again."""
        episode.over = True
        self._idle[episode.task].append(episode.env)

    def take_failures(self) -> tuple[str, ...]:
        failures, self._failures = tuple(self._failures), []
        return failures

    def close(self) -> None:
        """Closes the environments that are not in use."""
        while self._idle:
            for env in self._idle.popitem()[1]:
                env.close()

    def _fail(self, task: int, env: gymnasium.Env | None, error: Exception) -> None:
        if env is not None:
            with contextlib.suppress(Exception):  # It is broken already; the first error is the one to tell.
                env.close()
        message = f"{self._tasks[task].spec.name}: {type(error).__name__}: {error}"
        self._failures.append(message)
        self._streaks[task] += 1
        if self._streaks[task] >= self._patience:
            raise RunError(f"{self._streaks[task]} episodes in a row failed on {message}") from error


_LARGEST_REWARD = float(np.finfo(np.float32).max)
