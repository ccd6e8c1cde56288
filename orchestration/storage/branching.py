"""Starts a run, the *branch*, from the end of a phase of another, its *trunk*."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from habitus.compilation.execution import Execution
from habitus.core import codec
from habitus.core.errors import InputError
from habitus.core.specs import EXPERIENCE, RunSpec
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.group import Group
from habitus.learners.engine.growth import grown
from habitus.learners.engine.kinds import ControlKind
from habitus.orchestration.config.plan import Plan
from habitus.orchestration.config.schema import Config
from habitus.orchestration.storage.checkpoints import Checkpoint, CheckpointStore, StoredPage
from habitus.orchestration.storage.history import History
from habitus.orchestration.storage.run_directory import RunDirectory
from habitus.orchestration.storage.sheets import COLUMNS, Sheet, kept_rows
from habitus.orchestration.storage.stored_settings import definition, differences
from habitus.orchestration.storage.widening import check_room, widened_page
from habitus.orchestration.storage.writing import write_atomically

_ALIKE: dict[str, Any] = {
    "action_repeat": True,
    "images": True,
    "history": True,
    "normalise": True,
    "control": {"kind"},
}
_OF_EVERY_PHASE = {Capability.RETAINED_POLICY, Capability.POLICY_LIBRARY}


@dataclass(frozen=True)
class Fork:
    """How a plan goes on from the first `phases` of a trunk that has this config and spec."""

    config: Config
    run: RunSpec
    phases: int
    plan: Plan

    @cached_property
    def new_roles(self) -> list[str]:
        """Those whose kinds the trunk did not have."""
        had, has = self.config, self.plan.config
        roles = [role for role, kind in has.kinds.items() if role not in had.kinds or had.kinds[role].kind != kind.kind]
        return roles + ["auto_reset"] * (has.control.reset == "auto" != had.control.reset)

    @cached_property
    def filled(self) -> list[str]:
        """The tables of new roles that actors would have written to. They get the trunk's experience."""
        plan, config, names = self.plan, self.plan.in_phase(self.phases - 1), []
        for kind in (kind for role, kind in config.kinds.items() if role in self.new_roles):
            for feed in kind.feeds(plan.run, config.control, plan.run.phases[self.phases - 1]):
                if feed.episodes or not feed.table.columns.keys() <= self.config.control.columns(plan.run).keys():
                    raise InputError(f"{kind.kind} learns from steps in a form that it has not kept")
                names.append(feed.table.name)
        return names

    def learner(self, state: dict[str, Any]) -> bytes:
        """Raises `InputError`, with the end of a sentence about the trunk, if the plan cannot go on from it."""
        if self.config.boundaries.hides_phases or self.plan.hides_phases:
            raise InputError("a branch begins where a phase ends, so both need boundaries: told")
        ours, theirs = (config.model_dump(mode="json", include=_ALIKE) for config in (self.plan.config, self.config))
        for side, config in (ours, self.plan.config), (theirs, self.config):
            side["phases"] = [phase.model_dump(mode="json") for phase in config.phases[: self.phases]]
        for key, was, now in differences(theirs, ours):
            listing = " A branch lists the trunk's phases, and then its own." * ("phases" in key)
            raise InputError(f"its {key} is {was}, not {now}.{listing}".removesuffix("."))
        if self.run.task_input and not self.plan.run.task_input:
            raise InputError("its networks are told the task. Set task_input to true")
        config = self.plan.in_phase(self.phases - 1)
        kinds = config.kinds
        for role in self.new_roles if self.phases > 1 else ():
            if role not in kinds or kinds[role].provides() & _OF_EVERY_PHASE:
                raise InputError(f"{role} has to see the end of every phase, and it has had {self.phases} without it")
        if self.plan.run.task_input != self.run.task_input or [t.space for t in self.run.spaces] != [
            t.space for t in self.plan.run.spaces
        ]:
            check_room(self.run, self.plan)
        had, has = (_shape(control, self.plan.run) for control in (self.config.control, config.control))
        for key, was, now in differences(had, has):
            raise InputError(f"its networks are others: their {key} is {was}, not {now}")
        _ = self.filled
        return codec.encode(grown(state, self.run, self.plan.run, kinds, self.new_roles))


def _shape(control: ControlKind, run: RunSpec) -> dict[str, Any]:
    """All that says what the control's weights compute."""
    policy = control.policy_spec(run).model_dump(mode="json", exclude={"inputs", "action", "network"})
    return policy | {key: network.model_dump(mode="json") for key, network in control.networks().items()}


def check_fork(trunk: Plan, phases: int, plan: Plan) -> None:
    """Makes the checks that need no trained trunk."""
    with torch.random.fork_rng(devices=[]):
        untrained = Agent(trunk.agent_run, trunk.in_phase(phases - 1).kinds, Group(), Execution()).save()
    try:
        Fork(trunk.config, trunk.run, phases, plan).learner(untrained)
    except InputError as error:
        raise InputError(f"it cannot go on from the run of the shared phases: {error}.") from error


