"""Plays episodes side by side, each on an environment of its own and of any task."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from habitus.actors.acting import Acting
from habitus.actors.orders import Order
from habitus.actors.recording import Harvest, History
from habitus.actors.turns import Turns
from habitus.core.messages import Behaviour
from habitus.core.spaces import Arrays, stack
from habitus.core.specs import LEVEL, STEP
from habitus.core.stopwatch import Stopwatch
from habitus.tasks.drift import Values, drift_values, effort
from habitus.tasks.episodes import Episode, Simulator
from habitus.tasks.samplers import Draws
from habitus.tasks.task import Task


@dataclass(eq=False, slots=True)
class _Rollout:
    episode: Episode
    state: np.ndarray
    history: History
    turn_began: int = 0
    """The episode's length when it last began or went on."""
    held: Arrays | None = None
    """The row of an action that a grant ended in the middle of. The next grant goes on repeating it."""
    repeats_left: int = 0
    reward: float = 0.0
    """That of the held action so far."""
    rows: list[Arrays] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    """Those of the steps that have not been posted."""


class Rollouts:
    """Episodes go on across grants."""

    def __init__(
        self,
        tasks: Sequence[Task],
        action_repeat: int,
        simulator: Simulator,
        acting: Acting,
        rng: np.random.Generator,
        stopwatch: Stopwatch,
    ) -> None:
        self._tasks, self._repeat, self._simulator, self._acting, self._rng = (
            tasks,
            action_repeat,
            simulator,
            acting,
            rng,
        )
        self._simulating = stopwatch.timing("simulating")
        self._rollouts: list[_Rollout] = []
        self._waiting: defaultdict[int, list[_Rollout]] = defaultdict(list)
        """By task, the episodes whose turn is over."""
        self.turns = Turns()

    def play(self, harvest: Harvest, draws: Draws, steps: int) -> None:
        """Takes so many steps, or at least one if time runs out."""
        order, stop = harvest.order, harvest.step + steps
        for rollout in [rollout for rollout in self._rollouts if rollout.episode.displaced]:
            self._rollouts.remove(rollout)
            self._simulator.release(rollout.episode)
        while harvest.step < stop:
            while len(self._rollouts) < order.envs:
                self._rollouts.append(self._next_rollout(order, draws, harvest.step))
            self._step(self._rollouts[: min(order.envs, -(-(stop - harvest.step) // self._repeat))], harvest, stop)
            for rollout in self._end_turns(order.turns) if order.turns else ():
                _post(rollout, harvest)
            if harvest.overdue:
                break
        for rollout in self._rollouts:
            _post(rollout, harvest)
        harvest.failures += self._simulator.take_failures()

    def drop_episodes(self) -> None:
        for rollout in itertools.chain(self._rollouts, *self._waiting.values()):
            self._simulator.release(rollout.episode)
        self._rollouts = []
        self._waiting.clear()

    def _next_rollout(self, order: Order, draws: Draws, step: int) -> _Rollout:
        """An episode that has waited for its task's turn, or else a new one."""
        while True:
            playing = [rollout.episode.task for rollout in self._rollouts]
            task, level = self.turns.choose(draws, playing, order.turns, self._rng)
            while self._waiting[task]:
                if not (rollout := self._waiting[task].pop(0)).episode.displaced:
                    return rollout
                self._simulator.release(rollout.episode)
            with self._simulating:
                seed = level if self._tasks[task].spec.levels else None
                episode = self._simulator.begin(task, seed, self._drift(order, task, step))
            if not episode.failed:
                episode.level = level
                return _Rollout(episode, self._acting.initial_state, History(step))

    def _end_turns(self, turns: Mapping[int, int]) -> list[_Rollout]:
        """Sets aside the episodes that have had their turn, and returns them."""
        ended = [
            rollout
            for rollout in self._rollouts
            if rollout.held is None
            and rollout.episode.length - rollout.turn_began >= turns.get(rollout.episode.task, math.inf)
        ]
        for rollout in ended:
            rollout.turn_began = rollout.episode.length
            self._rollouts.remove(rollout)
            self._waiting[rollout.episode.task].append(rollout)
            self.turns.overlong.add(rollout.episode.task)
        return ended

    def _drift(self, order: Order, task: int, step: int) -> Values:
        return drift_values(self._tasks[task].drift, step, order.behaviour.get(task, Behaviour()))

    def _step(self, active: list[_Rollout], harvest: Harvest, stop: int) -> None:
        """Takes one action in each episode, and goes no further than the global step `stop`."""
        episodes, step, order = [rollout.episode for rollout in active], harvest.step, harvest.order
        outputs, states = self._acting.decide(
            stack([episode.observation for episode in episodes]),
            np.array([order.known_as(episode.task) for episode in episodes]),
            np.array([rollout.state for rollout in active]),
        )
        rows, repeats, lengths = [], [], []
        for index, rollout in enumerate(active):
            episode = rollout.episode
            if rollout.held is None:
                rollout.held = episode.observation.copy()
                for name, output in outputs.items():
                    rollout.held[name] = output[index]
                if order.timed:
                    rollout.held[STEP] = np.array(step)
                rollout.repeats_left, rollout.reward, rollout.state = self._repeat, 0.0, states[index]
            else:  # A stack or a history moves on once for each action.
                episode.observation = {name: rollout.held[name] for name in episode.observation}
            episode.earlier_reward = rollout.reward
            if self._tasks[episode.task].drift:
                episode.drift = self._drift(order, episode.task, step)
            rows.append(rollout.held)
            lengths.append(episode.length)
            repeats.append(min(rollout.repeats_left, stop - step))
            step += repeats[-1]

        with self._simulating:
            rewards = self._simulator.step(episodes, [row["action"] for row in rows], repeats)
        for rollout, row, reward, before in zip(active, rows, rewards, lengths, strict=True):
            self._count(rollout, row, reward, rollout.episode.length - before, harvest)

    def _count(self, rollout: _Rollout, row: Arrays, reward: float, taken: int, harvest: Harvest) -> None:
        episode, task = rollout.episode, rollout.episode.task
        rollout.reward += reward
        rollout.repeats_left -= taken
        harvest.earn(task, taken, reward)
        if harvest.order.turns:
            self.turns.count(task, taken)
        if self._tasks[task].drift:
            rewarded = 0 if episode.failed else min(max(episode.reported, 0), taken)
            done = Behaviour(taken * effort(self._tasks[task].spec, row["action"]), rewarded)
            harvest.behaviour[task] = done.plus(harvest.behaviour.get(task, Behaviour()))
        ended = episode.over or episode.terminated
        if ended or episode.blocked or not rollout.repeats_left:
            rollout.rows.append(row)
            rollout.rewards.append(rollout.reward)
            rollout.held = None
            harvest.transitions += 1
        if ended and not episode.failed:
            _post(rollout, harvest)
        if episode.over:
            self._rollouts.remove(rollout)


def _post(rollout: _Rollout, harvest: Harvest) -> None:
    episode, rows, rewards = rollout.episode, rollout.rows, rollout.rewards
    if rows:
        rollout.rows, rollout.rewards = [], []
        steps = stack(rows) | {"reward": np.array(rewards), LEVEL: np.full(len(rows), episode.level)}
        final, result = rollout.held or episode.observation, episode.result() if episode.over else None
        harvest.post(episode.task, steps, final, episode.terminated, rollout.history, result)
