"""Plays episodes on a pool of environments, and contains their failures."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from habitus.core.errors import RunError
from habitus.core.messages import EpisodeResult
from habitus.core.spaces import Arrays
from habitus.tasks.drift import Drifting, Values
from habitus.tasks.pools import Slot, step_slots
from habitus.tasks.suites import LIFE_LOST
from habitus.tasks.task import Task

Env = gymnasium.Env | Slot

_LARGEST_REWARD = float(np.finfo(np.float32).max)


@dataclass
class Episode:
    """An episode in progress. Nothing resets by itself, so no step can span two episodes."""

    task: int
    env: Env
    observation: Arrays
    total: float = 0.0
    length: int = 0
    terminated: bool = False
    """Whether nothing follows the last step, for the learner. After a lost life, the episode itself goes on."""
    over: bool = False
    failed: bool = False
    success: bool | None = None
    level: int = 0
    shown: Any = None
    """The observation as the environment gave it."""
    info: Mapping[str, Any] = field(default_factory=dict)

    def hold(self, drift: Values) -> None:
        if isinstance(self.env, Drifting):
            self.env.hold(drift)

    def result(self) -> EpisodeResult:
        return EpisodeResult(self.task, self.total, self.length, self.success, self.level)


class Simulator:
    """Starts and steps episodes of a run's tasks.

    An exception or a non-finite value ends that episode as `failed`, and its environment is discarded.
    When `patience` episodes of a task fail in a row, the task is broken and the run ends.
    """

    def __init__(self, tasks: Sequence[Task], next_seed: Callable[[], int], patience: int, pool_size: int = 0) -> None:
        """With a `pool_size`, tasks that have a pool are stepped in pools of that size."""
        self._tasks = tasks
        self._next_seed = next_seed
        self._patience, self._pool_size = patience, pool_size
        self._idle: defaultdict[int, list[Env]] = defaultdict(list)
        self._streaks: Counter[int] = Counter()
        self._failures: list[str] = []

    def begin(self, task: int, seed: int | None = None, drift: Values | None = None) -> Episode:
        """Without a `seed`, a new environment gets one of its own, and a used one goes on with its stream."""
        idle, pool = self._idle[task], self._tasks[task].pool
        while True:
            env = idle.pop() if idle else None
            try:
                if env is None and pool and self._pool_size:
                    env, *idle[:] = pool.make([self._next_seed() for _ in range(self._pool_size)])
                elif env is None:
                    seed = self._next_seed() if seed is None else seed
                    env = self._tasks[task].start()
                episode = Episode(task, env, {})
                episode.hold(drift or {})
                self._observe(episode, env.reset(seed=seed)[0])
                return episode
            except Exception as error:
                self._fail(task, env, error)
                seed = None

    def step(self, episodes: Sequence[Episode], actions: Iterable[np.ndarray], repeats: Iterable[int]) -> list[float]:
        """In each episode, takes its action up to `repeats` times. Returns the sums of the rewards."""
        moves = []
        for episode, action, repeat in zip(episodes, actions, repeats, strict=False):
            taken = episode.env.restrict(action) if isinstance(episode.env, Drifting) else action
            moves.append(_Move(episode, self._tasks[episode.task].spec.action.unpack(taken), repeat))
        together: defaultdict[int, list[_Move]] = defaultdict(list)
        for move in moves:
            together[id(env.pool if isinstance(env := move.episode.env, Slot) else env)].append(move)
        for group in together.values():
            try:
                while going := [move for move in group if move.left and not move.episode.over]:
                    _advance(going)
            except Exception as error:
                for move in group:
                    self._drop(move.episode, error)
        return [0.0 if move.episode.failed else self._conclude(move) for move in moves]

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

    def _conclude(self, move: "_Move") -> float:
        episode = move.episode
        try:
            if not math.fabs(move.reward) <= _LARGEST_REWARD:
                raise ValueError(f"the reward is {move.reward}")
            self._observe(episode, move.observation)
        except Exception as error:
            self._drop(episode, error)
            return 0.0
        episode.total += move.reward
        if episode.over:
            self._streaks[episode.task] = 0
            self.release(episode)
        return move.reward

    def _observe(self, episode: Episode, observation: Any) -> None:
        row = self._tasks[episode.task].spec.observation.pack(observation, episode.observation)
        if isinstance(episode.env, Drifting):
            if episode.length and episode.env.escaped(row):
                episode.over = episode.terminated = True
            episode.env.distort(row)
        episode.observation, episode.shown = row, observation

    def _drop(self, episode: Episode, error: Exception) -> None:
        episode.over = episode.failed = True
        self._fail(episode.task, episode.env, error)

    def _fail(self, task: int, env: Env | None, error: Exception) -> None:
        if env is not None:
            with contextlib.suppress(Exception):  # It is broken already; the first error is the one to tell.
                env.close()
        message = f"{self._tasks[task].spec.name}: {type(error).__name__}: {error}"
        self._failures.append(message)
        self._streaks[task] += 1
        if self._streaks[task] >= self._patience:
            raise RunError(f"{self._streaks[task]} episodes in a row failed on {message}") from error


@dataclass(slots=True)
class _Move:
    """One action, while it is being repeated."""

    episode: Episode
    action: Any
    left: int
    reward: float = 0.0
    observation: Any = None


def _advance(moves: Sequence[_Move]) -> None:
    """Takes one step, in one environment or in several of one pool."""
    for move in moves:
        move.episode.length += 1
        move.left -= 1
    envs: list[Any] = [move.episode.env for move in moves]
    actions = [move.action for move in moves]
    outcomes = step_slots(envs, actions) if isinstance(envs[0], Slot) else [envs[0].step(*actions)]
    for move, (observation, reward, terminated, truncated, info) in zip(moves, outcomes, strict=True):
        episode = move.episode
        move.observation, move.reward, episode.info = observation, move.reward + float(reward), info
        if (success := info.get("success", info.get("is_success"))) is not None:
            episode.success = bool(episode.success or success)
        episode.over, episode.terminated = bool(terminated or truncated), bool(terminated or info.get(LIFE_LOST))
        move.left *= not episode.terminated