class Branching:
    """Building one makes every check, and writes nothing."""

    def __init__(self, plan: Plan) -> None:
        self._plan, path = plan, str(plan.config.branch_from)
        try:
            if (trunk := History.of(RunDirectory.open(path))) is None:
                raise InputError("it has no checkpoint")
            self._trunk, self._saved = trunk, trunk.checkpoint
            if trunk.config.boundaries.hides_phases:
                raise InputError("its phases are hidden")
            if not self._saved.closed or self._saved.evaluations["jobs"] or trunk.directory.is_running():
                raise InputError("it is not at the end of a phase. Let it finish first")
            self._fork = Fork(trunk.config, trunk.run_like(plan.run), self._saved.phase + 1, plan)
            if len(plan.config.phases) <= self._fork.phases:
                raise InputError(f"it has trained {self._fork.phases} phases. List those, and then the branch's own")
            if not CheckpointStore(trunk.directory.checkpoints).has_replay_of(self._saved):
                raise InputError("the replay of its checkpoint is gone")
            self._learner = self._fork.learner(codec.decode(self._saved.learner))
        except InputError as error:
            raise InputError(f"branch_from: {path} cannot be the trunk: {str(error).removesuffix('.')}.") from error

    def write(self, directory: RunDirectory) -> None:
        """Leaves the run where the last shared phase has yet to be consolidated. The checkpoint is written last."""
        saved, source, step = self._saved, self._trunk.directory, self._saved.ledger["steps"]
        kept = [role for role in self._plan.config.kinds if role not in self._fork.new_roles]
        facts = {"epoch": source.read(source.manifest)["epoch"], "branch": {"phase": saved.phase, "consolidated": kept}}
        directory.write(directory.manifest, directory.read(directory.manifest) | facts)
        for file in source.tensorboard.glob("events.*"):
            write_atomically(directory.tensorboard / file.name, file.read_bytes())
        directory.write(directory.status, {"seconds": source.read(source.summary).get("seconds", 0), "time": {}})
        store = CheckpointStore(directory.checkpoints)
        pages = [*self._pages(store, kept)]
        for phase, best in itertools.product(range(saved.phase), (False, True)):  # The last phase's are made again.
            if source.policy_file(phase, best).exists():
                directory.save_policies(source.load_policies(phase, best), phase, best)
        store.replace_all(
            Checkpoint(
                phase=saved.phase,
                closed=False,
                ledger=saved.ledger | {"origin": step, "base": saved.ledger["updates"]},  # No update is owed.
                learner=self._learner,
                shards=saved.shards,
                pages=pages,
                seen=saved.seen | {name: sum(p.rows for p in pages if p.table == name) for name in self._fork.filled},
                logs=saved.logs | {"horizon": step, "recent": [], **self._sheets(directory)},
                evaluations={"last_step": step, "best": saved.evaluations.get("best")},
                curriculum=saved.curriculum
                if self._plan.config.sampler == self._trunk.config.sampler
                else {"behaviour": saved.curriculum["behaviour"]},
            )
        )

    def _pages(self, store: CheckpointStore, kept: list[str]) -> Iterator[StoredPage]:
        plan, source = self._plan, CheckpointStore(self._trunk.directory.checkpoints)
        tables = {table.name: table for table in plan.tables}
        lasting = {t.name for role in kept for t in plan.config.kinds[role].tables(plan.run, plan.config.control)}
        for page in self._saved.pages:
            names = [EXPERIENCE, *self._fork.filled] if page.table == EXPERIENCE else [*lasting & {page.table}]
            for name in names:
                data = widened_page(source.read_page(page.digest), tables[name], self._fork.run, plan.run)
                yield page._replace(table=name, digest=store.write_page(data))

    def _sheets(self, directory: RunDirectory) -> dict[str, Any]:
        """Without the evaluations that end the phase, which are made again, and tasks that the branch lacks."""
        plan, source, marks = self._plan, self._trunk.directory, {}
        theirs = self._trunk.tasks | {task.name: definition(task) for task in self._trunk.config.evaluation.tasks}
        alike = [theirs.get(task.name) == definition(task) for task in plan.played_configs]
        names = {evaluation.name for evaluation in plan.evaluations if alike[evaluation.task]}
        for old, new in (source.evaluations, directory.evaluations), (source.episodes, directory.episodes):
            task, last = COLUMNS[new.stem].index("task"), self._saved.ledger["steps"] - (new == directory.evaluations)
            sheet = Sheet(
                new, (row for row in kept_rows(old, self._saved) if row[task] in names and int(row[0]) <= last)
            )
            marks[new.stem] = sheet.secure()
            sheet.close()
        return marks
