"""A stored run's tasks and policies, made ready to use without its learners."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import gymnasium

from habitus.actors.evaluator import Evaluator
from habitus.actors.probes import Arena, Probe
from habitus.core.errors import InputError, RunError, suggest
from habitus.core.settings import composed
from habitus.core.specs import TaskSpec
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import thaw
from habitus.orchestration.config_files import read_stored_config
from habitus.orchestration.own_modules import OwnModules
from habitus.orchestration.plan import Exam, Plan, fit, make_plan
from habitus.orchestration.resuming import check_same_spaces
from habitus.orchestration.run_directory import RunDirectory, SavedPolicies
from habitus.tasks.config import TaskConfig
from habitus.tasks.task import Factory, Task, find_task

_SUITES = ("dmc/", "gym/", "atari/", "procgen/", "metaworld/")


def stored_plan(directory: RunDirectory) -> Plan:
    config = read_stored_config(directory.config, ["actors.backend=native"])
    return make_plan(config, begun=len(config.phases))


def stored_task(plan: Plan, saved: SavedPolicies, index: int) -> Task:
    """The plan's task that the policies know by `index`. Those that they had not trained on may have moved since."""
    spec = saved.tasks[index]
    for task in (task for task in plan.tasks if task.spec.name == spec.name):
        check_same_spaces(task.spec, spec)
        return task
    raise InputError(f"{spec.name} has been withdrawn from the run, so there is no environment for it.")


def stored_probe(directory: RunDirectory, saved: SavedPolicies, task: int, modules: OwnModules | None = None) -> Probe:
    plan = stored_plan(directory)
    own = stored_task(plan, saved, task)
    if modules:  # The probe makes its environments later.
        own = replace(own, make=partial(_within, modules, own.make))
    names = [name for name in ("control", "default") if name in saved.policies]
    arena = Arena(own, task, plan.run.action_repeat, saved.drift[task], plan.config.evaluation.max_length)
    return Probe({name: thaw(saved.policies[name], ActingPolicy) for name in names}, arena)


def _within(modules: OwnModules, make: Factory) -> gymnasium.Env:
    with modules.imported():
        return make()


class Examiner:
    """Plays a stored policy on all of its run's exams, on the one called `name`, or on the task of that id."""

    def __init__(self, directory: RunDirectory, saved: SavedPolicies, policy: bytes, name: str | None) -> None:
        self._plan = plan = stored_plan(directory)
        self._policy, self._drift = policy, list(saved.drift)
        known = {spec.name: index for index, spec in enumerate(saved.tasks)}
        configs = {config.name: config for config in plan.task_configs}
        exams = [
            replace(exam, task=known[own]) for exam in plan.exams if (own := plan.task_configs[exam.task].name) in known
        ]
        self._exams = [exam for exam in exams if name is None or exam.name == composed(name)]
        self._configs = {exam.task: configs[saved.tasks[exam.task].name] for exam in self._exams}
        # A task that is not played only holds its place, so that the others have the indices that the policy knows.
        self._tasks = [stored_task(plan, saved, at) if at in self._configs else plan.tasks[0] for at in known.values()]
        if name is not None and not self._exams:
            if saved.task_input or len(plan.run.spaces) > 1 or not name.lower().startswith(_SUITES):
                raise InputError(f"the policy knows no task {name}. {suggest(name, [exam.name for exam in exams])}")
            self._exams.append(Exam(name, len(known)))
            self._drift.append({})
            self._configs[len(known)] = TaskConfig.model_validate(name)
            self._tasks.append(_like(saved.tasks[0], self._configs[len(known)]))

    def returns(self, episodes: int | None) -> dict[str, float]:
        return self._play(self._tasks, episodes)

    def film(self, path: Path) -> bytes:
        from habitus.tasks.video import Video

        video, tasks = Video(path), list(self._tasks)
        for index in {exam.task for exam in self._exams}:
            tasks[index] = video.filmed(tasks[index], self._configs[index])
        self._play(tasks, episodes=1)
        return video.finish()

    def _play(self, tasks: Sequence[Task], episodes: int | None) -> dict[str, float]:
        run, returns = self._plan.run, {}
        with contextlib.closing(Evaluator(tasks, run.action_repeat, run.seed)) as evaluator:
            for exam in self._exams:
                trial = self._plan.trial(exam, self._policy, self._drift)
                trial = replace(trial, episodes=episodes or trial.episodes)
                scores = evaluator.play(trial)
                assert scores is not None
                if failed := trial.episodes - len(scores.episodes):
                    raise RunError(
                        f"{exam.name} has no mean return, since {failed} of its {trial.episodes} episodes failed. "
                        f"The last failure was on {scores.failures[-1]}"
                    )
                returns[exam.name] = fmean(result.total for result in scores.episodes.values())
        return returns


def _like(known: TaskSpec, config: TaskConfig) -> Task:
    task = find_task(config)
    if task.spec.space != known.space:
        raise InputError(f"{config.id} has {task.spec.space}, but the policy needs {known.space}.")
    return replace(task, spec=fit(task.spec, [known], known.observation.frames))
