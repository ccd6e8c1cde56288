"""Plays one task on a vector environment. Its work on a step is on whole arrays, and none is for each episode."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from habitus.actors.acting import Acting
from habitus.actors.recording import Harvest, History
from habitus.core.spaces import Arrays, stack
from habitus.core.specs import LEVEL, STEP
from habitus.core.stopwatch import Stopwatch
from habitus.tasks.faults import Attempt, Failures, explain
from habitus.tasks.task import Task
from habitus.tasks.vectors import Lanes, Tick


class _Entry(NamedTuple):
    row: Arrays
    tick: Tick
    unsent: np.ndarray
    """The lanes that took a step which no grant has counted yet."""


class Lockstep:
    """All lanes step at once, so the last step of a grant may go beyond it. That surplus opens the next."""

    def __init__(
        self, index: int, task: Task, next_seed: Callable[[], int], patience: int, acting: Acting, stopwatch: Stopwatch
    ) -> None:
        self._index, self._task, self._next_seed, self._acting = index, task, next_seed, acting
        self._failures, self._simulating = Failures(patience), stopwatch.timing("simulating")
        self._lanes: Lanes | None = None
        self._log: list[_Entry] = []

    def play(self, harvest: Harvest, steps: int) -> None:
        """Takes so many steps, or at least one if time runs out."""
        stop = harvest.step + steps
        if self._lanes and self._lanes.count != harvest.order.envs:
            self.close()
        while harvest.step < stop and not (harvest.step > stop - steps and harvest.overdue):
            failure = self._advance(harvest, stop - harvest.step)
            if self._log:
                self._post(harvest, stop - harvest.step)
            if failure is not None:
                fault = explain(failure, self._lanes and self._lanes.env)
                self.close()
                self._failures.add(self._task.spec.name, fault, failure)
        harvest.failures += self._failures.take()

    def close(self) -> None:
        """Drops the episodes in progress."""
        if self._lanes:
            self._lanes.close()
        self._lanes, self._log = None, []

    def _advance(self, harvest: Harvest, steps: int) -> BaseException | None:
        """Steps until the log has so many. Returns what the environment raised, if it did."""
        if self._lanes is None:
            assert self._task.vector
            with self._simulating, Attempt() as attempt:
                self._lanes = Lanes(self._task.vector(harvest.order.envs), self._task.spec)
                self._lanes.reset(self._next_seed())
            if attempt.error is not None or not self._lanes:
                return attempt.error
            self._states = np.repeat(self._acting.initial_state[None], self._lanes.count, axis=0)
            self._histories = [History(harvest.step) for _ in self._states]
        lanes, tasks = self._lanes, np.full(self._lanes.count, harvest.order.known_as(self._index))
        logged = sum(np.count_nonzero(entry.unsent) for entry in self._log)
        while logged < steps and not (logged and harvest.overdue):
            observation = lanes.observation
            outputs, states = self._acting.decide(observation, tasks, self._states)
            with self._simulating, Attempt() as attempt:
                tick = lanes.step(outputs["action"])
            if attempt.error is not None:
                return attempt.error
            if states.size and tick.begun:
                states[tick.begun] = self._acting.initial_state
            self._states = states
            self._log.append(_Entry(observation | outputs, tick, tick.stepped))
            logged += np.count_nonzero(tick.stepped)
        return None

    def _post(self, harvest: Harvest, most: int) -> None:
        """Sorts the first steps of the log, which is by time, into the trajectories of each lane."""
        assert self._lanes
        log, following = self._log, self._lanes.observation
        unsent = np.array([entry.unsent for entry in log])
        sent = unsent & (unsent.cumsum().reshape(unsent.shape) <= most)
        surplus = unsent[-1] & ~sent[-1]
        self._log = [log[-1]._replace(unsent=surplus)] if surplus.any() else []
        lanes, times = np.nonzero(sent.T)
        columns = stack([entry.row for entry in log]) | {"reward": np.array([entry.tick.reward for entry in log])}
        steps = {name: column[times, lanes] for name, column in columns.items()} | {LEVEL: np.zeros_like(times)}
        if harvest.order.timed:
            steps[STEP] = harvest.step + sent.cumsum().reshape(sent.shape)[times, lanes] - 1
        last = np.array([entry.tick.over for entry in log])[times, lanes] | (np.diff(lanes, append=-1) != 0)
        start = 0
        for stop in (np.flatnonzero(last) + 1).tolist():
            lane, time = int(lanes[stop - 1]), int(times[stop - 1])
            piece, history = {name: column[start:stop] for name, column in steps.items()}, self._histories[lane]
            if ending := log[time].tick.endings.get(lane):
                harvest.post(self._index, piece, ending.final, ending.terminated, history, ending.result(self._index))
                self._histories[lane] = History(harvest.step + int(np.count_nonzero(sent[: time + 1])))
                self._failures.forgive(self._task.spec.name)
            else:
                after = log[time + 1].row if time + 1 < len(log) else following
                harvest.post(self._index, piece, {name: after[name][lane] for name in following}, False, history, None)
            start = stop
        if len(times):
            harvest.transitions += len(times)
            harvest.earn(self._index, len(times), float(steps["reward"].sum()))
