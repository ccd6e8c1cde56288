"""The coordinator's side of the evaluator: when to evaluate, and what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from habitus.actors.evaluator import EvaluationJob, Evaluator, Scores
from habitus.core.errors import listed
from habitus.core.events import EpisodeEvent, EvaluationEvent, Listener
from habitus.core.messages import Behaviour
from habitus.learners.engine.reports import Broadcast
from habitus.orchestration.config.plan import EvaluationSpec
from habitus.orchestration.coordinator.best_policy import BestPolicy
from habitus.orchestration.coordinator.epoch import Epoch
from habitus.orchestration.runtime.fleet import LossLimit, Worker
from habitus.orchestration.runtime.hosts import Resources
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.tasks.drift import drift_values

_SLICE_SECONDS = 2.0


@dataclass
class _Job:
    """One policy, in the exams from `exam` up to `exams`, which a resume may have added to, and in `others`."""

    step: int
    phase: int
    name: str
    policy: bytes
    estimators: dict[str, bytes]
    drift: list[dict[str, float]]
    exams: int
    exam: int = 0
    left_out: Sequence[int] = ()
    """The exams among those that are not due."""
    others: Sequence[str] = ()
    """The exams of tasks that are not trained, by name, since appended phases change their places."""
    contexts: Sequence[int] = ()
    """By task, if the phases are hidden."""

    def pass_over(self) -> None:
        while self.exam in self.left_out:
            self.exam += 1

    def advance(self) -> None:
        if self.exam < self.exams:
            self.exam += 1
            self.pass_over()
        else:
            self.others = self.others[1:]

    @property
    def over(self) -> bool:
        return self.exam == self.exams and not self.others


class Evaluations:
    def __init__(self, epoch: Epoch, directory: RunDirectory, state: Mapping[str, Any]) -> None:
        """`state` is from `state_dict`, or empty for a fresh start."""
        self._epoch = epoch
        self._config = epoch.plan.config.evaluation
        self._exams = {exam.name: exam for exam in epoch.plan.evaluations}
        jobs = [
            _Job(**job | {"others": [n for n in job.get("others", ()) if n in self._exams]})
            for job in state.get("jobs", ())
        ]
        self._jobs = [job for job in jobs if not job.over]
        self._last_step: int = state.get("last_step", -1)
        self.returns: dict[str, float | None] = {n: r for n, r in state.get("returns", {}).items() if n in self._exams}
        """The control's latest mean return, by task name. None if an episode of that evaluation failed."""
        self.reached = False
        """Whether the latest evaluation has met its phase's `until_return`."""
        self._best = BestPolicy(epoch, directory, state.get("best"))
        self._cut_off: dict[str, bool] = {}
        """The tasks on which an episode reached `max_length`, each with whether that has been said."""
        self._evaluated: dict[str, bytes] = {}
        self._limit = LossLimit("the evaluator")
        self.worker: Worker[Evaluator] | None = None

    @property
    def idle(self) -> bool:
        return not self._jobs

    @property
    def horizon(self) -> int:
        """The lowest step for which a result may still come."""
        return min([self._epoch.ledger.steps, *(job.step for job in self._jobs), *self._due()])

    def start(self) -> None:
        plan = self._epoch.plan
        self.worker = self._epoch.fleet.start(
            "evaluator",
            Resources(custom=plan.config.replay.resources, spread=True),
            plan.config.actors.timeout_seconds,
            partial(Evaluator, plan.played, plan.run.action_repeat, plan.run.seed),
            on_lost=self._lost,
            on_ready=lambda _: self._play(),
        )

    def when_due(self, broadcast: Broadcast) -> None:
        """Evaluates at each multiple of `every`, with weights that have seen at most that many steps."""
        for step in self._due():
            self._last_step = step
            if self._jobs:
                self._epoch.events.record("evaluation_skipped", due=step, reason="the last one is not over")
            else:
                # A policy that has not changed would play the same episodes again.
                changed = [n for n, p in broadcast.policies.items() if n == "control" or p != self._evaluated.get(n)]
                self.submit(step, broadcast, changed, all_tasks=not step or self._config.other_tasks == "always")

    def submit(self, step: int, broadcast: Broadcast, policies: list[str], all_tasks: bool = True) -> None:
        epoch, self._last_step = self._epoch, step
        plan, trained, contexts = epoch.plan, epoch.phase.weights, epoch.contexts_by_task()
        exams = [exam for exam in plan.evaluations if exam.task < len(plan.tasks)]
        others = [exam.name for exam in plan.evaluations[len(exams) :] if all_tasks]
        left_out = [at for at, exam in enumerate(exams) if not all_tasks and exam.task not in trained]
        for name in policies:
            self._evaluated[name] = broadcast.policies[name]
            estimators = broadcast.estimators if name == "control" else {}
            phase, drift = epoch.phase.index, epoch.curriculum.drift(step)
            self._jobs.append(
                _Job(
                    step,
                    phase,
                    name,
                    self._evaluated[name],
                    estimators,
                    drift,
                    len(exams),
                    0,
                    left_out,
                    others,
                    contexts,
                )
            )
            self._jobs[-1].pass_over()
        self._play()

    def state_dict(self) -> dict[str, Any]:
        return {
            "jobs": [*map(asdict, self._jobs)],
            "last_step": self._last_step,
            "returns": dict(self.returns),
            "best": self._best.state,
        }

    def _due(self) -> range:
        ledger, every = self._epoch.ledger, self._config.every
        reached = min(ledger.steps, self._epoch.stop - 1)  # The end of a phase has an evaluation of its own.
        if every is None:
            return range(self._last_step + 1, 1)
        return range((self._last_step // every + 1) * every, reached + 1, every)

    def _play(self, afresh: bool = True) -> None:
        if self._jobs and self.worker and self.worker.ready and not self.worker.load:
            played = self._next_of(self._jobs[0])
            # In one thread, the first call only starts the job. The actors' calls then come before all of its
            # steps, and not between those that the clock happens to part.
            only_start = afresh and self._epoch.fleet.runtime.serial
            seconds = 0 if only_start else min(_SLICE_SECONDS, self.worker.timeout / 4)
            self._epoch.fleet.call(self.worker, Evaluator.play, played if afresh else None, seconds, then=self._played)

    def _played(self, scores: Scores | None) -> None:
        if scores is not None:
            self._limit.worked()
            job = self._jobs[0]
            self._record(job, scores)
            job.advance()
            if job.over:
                self._tell_of_cuts()
                self._judge(self._jobs.pop(0))
        self._play(afresh=scores is not None)

    def _exam_of(self, job: _Job) -> EvaluationSpec:
        return self._epoch.plan.evaluations[job.exam] if job.exam < job.exams else self._exams[job.others[0]]

    def _next_of(self, job: _Job) -> EvaluationJob:
        plan, exam = self._epoch.plan, self._exam_of(job)
        if (trained := exam.task) < len(plan.tasks):
            next_job = plan.evaluation_job(exam, job.policy, job.drift[exam.task], None)
            next_job = replace(next_job, estimators=job.estimators)
        else:
            task, config = plan.played[exam.task], self._config.tasks[exam.task - len(plan.tasks)]
            trained = plan.stand_in(task.spec, config.played_as, job.phase)
            next_job = plan.evaluation_job(exam, job.policy, drift_values(task.drift, job.step, Behaviour()), trained)
        return replace(next_job, known_as=job.contexts[trained] if job.contexts else None)

    def _judge(self, job: _Job) -> None:
        """Acts on how the control did on its phase's tasks."""
        epoch, plan = self._epoch, self._epoch.plan
        returns = [self.returns.get(plan.run.tasks[task].name) for task in plan.run.phases[job.phase].weights]
        if job.name != "control" or len(known := [mean for mean in returns if mean is not None]) < len(returns):
            return
        self._best.offer(job.phase, job.step, fmean(known), job.policy)
        until = plan.config.phases[job.phase].until_return
        self.reached = until is not None and min(known) >= until
        if self.reached and job.step < epoch.ledger.stop:
            epoch.callbacks.ends = epoch.callbacks.ends or "phase"

    def _record(self, job: _Job, scores: Scores) -> None:
        epoch, evaluation = self._epoch, self._exam_of(job)
        task, results = evaluation.name, map(scores.episodes.get, range(self._config.episodes))
        self._tell(job, task, scores)
        episodes = tuple(
            EpisodeEvent(job.step, job.phase, task, r.total, r.length, r.success, r.info) if r else None
            for r in results
        )
        event = EvaluationEvent(job.step, job.phase, task, job.name, episodes)
        epoch.events.publish(Listener.on_evaluation, event)
        if job.name == "control":
            self.returns[task] = event.mean_return
        if event.mean_return is None:
            return
        metrics = {f"evaluation/{job.name}/{task}": event.mean_return}
        for key in epoch.plan.played[evaluation.task].log_info:
            if said := [result.info[key] for result in scores.episodes.values() if key in result.info]:
                metrics[f"info/{job.name}/{task}/{key}"] = fmean(said)
            elif not job.step:
                epoch.events.record(
                    "note", f"Note: no step of the first evaluation on {task} has a number as its info's {key}."
                )
        # An estimator knows the rewards of only those tasks that have been trained on.
        if any(evaluation.task in phase.weights for phase in epoch.plan.run.phases[: job.phase + 1]):
            for name, pairs in scores.values.items():
                predicted, real = map(fmean, zip(*pairs, strict=True))
                metrics |= {
                    f"{name}/value/{task}/predicted_value": predicted,
                    f"{name}/value/{task}/discounted_return": real,
                }
        epoch.logs.write(job.step, job.phase, metrics)

    def _tell(self, job: _Job, task: str, scores: Scores) -> None:
        events, config = self._epoch.events, self._config
        if failed := config.episodes - len(scores.episodes):
            message = (
                f"Warning: the {job.name} policy's evaluation on {task} at step {job.step:,} has no value, since "
                f"{failed} of its {config.episodes} episodes failed at every try, on {scores.failures[-1]}"
            )
            events.record("episode_dropped", message, episodes=failed)
        elif scores.failures:
            message = f"Played an evaluation episode again, after it failed on {scores.failures[-1]}"
            events.record("episode_retried", message, tries=len(scores.failures))
        if scores.cut_off:
            self._cut_off.setdefault(task, False)

    def _tell_of_cuts(self) -> None:
        events, config = self._epoch.events, self._config
        if untold := [name for name, told in self._cut_off.items() if not told]:
            self._cut_off = dict.fromkeys(self._cut_off, True)
            events.record(
                "note",
                f"Note: evaluation.max_length cuts off episodes of {listed(untold)}, whose returns are those of the "
                f"first {config.max_length:,} steps. Give the task a time_limit, or raise evaluation.max_length.",
                tasks=untold,
            )

    def _lost(self, worker: Worker[Evaluator], reason: str) -> None:
        self._epoch.events.record("evaluator_lost", f"Lost the evaluator ({reason}); it starts again.", reason=reason)
        self._limit.lost(reason)
        self.start()
