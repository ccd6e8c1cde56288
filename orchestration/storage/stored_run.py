"""A stored run's tasks and policies, made ready to use without its learners."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium

from habitus.actors.evaluator import Evaluator
from habitus.actors.probes import Probe, ProbeSetting
from habitus.core.errors import InputError, RunError, suggest
from habitus.core.messages import Behaviour
from habitus.core.settings import composed
from habitus.networks.policies import ActingPolicy
from habitus.networks.snapshots import deserialise
from habitus.orchestration.config.files import labelled, read_stored_config
from habitus.orchestration.config.plan import EvaluationSpec, Plan, evaluations_of
from habitus.orchestration.config.planning import evaluated_task, fitted_like, make_plan
from habitus.orchestration.storage.resuming import check_same_spaces
from habitus.orchestration.storage.run_directory import RunDirectory, SavedPolicies
from habitus.orchestration.storage.user_modules import UserModules
from habitus.tasks.config import EvaluatedTaskConfig, TaskConfig
from habitus.tasks.drift import drift_values
from habitus.tasks.task import Factory, Task

_SUITES = ("dmc/", "gym/", "atari/", "procgen/", "metaworld/", "python/")


def stored_plan(directory: RunDirectory) -> Plan:
    config = read_stored_config(directory.config, ["actors.backend=native"])
    return make_plan(config, begun=len(config.phases))


def stored_task(plan: Plan, saved: SavedPolicies, index: int) -> Task:
    """The plan's task that the policies know by `index`. Those that they had not trained on may have moved since."""
    spec = saved.tasks[index]
    for task in (task for task in plan.tasks if task.spec.name == spec.name):
        check_same_spaces(task.spec, spec)
        packing = {"observation": spec.observation, "action": spec.action}  # Later phases may have widened the run's.
        return replace(task, spec=task.spec.model_copy(update=packing))
    raise InputError(f"{spec.name} has been withdrawn from the run, so there is no environment for it.")


def stored_probe(directory: RunDirectory, saved: SavedPolicies, task: int, modules: UserModules | None = None) -> Probe:
    plan = stored_plan(directory)
    task_spec = stored_task(plan, saved, task)
    if modules:  # The probe makes its environments later.
        task_spec = replace(task_spec, make=partial(_within, modules, task_spec.make))
    names = [name for name in ("control", "default") if name in saved.policies]
    setting = ProbeSetting(
        task_spec, saved.known_as(task), plan.run.action_repeat, saved.drift[task], plan.config.evaluation.max_length
    )
    return Probe({name: deserialise(saved.policies[name], ActingPolicy) for name in names}, setting)


def _within(modules: UserModules, make: Factory) -> gymnasium.Env:
    with modules.imported():
        return make()


class StoredEvaluator:
    """Plays a stored policy in all of its run's evaluations, in the one of some name, or on another task."""

    def __init__(self, directory: RunDirectory, saved: SavedPolicies, policy: bytes, wanted: Any) -> None:
        self._plan = plan = stored_plan(directory)
        self._policy, self._saved, self._drift = policy, saved, list(saved.drift)
        self._known = known = {spec.name: index for index, spec in enumerate(saved.tasks)}
        names = [e.name for e in plan.evaluations if e.task >= len(plan.tasks) or plan.tasks[e.task].spec.name in known]
        if (
            isinstance(wanted, str)
            and (wanted := composed(wanted)) not in names
            and not wanted.lower().startswith(_SUITES)
        ):
            raise InputError(f"the policy knows no task {wanted}. {suggest(wanted, names)}")
        # A task that is not played only holds its place, so that the others have the indices that the policy knows.
        self._tasks = [plan.tasks[0]] * len(known)
        self._configs: dict[int, TaskConfig] = {}
        self._played_as: dict[int, int] = {}
        self._evaluations: list[EvaluationSpec] = []
        if wanted is not None and wanted not in names:
            with labelled("task"):
                config = _read_alike(EvaluatedTaskConfig.model_validate(wanted), plan.task_configs)
                task = evaluated_task(config)
                for evaluation in evaluations_of(config, 0):
                    self._add(evaluation, config, task)
        for evaluation in (e for e in plan.evaluations if e.name in names and wanted in (None, e.name)):
            self._add(evaluation, plan.played_configs[evaluation.task], plan.played[evaluation.task])

    def _add(self, evaluation: EvaluationSpec, config: TaskConfig, task: Task) -> None:
        plan, saved = self._plan, self._saved
        if isinstance(config, EvaluatedTaskConfig):
            phase = len(plan.run.phases) - 1 if saved.phase is None else saved.phase
            name, at = plan.run.tasks[plan.stand_in(task.spec, config.played_as, phase)].name, len(self._tasks)
            if name not in self._known:
                raise InputError(f"this policy was saved before the run had {name}, whose spaces {config.name} has.")
            self._played_as[at] = self._known[name]
            self._tasks.append(fitted_like(task, saved.tasks[self._known[name]]))
            self._drift.append(drift_values(config.drift, saved.step, Behaviour()))
        else:
            at = self._known[config.name]
            self._tasks[at] = stored_task(plan, saved, at)
        self._configs[at] = config
        self._evaluations.append(replace(evaluation, task=at))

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
                job = self._plan.evaluation_job(
                    evaluation, self._policy, self._drift[evaluation.task], self._played_as.get(evaluation.task)
                )
                context = self._saved.known_as(job.task if job.played_as is None else job.played_as)
                job = replace(job, episodes=episodes or job.episodes, known_as=context)
                scores = evaluator.play(job)
                assert scores is not None
                if failed := job.episodes - len(scores.episodes):
                    raise RunError(
                        f"{evaluation.name} has no mean return, since {failed} of its {job.episodes} episodes "
                        f"failed. The last failure was on {scores.failures[-1]}"
                    )
                returns[evaluation.name] = fmean(result.total for result in scores.episodes.values())
        return returns


def _read_alike(config: EvaluatedTaskConfig, trained: Sequence[TaskConfig]) -> EvaluatedTaskConfig:
    """Unless it says otherwise, its masks and images are found as all the trained tasks' are."""
    usual = {
        key: {getattr(task, key) for task in trained} for key in {"action_mask", "images"} - config.model_fields_set
    }
    return config.model_copy(update={key: values.pop() for key, values in usual.items() if len(values) == 1})
