"""`habitus.load`: a stored run, to act with and to evaluate. It needs no Ray."""

import contextlib
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from habitus.actors.aiming import aim
from habitus.actors.evaluator import Evaluator
from habitus.actors.probes import Probe
from habitus.core.errors import InputError, RunError, suggest
from habitus.core.spaces import Arrays, stack
from habitus.core.specs import TaskSpec
from habitus.networks.columns import Columns
from habitus.networks.composition import GPI, Composer
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import freeze, tensors, thaw
from habitus.orchestration.plan import Exam, fit
from habitus.orchestration.run_directory import RunDirectory, SavedPolicies
from habitus.orchestration.stored import stored_plan, stored_probe
from habitus.tasks.config import TaskConfig
from habitus.tasks.task import Task, find_task

_SUITES = ("dmc/", "gym/", "atari/", "procgen/", "metaworld/")


def load(run: str | os.PathLike[str], *, phase: int | None = None) -> "Run":
    """The run in a directory, with its latest policies or with those that ended `phase`."""
    loaded = Run(run, phase=phase)
    _ = loaded.policies  # Fails now, and not at the first action, if there are none.
    return loaded


class Run:
    """A run's directory, and the policies that it had saved when they were first used."""

    def __init__(self, run: str | os.PathLike[str], *, phase: int | None = None) -> None:
        self._directory, self._phase = RunDirectory.open(run), phase
        self._networks: dict[str, ActingPolicy] = {}
        self._states: dict[str, torch.Tensor] = {}
        self._seen: Arrays = {}
        self._generator = torch.Generator()

    @property
    def path(self) -> Path:
        return self._directory.path

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        return self._directory.read(self._directory.summary)

    @property
    def tasks(self) -> list[str]:
        return [task.name for task in self._saved.tasks]

    @property
    def policies(self) -> list[str]:
        return list(self._saved.policies)

    def act(self, observation: Any, task: str | None = None, *, policy: str = "control", explore: bool = False) -> Any:
        """The action for one observation, both as the environment has them.

        `task` is needed if the networks are told the task, have a column for each, or have several spaces.
        In training, each action was held for the config's `action_repeat` steps.
        """
        index, spec = self._task(task)
        if policy not in self._networks:
            self._networks[policy] = thaw(self._snapshot(policy), ActingPolicy)
        network = self._networks[policy]
        if task is None and isinstance(network, Columns) and len(self.tasks) > 1:
            raise InputError(f"this policy must be told its task. {suggest('', self.tasks)}")
        self._seen = spec.take_in(observation, self._seen)
        state = self._states.get(policy, network.initial_state()[None])
        with torch.no_grad():
            decision = network(
                tensors(stack([self._seen])), torch.tensor([index]), state, self._generator if explore else None
            )
        self._states[policy] = decision.state
        return spec.action.unpack(decision.action[0].numpy())

    def reset(self) -> None:
        """Clears the memory of recurrent policies and the stack of frames, for a new episode."""
        self._states, self._seen = {}, {}

    def evaluate(
        self, task: str | None = None, *, episodes: int | None = None, policy: str = "control"
    ) -> dict[str, float]:
        """The mean return by task, on the episodes that training evaluated on.

        `task` is the name of one of the run's tasks, or the id of another with the same spaces.
        """
        _check_episodes(episodes)
        snapshot, plan = self._snapshot(policy), stored_plan(self._directory)
        tasks, drift = list(plan.tasks[: len(self.tasks)]), list(self._saved.drift)
        exams = [exam for exam in plan.exams if exam.task < len(tasks)]
        if task is not None and task not in (names := [exam.name for exam in exams]):
            if self._saved.task_input or len(plan.run.spaces) > 1 or not task.lower().startswith(_SUITES):
                raise InputError(f"the policy knows no task {task}. {suggest(task, names)}")
            exams, drift = [Exam(task, len(tasks))], [*drift, {}]
            tasks.append(_like(tasks[0].spec, task))
        returns = {}
        with contextlib.closing(Evaluator(tasks, plan.run.action_repeat, plan.run.seed)) as evaluator:
            for exam in (exam for exam in exams if task in (None, exam.name)):
                trial = plan.trial(exam, snapshot, drift)
                scores = evaluator.play(replace(trial, episodes=episodes or trial.episodes))
                assert scores is not None
                if not scores.episodes:
                    raise RunError(f"every episode failed on {scores.failures[-1]}")
                returns[exam.name] = fmean(result.total for result in scores.episodes.values())
        return returns

    def compose(self, reward: Callable[[Any], float], *, episodes: int = 4) -> "Run":
        """A copy whose `gpi` policy seeks another reward, with no more training. The run must have composed.

        `reward` takes an observation as the environment has it. It is fitted on the states that each kept policy
        reaches in `episodes` exploring episodes of the last task.
        """
        if GPI not in self.policies:
            raise InputError(f"{self.path} has no policies to compose. Train with representation.compose.enabled=true.")
        _check_episodes(episodes)
        composer, plan = thaw(self._snapshot(GPI), Composer), stored_plan(self._directory)
        aim(composer, plan.tasks[self._saved.last_task], plan.run.action_repeat, reward, episodes)
        composed = Run(self.path, phase=self._phase)
        composed._saved = self._saved.model_copy(update={"policies": self._saved.policies | {GPI: freeze(composer)}})
        return composed

    def probe(self, task: str | None = None) -> Probe:
        """Looks into the control and the default policy on one task, which is needed as it is for `act`."""
        index, _ = self._task(task)
        return stored_probe(self._directory, self._saved, index)

    @cached_property
    def _saved(self) -> SavedPolicies:
        paths = self._directory.read(self._directory.manifest)["module_paths"]
        sys.path.extend(path for path in [str(Path.cwd()), *paths] if path not in sys.path)
        return self._directory.load_policies(self._phase)

    def _snapshot(self, policy: str) -> bytes:
        if policy not in self._saved.policies:
            raise InputError(f"{self.path} has no {policy} policy. {suggest(policy, self.policies)}")
        return self._saved.policies[policy]

    def _task(self, name: str | None) -> tuple[int, TaskSpec]:
        saved = self._saved
        if name is None and len({task.name if saved.task_input else task.space for task in saved.tasks}) > 1:
            raise InputError(f"this policy must be told its task. {suggest('', self.tasks)}")
        if name is not None and name not in self.tasks:
            raise InputError(f"the policy knows no task {name}. {suggest(name, self.tasks)}")
        index = saved.last_task if name is None else self.tasks.index(name)
        return index, saved.tasks[index]


def _like(known: TaskSpec, task_id: str) -> Task:
    task = find_task(TaskConfig.model_validate(task_id))
    if task.spec.space != known.space:
        raise InputError(f"{task_id} has {task.spec.space}, but the policy needs {known.space}.")
    return replace(task, spec=fit(task.spec, [known], known.observation.frames))


def _check_episodes(episodes: int | None) -> None:
    if episodes is not None and episodes < 1:
        raise InputError(f"episodes is {episodes}, but should be at least 1.")
