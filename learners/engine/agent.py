"""All that a run learns: the parts of its kinds, and the update that they make together."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from habitus.compilation.execution import Execution, has_bfloat16, working_precision
from habitus.compilation.programs import Programs, run_eagerly
from habitus.core.errors import InputError, RunError
from habitus.core.seeds import derive_seed
from habitus.core.settings import modules_of
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.engine.auto_reset import AutoReset
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.capabilities import Capability
from habitus.learners.engine.group import Group
from habitus.learners.engine.kinds import Context, ControlKind, Kind, shared_policy_spec
from habitus.learners.engine.noise import Noise
from habitus.learners.engine.observation_statistics import ObservationStatistics
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.parts import Control, Metrics, Moment, Needs, Part
from habitus.learners.engine.reward_units import RewardUnits
from habitus.learners.engine.slips import slips
from habitus.learners.engine.state import export_state, import_state, restore_structure
from habitus.learners.engine.td_errors import TdErrors
from habitus.learners.engine.trained_networks import TrainedNetwork, trained_networks
from habitus.learners.engine.updates import Given, Updates
from habitus.learners.engine.warnings import Warnings
from habitus.networks.network import set_precision
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.networks.upgrades import with_policy_names
from habitus.replay.views import Transitions

_MOST_INPUTS_CHECKED = 2**21
_UPDATES_TO_BE_HEARD = 64
"""A control may train its policy only now and then, but not more rarely than once in this many updates."""

Columns = Mapping[str, Mapping[str, Mapping[str, Tensor]]]
"""Columns of shape [batches, rows, ...], by role and by the name that the part gave its request."""


class Agent(nn.Module):
    """Knows no kind by name, and nothing of where batches come from."""

    def __init__(self, run: RunSpec, kinds: Mapping[str, Kind], group: Group, execution: Execution) -> None:
        """`kinds` is by role, with `control` first. An add-on's role is its name."""
        super().__init__()
        self.preprocessor = Preprocessor(InputSpec.of(run))
        control = cast(ControlKind, kinds["control"])
        self.observation_statistics = ObservationStatistics(run, self.preprocessor, group)
        self.reward_units = RewardUnits(run, group)
        self.warnings = Warnings()
        self._context = Context(
            run=run,
            control=control,
            preprocessor=self.preprocessor,
            group=group,
            policy_spec=shared_policy_spec(run, control, [*kinds.values()]),
            policy=lambda: self.control.policy,
            networks=lambda: self.networks,
            reward_units=self.reward_units,
            policy_lasts=not control.reset
            or any(Capability.RETAINED_POLICY in kind.provides() for kind in kinds.values()),
            warn=self.warnings.add,
        )
        self._kinds, self._in_rounds = kinds, Capability.ON_POLICY in control.provides()
        self._has_user_code = not all(name.startswith("habitus.") for k in kinds.values() for name in modules_of(k))
        self.device, self.programs = group.device, Programs(execution)
        self._precision = working_precision(execution, group.device)
        if self._precision == torch.bfloat16 and not has_bfloat16(group.device):
            self.programs.problems.append("this device emulates bfloat16, so learners.precision=auto would be faster")
        self._noise, self._control_updates = Noise(derive_seed(run.seed, "noise"), group, execution.host_noise), 0
        self.td_errors = TdErrors(control.batch_size, group) if control.prioritised else None
        self.by_role = nn.ModuleDict()
        self.networks: list[TrainedNetwork] = []
        self._build_control(phase=0)
        self.auto_reset = (
            AutoReset(self._context, lambda: self.control, self._settle) if control.reset == "auto" else None
        )
        for role, kind in list(kinds.items())[1:]:
            with self._seeded(role, 0):
                if (part := kind.build(self._context)) is not None:
                    self.by_role[role] = part
        foreign = {role for role, kind in kinds.items() if not type(kind).__module__.startswith("habitus.")}
        for message in (message for role in foreign & self.parts.keys() for message in slips(role, self.parts[role])):
            self.warnings.add(message)
        self._loadable = set(self.state_dict()) if self._has_user_code else set()
        self._updates = Updates(self.parts, self.reward_units, self._context.networks, foreign)
        self._settle()

    @property
    def parts(self) -> Mapping[str, Part]:
        return cast(Mapping[str, Part], self.by_role)

    @property
    def control(self) -> Control:
        return cast(Control, self.by_role["control"])

    def repeatable(self, role: str) -> bool:
        """Whether its update can be recorded. With several learners, an exchange lies inside it."""
        return self._context.group.size == 1 and self._updates.repeatable(role)

    def needs(self, moment: Moment) -> dict[str, Needs]:
        """By role. If a part adds to rewards, the control's transitions come with each of the steps that they sum."""
        if self.auto_reset:
            moment = replace(moment, inherited=self.auto_reset.inherited)
        needs = {role: part.needs(moment) for role, part in self.parts.items()}
        for role in (role for role, wanted in needs.items() if not isinstance(wanted, Needs)):
            raise RunError(f"the needs of {role} gave a {type(needs[role]).__name__}, and should give a Needs.")
        if any(part.adds_rewards for part in self.parts.values()):
            batches = {name: _stepwise(request) for name, request in needs["control"].batches.items()}
            needs["control"] = replace(needs["control"], batches=batches)
        return needs

    def start_phase(self, phase: PhaseSpec) -> None:
        self.warnings.forget()
        self.observation_statistics.start_phase(phase)
        self.reward_units.start_phase(phase)
        if self.auto_reset:
            self.auto_reset.keep_control()
        if self._context.control.reset:
            self._build_control(phase.index)
            self.control.to(self.device)
        # Those that give the new policy its weights go first, or they would undo what the others do to it.
        giving = {Capability.RETAINED_POLICY, Capability.RESTARTED_POLICY}
        for role in sorted(
            self.parts, key=lambda role: role != "control" and not giving & self._kinds[role].provides()
        ):
            with self._seeded(f"start {role}", phase.index):
                self.parts[role].start_phase(phase)
        if self.auto_reset:
            self.auto_reset.start_phase(phase)
        self._settle()

    def learn(self, moment: Moment, needs: Mapping[str, Needs], block: Columns, updates: int) -> Metrics:
        """Runs `updates` updates of the parts whose roles are in `needs`. It never waits for a GPU."""
        if "control" not in needs:
            return self._learn(moment, needs, block, updates)
        metrics = self._measure_units(moment.phase, block["control"], updates)
        if not self.auto_reset:
            return metrics | self._learn(moment, needs, block, updates)
        draws = self._noise.draws
        for leads in self.auto_reset.each_learner(moment, updates):
            self._noise.draws, own = draws, replace(moment, inherited=self.auto_reset.inherited)
            wanted = {role: replace(its, batches=needs[role].batches) for role, its in self.needs(own).items()}
            learned = self._learn(own, wanted if leads else _for_control(wanted), block, updates, observed=not leads)
            metrics |= learned if leads else {}
        return metrics | self.auto_reset.measure()

    def _learn(
        self, moment: Moment, needs: Mapping[str, Needs], block: Columns, updates: int, observed: bool = False
    ) -> Metrics:
        """`observed`: all parts but the control have seen this block."""
        metrics: Metrics = {}
        batches: dict[str, dict[str, Iterator[Batch]]] = {}
        for role in needs:
            stacked = {}
            for name, request in needs[role].batches.items():
                if count := sum((self._noise.draws + index) % request.every == 0 for index in range(updates)):
                    columns = {key: column[:count] for key, column in block[role][name].items()}
                    stacked[name] = Batch.encode(columns, self.preprocessor)
            if role == "control" or not observed:
                metrics |= _prefixed(role, self.parts[role].observe(moment, stacked))
            batches[role] = {name: iter(batch.unstack()) for name, batch in stacked.items()}
            if role == "control" and stacked:
                seen = next(iter(stacked.values()))
                stride = -(-seen.inputs.numel() // _MOST_INPUTS_CHECKED)
                clipped = self.preprocessor.clipped(seen.inputs[:, ::stride], seen.task[:, ::stride])
                metrics |= {"units/clipped": clipped.mean(), "units/most_clipped": clipped.max()}

        with torch.random.fork_rng(devices=[self.device] * (self.device.type == "cuda"), enabled=self._has_user_code):
            metrics |= self._update(moment, needs, batches, updates)
        for role in needs:
            metrics |= _prefixed(role, self.parts[role].measure())
        self._control_updates += updates * ("control" in needs)
        if self._control_updates >= _UPDATES_TO_BE_HEARD and "control" in needs:
            self._updates.check_heard(self._context.control.learns_rewards(moment.phase))
        return metrics

    def take_skipped(self) -> dict[str, Tensor]:
        """By role, the most steps that one of its optimisers has skipped since the last call."""
        skipped = {}
        for role, part in self.parts.items():
            if counts := [module.skipped for module in part.modules() if isinstance(module, Optimiser)]:
                skipped[role] = torch.stack(counts).max()
                torch._foreach_zero_(counts)
        return skipped

    def save(self) -> dict[str, Any]:
        """Warns at once if users' parts have come to a state that a new agent could not load."""
        arrays = export_state(self)
        if self._has_user_code and self._loadable != arrays.keys():
            try:
                Agent(self._context.run, self._kinds, Group(size=self._context.group.size), Execution()).load(arrays)
            except InputError as error:
                self.warnings.add(
                    f"this run could not be resumed: {error} A part has to build its tensors in __init__."
                )
        self._loadable = set(arrays)
        return arrays

    def load(self, arrays: dict[str, Any]) -> None:
        """Loads a checkpoint's state. The run may have gained or lost tasks and phases that it had not trained."""
        run, last = self._context.run, self._context.run.phases[-1]

        @cache
        def shapes(more_tasks: int, more_phases: int) -> dict[str, torch.Size]:
            tasks = run.tasks + run.tasks[-1:] * more_tasks
            phases = run.phases + (last.model_copy(update={"index": last.index + 1}),) * more_phases
            larger = run.model_copy(update={"tasks": tasks, "phases": phases})
            agent = Agent(larger, self._kinds, Group(size=self._context.group.size), Execution())
            restore_structure(agent, arrays)
            return {name: tensor.shape for name, tensor in agent.state_dict().items() if isinstance(tensor, Tensor)}

        def resizable(name: str, axis: int) -> bool:
            """An axis that grows by more than 1 with a task has its tasks' entries in no known place."""
            size, with_task, with_phase = (shapes(*more)[name][axis] for more in ((0, 0), (1, 0), (0, 1)))
            return with_task == size + 1 or (with_task == size and with_phase > size)

        if "encoder.normaliser.mean" in arrays:  # The first release wrote it.
            arrays = with_policy_names(self, "by_role.control.policy.", arrays)
        import_state(self, arrays, resizable)
        self.observation_statistics.refresh()

    def get_extra_state(self) -> dict[str, Any]:
        return {"draws": self._noise.draws}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._noise.draws = state["draws"]

    def _update(
        self,
        moment: Moment,
        needs: Mapping[str, Needs],
        batches: Mapping[str, Mapping[str, Iterator[Batch]]],
        count: int,
    ) -> Metrics:
        """Returns the means of what the updates log."""
        logs: defaultdict[tuple[str, ...], list[Tensor]] = defaultdict(list)
        progress = torch.full((), moment.progress, device=self.device)
        modes = tuple((wanted.mode, *wanted.batches.items(), *wanted.noise.items()) for wanted in needs.values())
        recorded = {role for role in needs if self.repeatable(role)}
        # Users' updates are recorded again in each block, which would cost one of a single update more than it gains.
        programs = None if self._has_user_code and count == 1 else self.programs.for_mode(modes, self._has_user_code)
        metrics: Metrics = {}
        for index in range(count):
            if self._scheduled and not moment.at_boundary:
                metrics |= self._follow_schedules(moment, index)
            due, lent = self._due(needs, batches)
            if self._has_user_code:
                self._noise.seed_torch()
            noise = self._noise.draw(needs)
            for role, role_batches in due.items():
                errors = self.td_errors if role == "control" else None
                given = Given(
                    progress, needs, noise, lent if role == "control" else {}, errors.latest if errors else None
                )
                update = partial(self._updates.run, role, role_batches, given)
                if programs and role in recorded:
                    groups = [
                        *(b.columns for some in (role_batches, *given.lent.values()) for b in some.values()),
                        *noise.values(),
                    ]
                    arguments = [progress, *(tensor for group in groups for tensor in group.values())]
                    key = role, *role_batches, *((other, *some) for other, some in given.lent.items())
                    names, values = programs(key, update, arguments)
                else:
                    names, values = run_eagerly(update)
                logs[names].append(values)
                if errors:
                    errors.keep(role_batches)
        for names, rows in logs.items():
            metrics.update(zip(names, torch.stack(rows).mean(0) if rows[1:] else rows[0], strict=False))
        return metrics

    def _due(
        self, needs: Mapping[str, Needs], batches: Mapping[str, Mapping[str, Iterator[Batch]]]
    ) -> tuple[dict[str, dict[str, Batch]], dict[str, dict[str, Batch]]]:
        """By role, the batches of the parts that update now, and those that parts lend to the control."""
        due: dict[str, dict[str, Batch]] = {}
        lent: dict[str, dict[str, Batch]] = {}
        for role, wanted in needs.items():
            if wanted.every and self._noise.draws % wanted.every == 0:
                due[role] = {}
            for name, request in wanted.batches.items():
                if self._noise.draws % request.every == 0:
                    (lent if request.for_control else due).setdefault(role, {})[name] = next(batches[role][name])
        return due, lent

    def _follow_schedules(self, moment: Moment, index: int) -> Metrics:
        """Sets the learning rates for the update of that index in the block."""
        before, each = moment.update_progress or (moment.progress, 0.0)
        run, progress = self._context.run, min(1.0, before + index * each)
        planned = run.phases[moment.phase.index]
        share = self._context.control.optimiser.share_at(
            progress, (planned.start + progress * planned.steps) / run.steps
        )
        for optimiser in self._scheduled:
            optimiser.rate_share.fill_(share)
        control = self._context.control
        has_actor = any(network.role == "actor" for network in self.networks)
        return {"control/learning_rate": share * (control.learning_rate if has_actor else control.critic_rate)}

    def _build_control(self, phase: int) -> None:
        context = self._context
        with self._seeded("control", phase):
            self.by_role["control"] = control = context.control.build(context)
        lasts = {"actor": context.policy_lasts, "critic": not context.control.reset}
        self.networks = trained_networks(
            control, lasts, lambda purpose: self._seeded(purpose, self._noise.draws), control.network_inputs
        )

    def _settle(self) -> None:
        """Readies parts that are new."""
        self.to(self.device)
        set_precision(self, self._precision)
        self._scheduled = [module for module in self.modules() if isinstance(module, Optimiser) and module.scheduled]
        self.programs.forget()

    def _measure_units(self, phase: PhaseSpec, block: Mapping[str, Mapping[str, Tensor]], updates: int) -> Metrics:
        """Before the updates, so that none meets an observation or a reward of a size that has not been seen."""
        measure = partial(self._absorb_units, phase, block)
        # Where a block is one update, this would take longer than a small update does.
        repeated = updates == 1 and self._in_rounds and self.device.type == "cpu" and not self._has_user_code
        if repeated and self.repeatable("control") and (programs := self.programs.for_mode("units")):
            arguments = [column for columns in block.values() for column in columns.values()]
            return dict(zip(*programs(phase.index, measure, arguments), strict=False))
        return dict(measure())

    def _absorb_units(self, phase: PhaseSpec, block: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
        run, control, measured = self._context.run, self._context.control, self.reward_units.measured(phase)
        for columns in block.values():
            if run.observation.columns.keys() <= columns.keys():
                self.observation_statistics.measure(phase, columns)
            if measured and control.learns_rewards(phase) and "reward" in columns:
                reward = control.clip_reward(columns["reward"]) / (columns.get("span", 1) * run.action_repeat)
                factor = self.reward_units.measure(phase, reward, columns["task"])
                if control.reset or not phase.index:  # Otherwise its values are of earlier tasks too.
                    for learning in self.auto_reset.controls if self.auto_reset else [self.control]:
                        learning.rescale_values(factor)
        units = self.reward_units.units.clone()
        return {f"units/reward/{run.tasks[task].name}": units[task] for task in measured}

    @contextlib.contextmanager
    def _seeded(self, purpose: str, when: int) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self._context.run.seed, purpose, when))
            yield


def _prefixed(role: str, metrics: Metrics) -> Metrics:
    return {f"{role}/{name}": value for name, value in metrics.items()}


def _for_control(needs: Mapping[str, Needs]) -> dict[str, Needs]:
    """The other parts add their terms, and make no update of their own."""
    return {
        role: its
        if role == "control"
        else replace(its, batches={name: one for name, one in its.batches.items() if one.for_control}, every=None)
        for role, its in needs.items()
    }


def _stepwise(request: Request) -> Request:
    if isinstance(request.view, Transitions) and request.view.length > 1:
        return replace(request, view=replace(request.view, stepwise=True))
    return request
