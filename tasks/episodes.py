"""Plays episodes on a stock of environments, and contains their failures."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from habitus.core.messages import EpisodeResult
from habitus.core.spaces import Arrays
from habitus.tasks.copies import Copy
from habitus.tasks.drift import Drifting, Values
from habitus.tasks.faults import Attempt, Failures, explain
from habitus.tasks.masks import read_mask
from habitus.tasks.outcomes import LARGEST_REWARD, Outcome, Tally, read_success, snapshot
from habitus.tasks.pools import LIFE_LOST, Slot, step_slots
from habitus.tasks.stock import Env, Stock
from habitus.tasks.task import Task


@dataclass
class Episode:
    """An episode in progress. Nothing resets by itself, so no step can span two episodes."""

    task: int
    env: Env | None
    """None if it could not be built."""
    observation: Arrays
    drift: Values = field(default_factory=dict)
    """The values at which its next step is taken."""
    total: float = 0.0
    reported: float = 0.0
    """What the last action added to `total`. Wrappers may have the agent learn from another reward."""
    earlier_reward: float = 0.0
    """What the next action has earned already, if its repeats were interrupted."""
    length: int = 0
    terminated: bool = False
    """Whether nothing follows the last step, for the learner. After a lost life, the episode itself goes on."""
    over: bool = False
    failed: bool = False
    success: bool | None = None
    blocked: bool = False
    """Whether a mask has ruled out the action that was being repeated."""
    level: int = 0
    tally: Tally = field(default_factory=Tally)
    shown: Any = None
    """The observation as the environment gave it. Only a simulator that `records` keeps this and `info`."""
    info: Mapping[str, Any] = field(default_factory=dict)

    @property
    def displaced(self) -> bool:
        """Whether its environment was closed to make room for another that has to be alone."""
        return isinstance(self.env, Copy) and self.env.closed

    @property
    def drifting(self) -> Drifting | None:
        return self.env.drifting if isinstance(self.env, Copy) else None

    def result(self) -> EpisodeResult:
        return EpisodeResult(self.task, self.total, self.length, self.success, self.level, self.tally.values())


class Simulator:
    """Starts and steps episodes of a run's tasks.

    Any exception or non-finite value ends that episode as `failed`, and its environment is discarded.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        next_seed: Callable[[], int],
        patience: float,
        pool_size: int = 0,
        records: bool = False,
        threads: int = 1,
    ) -> None:
        """With a `pool_size`, tasks that have a pool are stepped in pools of that size, each on so many `threads`."""
        self._tasks = tasks
        self._next_seed = next_seed
        self._failures, self._pool_size, self._records = Failures(patience), pool_size, records
        self._stock, self._threads = Stock(), threads

    def begin(self, task: int, seed: int | None = None, drift: Values | None = None) -> Episode:
        """Without a `seed`, a new environment gets one of its own, and a used one goes on with its stream.

        The episode may have failed already, and its observation is then blank.
        """
        episode, pool = Episode(task, self._stock.take(task), {}, drift or {}), self._tasks[task].pool
        episode.tally = Tally(self._tasks[task].log_info)
        with Attempt() as attempt:
            if episode.env is None and pool and self._pool_size:
                episode.env, *others = pool.make([self._next_seed() for _ in range(self._pool_size)], self._threads)
                for other in others:
                    self._stock.put(task, other)
            elif episode.env is None:
                seed = self._next_seed() if seed is None else seed
                episode.env = self._stock.add(self._tasks[task].start(seed))
            if drifting := episode.drifting:
                drifting.hold(episode.drift)
            self._observe(episode, *episode.env.reset(seed=seed))
        if attempt.error is not None:
            columns = self._tasks[task].spec.observation.columns
            episode.observation = {name: np.zeros(column.shape, column.dtype) for name, column in columns.items()}
            self._drop(episode, attempt.error, "reset")
        return episode

    def step(self, episodes: Sequence[Episode], actions: Iterable[np.ndarray], repeats: Iterable[int]) -> list[float]:
        """In each episode, takes its action up to `repeats` times. Returns the sums of the rewards to learn from."""
        moves = [
            _Move(episode, action, repeat, self._tasks[episode.task].spec.success)
            for episode, action, repeat in zip(episodes, actions, repeats, strict=False)
        ]
        pooled: defaultdict[int, list[_Move]] = defaultdict(list)
        for move in moves:
            if isinstance(env := move.episode.env, Slot):
                pooled[id(env.pool)].append(move)
            else:
                self._step_copy(move, cast(Copy, env))
        for group in pooled.values():
            self._step_pool(group)
        return [0.0 if move.episode.failed else move.reward for move in moves]

    def release(self, episode: Episode) -> None:
        """Takes back the environment of an episode that will not be stepped again."""
        assert episode.env is not None
        episode.over = True
        self._stock.put(episode.task, episode.env)

    def renew(self, task: int) -> None:
        """Closes the task's idle environments, so that its next episodes are played on new ones."""
        while (env := self._stock.take(task)) is not None:
            self._stock.discard(env)

    def take_failures(self) -> tuple[str, ...]:
        return self._failures.take()

    def close(self) -> None:
        """Closes every environment, and passes over their errors."""
        self._stock.close()

    def _step_copy(self, move: "_Move", env: Copy) -> None:
        """Copies may share a buffer, so each one's observation is read before the next one steps."""
        episode, action, spec = move.episode, move.action, self._tasks[move.episode.task].spec
        with Attempt() as attempt:
            if env.drifting:
                env.drifting.hold(episode.drift)
                action = env.drifting.restrict(action)
            action = spec.action.unpack(action)
            while move.left and not episode.over:
                episode.length += 1
                move.enter(env.step(action), env.reported)
                if spec.mask_source and not episode.terminated:
                    mask = read_mask(spec, env, move.observation, move.info)
                    forbidden = spec.action.forbidden(mask, spec.observation.mask_width or spec.action.width)
                    episode.terminated = episode.over and spec.action.has_none(forbidden)  # Nothing could follow.
                    episode.blocked = spec.action.is_forbidden(move.action, forbidden)
                    move.left *= not episode.blocked
            self._conclude(move)
        self._settle(episode, attempt.error)

    def _step_pool(self, moves: Sequence["_Move"]) -> None:
        with Attempt() as stepping:
            actions = self._tasks[moves[0].episode.task].spec.action.unpack_rows(np.array([m.action for m in moves]))
            while going := [at for at, move in enumerate(moves) if move.left and not move.episode.over]:
                for at in going:
                    moves[at].episode.length += 1
                outcomes = step_slots([cast(Slot, moves[at].episode.env) for at in going], actions[going])
                for at, outcome in zip(going, outcomes, strict=True):
                    moves[at].enter(outcome, outcome[1])
        for move in moves:
            with Attempt() as reading:
                if stepping.error is None:
                    self._conclude(move)
            self._settle(move.episode, reading.error if stepping.error is None else stepping.error)

    def _conclude(self, move: "_Move") -> None:
        episode = move.episode
        for reward in (move.reward, move.reported):
            if not abs(reward) <= LARGEST_REWARD:
                raise ValueError(f"the reward is {reward}")
        # No value is learned for what follows the end, so an environment need not show it.
        if not (move.observation is None and episode.over and episode.terminated):
            self._observe(episode, move.observation, move.info, move)
        else:
            episode.observation = self._tasks[episode.task].spec.observation.repeated(episode.observation)
        if self._records:
            episode.info = snapshot(move.info)
        episode.reported = move.reported
        episode.total += move.reported

    def _settle(self, episode: Episode, error: BaseException | None) -> None:
        if error is not None:
            self._drop(episode, error, "step")
        elif episode.over:
            self._failures.forgive(self._tasks[episode.task].spec.name)
            self.release(episode)

    def _observe(
        self, episode: Episode, observation: Any, info: Mapping[str, Any], move: "_Move | None" = None
    ) -> None:
        spec, ended = self._tasks[episode.task].spec, episode.over and episode.terminated
        mask = None
        if spec.mask_source and not ended:
            mask = read_mask(spec, cast(Copy, episode.env), observation, info, first=not episode.length)
        row = spec.pack(observation, episode.observation, mask)
        if drifting := episode.drifting:
            if episode.length and drifting.escaped(row):
                episode.over = episode.terminated = True
            drifting.distort(row)
        if spec.observation.history:
            spec.remember(row, episode.observation, move and move.action, move and episode.earlier_reward + move.reward)
        episode.observation = row
        if self._records:
            episode.shown = snapshot(observation)

    def _drop(self, episode: Episode, error: BaseException, method: str) -> None:
        task, fault = episode.task, explain(error, episode.env, method)
        episode.over = episode.failed = True
        if episode.env is not None:
            self._stock.discard(episode.env)
        self._failures.add(self._tasks[task].spec.name, fault, error)


@dataclass(slots=True)
class _Move:
    """One action, while it is being repeated."""

    episode: Episode
    action: Any
    left: int
    success_rule: str
    reward: float = 0.0
    reported: float = 0.0
    observation: Any = None
    info: Any = None

    def enter(self, outcome: Outcome, reported: float) -> None:
        """Takes in what came of one step."""
        episode, (self.observation, reward, terminated, truncated, self.info) = self.episode, outcome
        self.reward += reward
        self.reported += reported
        episode.over, episode.terminated = terminated or truncated, terminated
        if self.info:
            episode.success = read_success(self.info, episode.success, self.success_rule)
            episode.tally.add(self.info)
            episode.terminated = terminated or self.info.get(LIFE_LOST) is True
        self.left = 0 if episode.terminated else self.left - 1
