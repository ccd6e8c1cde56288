"""What a directory holds of earlier training, and how it lets go of the phases that it has not begun."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from habitus.core.errors import InputError
from habitus.core.manifests import planned_steps
from habitus.core.settings import rebuilt
from habitus.core.specs import RunSpec
from habitus.core.task_spec import TaskSpec
from habitus.orchestration.config.files import read_stored_config
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.config.schema import Config
from habitus.orchestration.storage.checkpoints import Checkpoint, CheckpointStore
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.stored_settings import definition
from habitus.orchestration.storage.widening import widened
from habitus.orchestration.storage.writing import remove

_OF_SPACES = "name", "observation", "action", "mask_source"


@dataclass(frozen=True)
class History:
    directory: RunDirectory
    config: Config

    @classmethod
    def of(cls, directory: RunDirectory) -> "History | None":
        """None if there is no run, or one that ended before it had saved anything. That one starts afresh."""
        if not directory.manifest.exists():
            return None
        RunDirectory.open(directory.path)
        trained = directory.policy_file(0).exists() or directory.read(directory.summary).get("steps")
        if not (trained or CheckpointStore(directory.checkpoints).exists()):
            return None
        if not directory.config.exists():
            raise InputError(
                f"{directory.config} is gone, so nothing says how the run was trained. Restore it, or write it again "
                "with what the command that started the run prints with --dry-run and another --out."
            )
        return cls(directory, read_stored_config(directory.config))

    @cached_property
    def finished(self) -> bool:
        summary = self.directory.read(self.directory.summary)
        return bool(summary.get("finished")) and planned_steps(summary) == self._steps_before(len(self.config.phases))

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The newest that can be read."""
        if checkpoint := self._store.newest():
            return checkpoint
        raise InputError(
            f"{self.directory.path} has been trained, but its checkpoints are gone, so it cannot go on. "
            "Restore them, or choose another --out."
        )

    @cached_property
    def begun(self) -> int:
        """How many phases the checkpoint has a step of. To the agent, hidden ones are all one."""
        if self.finished or self.config.boundaries.hides_phases:
            return len(self.config.phases)
        phase, ledger = self.checkpoint.phase, self.checkpoint.ledger
        not_taken = sum(steps for index, steps in ledger.get("not_taken", ()) if index < phase)
        return phase + bool(ledger["steps"] + not_taken > self._steps_before(phase))

    @cached_property
    def tasks(self) -> dict[str, dict[str, Any]]:
        """Their definitions by name, in the run's order."""
        return {task.name: definition(task) for phase in self.config.phases for task in phase.tasks}

    @cached_property
    def former_tasks(self) -> dict[str, dict[str, Any]]:
        """Likewise, with the others that have rows in the logs: those that are withdrawn, or only evaluated."""
        evaluated = {task.name: definition(task) for task in self.config.evaluation.tasks}
        return dict(self.directory.read(self.directory.manifest).get("former_tasks", {})) | evaluated | self.tasks

    @cached_property
    def specs(self) -> list[TaskSpec]:
        """The tasks' spaces as the run knows them. A manifest of the first release leaves that to the policies."""
        if (newest := self._store.newest()) and newest.tasks:
            return [*map(TaskSpec.model_validate, newest.tasks)]
        tasks = [task for task in self.directory.read(self.directory.manifest)["tasks"] if task["name"] in self.tasks]
        if all("action" in task for task in tasks):
            return [TaskSpec(**{key: task[key] for key in _OF_SPACES if key in task}) for task in tasks]
        has_policies = self.directory.policy_file(None).exists()
        return list(self.directory.load_policies(None).tasks) if has_policies else []

    def run_like(self, run: RunSpec) -> RunSpec:
        """`run`, with the tasks and the inputs that the stored networks were built for."""
        return rebuilt(run, tasks=tuple(self.specs), task_input=self.config.task_input)

    def needs_widening(self, plan: Plan) -> bool:
        def inputs(run: RunSpec) -> object:
            return len(run.spaces), run.observation.mask_width

        return bool(self.specs and self.phases_kept(plan.config)) and inputs(self.run_like(plan.run)) != inputs(
            plan.run
        )

    def phases_kept(self, config: Config) -> int:
        """How many of the run's phases `config` begins with."""
        pairs = list(zip(self.config.phases, config.phases, strict=False))
        return next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))

    def is_all_of(self, config: Config) -> bool:
        """Whether `config` leaves nothing to do."""
        return self.finished and self.config.phases == config.phases

    def checkpoint_before(self, phase: int) -> Checkpoint | None:
        """The run as it stood before `phase` was opened. None for the first."""
        newest = self.checkpoint
        if newest.phase < phase or not phase:
            return newest if phase else None
        closed = self._store.newest(lambda saved: saved.closed and saved.phase == phase - 1)
        if closed is None:
            raise InputError(
                f"phase {phase} of {self.directory.path} cannot be changed, since the checkpoint that ended phase "
                f"{phase - 1} is gone. Give the phase as {self.directory.config} has it, or choose another --out."
            )
        # The evaluations that ended the phase were finished in between.
        return replace(closed, logs=newest.logs, evaluations=newest.evaluations, callbacks=newest.callbacks)

    def withdraw_for(self, plan: Plan) -> None:
        """Leaves one checkpoint that suits both the stored config and `plan`, so a crash after this does no harm."""
        kept, directory = self.phases_kept(plan.config), self.directory
        if kept == len(self.config.phases) and not self.needs_widening(plan):
            return
        checkpoint = self.checkpoint_before(kept)
        if checkpoint and self.needs_widening(plan):
            checkpoint = widened(checkpoint, self.run_like(plan.run), plan, self._store)
        if checkpoint:
            checkpoint = replace(checkpoint, evaluations=self._evaluations_for(plan, checkpoint.evaluations))
        self._store.replace_all(checkpoint)
        remove(directory.policy_file(at, best) for at in range(kept, len(self.config.phases)) for best in (False, True))
        if checkpoint and checkpoint.closed and directory.policy_file(checkpoint.phase).exists():
            directory.save_policies(directory.load_policies(checkpoint.phase), None)

    def _evaluations_for(self, plan: Plan, state: dict[str, Any]) -> dict[str, Any]:
        """A pending evaluation knows tasks by their index, so it ends before the first that has changed."""
        pairs = list(zip(self.tasks.values(), map(definition, plan.task_configs), strict=False))
        same = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
        exams = [exam.name for exam in plan.evaluations if exam.task < same]
        jobs = [job | {"exams": min(job["exams"], len(exams))} for job in state["jobs"] if job["exam"] < len(exams)]
        return state | {
            "jobs": jobs,
            "returns": {name: mean for name, mean in state["returns"].items() if name in exams},
        }

    @property
    def _store(self) -> CheckpointStore:
        return CheckpointStore(self.directory.checkpoints)

    def _steps_before(self, phase: int) -> int:
        return sum(earlier.steps for earlier in self.config.phases[:phase])
