"""A stored run's tasks and policies, made ready to use without its learners."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import gymnasium

from habitus.actors.evaluator import Evaluator
from habitus.actors.probes import Probe, ProbeSetting
from habitus.core.errors import InputError, RunError, suggest
from habitus.core.settings import composed
from habitus.core.specs import TaskSpec
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import deserialise
from habitus.orchestration.config.files import read_stored_config
from habitus.orchestration.config.plan import EvaluationSpec, Plan
from habitus.orchestration.config.planning import fit, make_plan
from habitus.orchestration.storage.resuming import check_same_spaces
from habitus.orchestration.storage.run_directory import RunDirectory, SavedPolicies
from habitus.orchestration.storage.user_modules import UserModules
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


def stored_probe(directory: RunDirectory, saved: SavedPolicies, task: int, modules: UserModules | None = None) -> Probe:
    plan = stored_plan(directory)
    task_spec = stored_task(plan, saved, task)
    if modules:  # The probe makes its environments later.
        task_spec = replace(task_spec, make=partial(_within, modules, task_spec.make))
    names = [name for name in ("control", "default") if name in saved.policies]
    setting = ProbeSetting(
        task_spec, task, plan.run.action_repeat, saved.drift[task], plan.config.evaluation.max_length
    )
    return Probe({name: deserialise(saved.policies[name], ActingPolicy) for name in names}, setting)


def _within(modules: UserModules, make: Factory) -> gymnasium.Env:
    with modules.imported():
        return make()


class StoredEvaluator:
    """Plays a stored policy in all of its run's evaluations, on the one called `name`, or on the task of that id."""

    def __init__(self, directory: RunDirectory, saved: SavedPolicies, policy: bytes, name: str | None) -> None:
        self._plan = plan = stored_plan(directory)
        self._policy, self._drift = policy, list(saved.drift)
        known = {spec.name: index for index, spec in enumerate(saved.tasks)}
        configs = {config.name: config for config in plan.task_configs}
        evaluations = [
            replace(evaluation, task=known[task_name])
            for evaluation in plan.evaluations
            if (task_name := plan.task_configs[evaluation.task].name) in known
        ]
        self._evaluations = [
            evaluation for evaluation in evaluations if name is None or evaluation.name == composed(name)
        ]
        self._configs = {
            evaluation.task: configs[saved.tasks[evaluation.task].name] for evaluation in self._evaluations
        }
        # A task that is not played only holds its place, so that the others have the indices that the policy knows.
        self._tasks = [stored_task(plan, saved, at) if at in self._configs else plan.tasks[0] for at in known.values()]
        if name is not None and not self._evaluations:
            if saved.task_input or len(plan.run.spaces) > 1 or not name.lower().startswith(_SUITES):
                known_names = [evaluation.name for evaluation in evaluations]
                raise InputError(f"the policy knows no task {name}. {suggest(name, known_names)}")
            self._evaluations.append(EvaluationSpec(name, len(known)))
            self._drift.append({})
            self._configs[len(known)] = TaskConfig.model_validate(name)
            self._tasks.append(_like(saved.tasks[0], self._configs[len(known)]))

    def returns(self, episodes: int | None) -> dict[str, float]:
        return self._play(self._tasks, episodes)

    def film(self, path: Path) -> bytes:
        from habitus.tasks.video import Video

        video, tasks = Video(path), list(self._tasks)
        for index in {evaluation.task for evaluation in self._evaluations}:
            tasks[index] = video.filmed(tasks[index], self._configs[index])
        self._play(tasks, episodes=1)
        return video.finish()

    def _play(self, tasks: Sequence[Task], episodes: int | None) -> dict[str, float]:
        run, returns = self._plan.run, {}
        with contextlib.closing(Evaluator(tasks, run.action_repeat, run.seed)) as evaluator:
            for evaluation in self._evaluations:
                job = self._plan.evaluation_job(evaluation, self._policy, self._drift)
                job = replace(job, episodes=episodes or job.episodes)
                scores = evaluator.play(job)
                assert scores is not None
                if failed := job.episodes - len(scores.episodes):
                    raise RunError(
                        f"{evaluation.name} has no mean return, since {failed} of its {job.episodes} episodes "
                        f"failed. The last failure was on {scores.failures[-1]}"
                    )
                returns[evaluation.name] = fmean(result.total for result in scores.episodes.values())
        return returns


def _like(known: TaskSpec, config: TaskConfig) -> Task:
    task = find_task(config)
    if task.spec.space != known.space:
        raise InputError(f"{config.id} has {task.spec.space}, but the policy needs {known.space}.")
    return replace(task, spec=fit(task.spec, [known], known.observation.frames))
