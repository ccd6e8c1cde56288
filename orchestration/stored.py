"""A stored run's tasks and policies, made ready to use without its learners."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from habitus.actors.evaluator import Evaluator
from habitus.actors.probes import Arena, Probe
from habitus.core.errors import InputError, RunError, suggest
from habitus.core.settings import composed
from habitus.core.specs import TaskSpec
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import thaw
from habitus.orchestration.config_files import read_stored_config
from habitus.orchestration.plan import Exam, Plan, fit, make_plan
from habitus.orchestration.run_directory import RunDirectory, SavedPolicies
from habitus.tasks.config import TaskConfig
from habitus.tasks.task import Task, find_task

_SUITES = ("dmc/", "gym/", "atari/", "procgen/", "metaworld/")


def stored_plan(directory: RunDirectory) -> Plan:
    return make_plan(read_stored_config(directory.config, ["actors.backend=native"]))


def stored_probe(directory: RunDirectory, saved: SavedPolicies, task: int) -> Probe:
    plan = stored_plan(directory)
    names = [name for name in ("control", "default") if name in saved.policies]
    arena = Arena(plan.tasks[task], task, plan.run.action_repeat, saved.drift[task], plan.config.evaluation.max_length)
    return Probe({name: thaw(saved.policies[name], ActingPolicy) for name in names}, arena)


class Examiner:
    """Plays a stored policy on all of its run's exams, on the one called `name`, or on the task of that id."""

    def __init__(self, directory: RunDirectory, saved: SavedPolicies, policy: bytes, name: str | None) -> None:
        self._plan = plan = stored_plan(directory)
        self._policy, self._drift, known = policy, list(saved.drift), len(saved.tasks)
        self._tasks, self._configs = list(plan.tasks[:known]), list(plan.task_configs[:known])
        exams = [exam for exam in plan.exams if exam.task < known]
        self._exams = [exam for exam in exams if name is None or exam.name == composed(name)]
        if name is not None and not self._exams:
            if saved.task_input or len(plan.run.spaces) > 1 or not name.lower().startswith(_SUITES):
                raise InputError(f"the policy knows no task {name}. {suggest(name, [exam.name for exam in exams])}")
            self._exams.append(Exam(name, known))
            self._drift.append({})
            self._configs.append(TaskConfig.model_validate(name))
            self._tasks.append(_like(saved.tasks[0], self._configs[-1]))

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
                scores = evaluator.play(replace(trial, episodes=episodes or trial.episodes))
                assert scores is not None
                if not scores.episodes:
                    raise RunError(f"every episode failed on {scores.failures[-1]}")
                returns[exam.name] = fmean(result.total for result in scores.episodes.values())
        return returns


def _like(known: TaskSpec, config: TaskConfig) -> Task:
    task = find_task(config)
    if task.spec.space != known.space:
        raise InputError(f"{config.id} has {task.spec.space}, but the policy needs {known.space}.")
    return replace(task, spec=fit(task.spec, [known], known.observation.frames))
