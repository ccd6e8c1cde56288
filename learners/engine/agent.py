"""All that a run learns: the parts of its kinds, and the update that they make together."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from habitus.core.seeds import derive_seed
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.compilation.execution import Execution, has_bfloat16, working_precision
from habitus.learners.compilation.programs import Programs, run_eagerly
from habitus.learners.engine.batches import Batch, Request
from habitus.learners.engine.group import Group
from habitus.learners.engine.kinds import ControlKind, Kind
from habitus.learners.engine.observation_statistics import ObservationStatistics
from habitus.learners.engine.optimiser import Optimiser
from habitus.learners.engine.parts import Context, Control, Metrics, Moment, Needs, Part, Step
from habitus.learners.engine.reward_units import RewardUnits
from habitus.learners.engine.state import import_state, restore_structure
from habitus.learners.engine.warnings import Warnings
from habitus.networks.distributions import Distribution
from habitus.networks.precision import set_precision
from habitus.networks.preprocessor import InputSpec, Preprocessor
from habitus.replay.views import Transitions

Columns = Mapping[str, Mapping[str, Mapping[str, Tensor]]]
"""Columns of shape [batches, rows, ...], by role and by the name that the part gave its request."""


class Agent(nn.Module):
    """Knows no kind by name, and nothing of where batches come from."""

    def __init__(self, run: RunSpec, kinds: Mapping[str, Kind], group: Group, execution: Execution) -> None:
        """`kinds` is by role, with `control` first."""
        super().__init__()
        self.encoder = Preprocessor(InputSpec.of(run))
        control = cast(ControlKind, kinds["control"])
        spec = control.policy_spec(run)
        for kind in kinds.values():
            spec = spec and kind.reshape(run, spec)
        self.observation_statistics = ObservationStatistics(run, self.encoder, group)
        self.reward_units = RewardUnits(run, group)
        self.warnings = Warnings()
        self._context = Context(
            run=run,
            control=control,
            encoder=self.encoder,
            group=group,
            policy_spec=spec,
            policy=lambda: self.control.policy,
            reward_units=self.reward_units,
            policy_lasts=not control.reset or any(kind.keeps_policy for kind in kinds.values()),
            warn=self.warnings.add,
        )
        self._kinds = kinds
        self._foreign = {role for role, kind in kinds.items() if not type(kind).__module__.startswith("habitus.")}
        self.device, self.programs = group.device, Programs(execution)
        self._precision = working_precision(execution, group.device)
        if self._precision == torch.bfloat16 and not has_bfloat16(group.device):
            self.programs.problems.append("this device emulates bfloat16, so learners.precision=auto would be faster")
        self._generator = torch.Generator(group.device)
        self._noise_seed = derive_seed(run.seed, "noise")
        self._draws = 0
        self.by_role = nn.ModuleDict()
        for role, kind in kinds.items():
            with self._seeded(role, phase=0):
                if part := kind.build(self._context):
                    self.by_role[role] = part
        self._settle()

    @property
    def parts(self) -> Mapping[str, Part]:
        return cast(Mapping[str, Part], self.by_role)

    @property
    def control(self) -> Control:
        return cast(Control, self.by_role["control"])

    @property
    def repeatable(self) -> bool:
        """Whether every part has promised that, and no exchange with another learner lies inside an update."""

        def promised(role: str, part: Part) -> bool:
            promiser = next(own for own in (part, *type(part).__mro__) if "repeatable" in vars(own))
            return part.repeatable and not (role in self._foreign and promiser.__module__.startswith("habitus."))

        return self._context.group.size == 1 and all(promised(role, part) for role, part in self.parts.items())

    def needs(self, moment: Moment) -> dict[str, Needs]:
        """By role. If a part adds to rewards, the control's transitions come with each of the steps that they sum."""
        needs = {role: part.needs(moment) for role, part in self.parts.items()}
        if any(part.adds_rewards for part in self.parts.values()):
            batches = {name: _stepwise(request) for name, request in needs["control"].batches.items()}
            needs["control"] = replace(needs["control"], batches=batches)
        return needs

    def start_phase(self, phase: PhaseSpec) -> None:
        self.warnings.forget()
        self.observation_statistics.start_phase(phase)
        self.reward_units.start_phase(phase)
        if self._context.control.reset:
            with self._seeded("control", phase.index):
                self.by_role["control"] = self._context.control.build(self._context)
        for role, part in self.parts.items():
            with self._seeded(f"start {role}", phase.index):
                part.start_phase(phase)
        self._settle()

    def learn(self, moment: Moment, needs: Mapping[str, Needs], block: Columns, updates: int) -> Metrics:
        """Runs `updates` updates of the parts whose roles are in `needs`. It never waits for a GPU."""
        metrics = self._measure_units(moment.phase, block["control"]) if "control" in needs else {}
        batches: dict[str, dict[str, Iterator[Batch]]] = {}
        for role in needs:
            stacked = {}
            for name, request in needs[role].batches.items():
                if count := sum((self._draws + index) % request.every == 0 for index in range(updates)):
                    columns = {key: column[:count] for key, column in block[role][name].items()}
                    stacked[name] = Batch.encode(columns, self.encoder)
            metrics |= _prefixed(role, self.parts[role].observe(moment, stacked))
            batches[role] = {name: iter(batch.unstack()) for name, batch in stacked.items()}
            if role == "control" and stacked:
                seen = next(iter(stacked.values()))
                clipped = self.encoder.clipped(seen.inputs, seen.task)
                metrics |= {"units/clipped": clipped.mean(), "units/most_clipped": clipped.max()}

        logs: defaultdict[tuple[str, ...], list[Tensor]] = defaultdict(list)
        progress = torch.full((), moment.progress, device=self.device)
        modes = tuple((wanted.mode, *wanted.batches.items(), *wanted.noise.items()) for wanted in needs.values())
        programs = self.programs.for_mode(modes, verify=bool(self._foreign)) if self.repeatable else None
        for _ in range(updates):
            due: dict[bool, dict[str, dict[str, Batch]]] = {False: {}, True: {}}
            for role, wanted in needs.items():
                for name, request in wanted.batches.items():
                    if self._draws % request.every == 0:
                        due[request.for_control].setdefault(role, {})[name] = next(batches[role][name])
            noise = self._draw_noise(needs)
            for role, given in due[False].items():
                lent = due[True] if role == "control" else {}
                update = partial(self._update, role, progress, given, lent, noise)
                groups = [
                    *(batch.columns for own in (given, *lent.values()) for batch in own.values()),
                    *noise.values(),
                ]
                arguments = [progress, *(tensor for group in groups for tensor in group.values())]
                names, values = programs((role, *given, *lent), update, arguments) if programs else run_eagerly(update)
                logs[names].append(values)

        for names, rows in logs.items():
            metrics.update(zip(names, torch.stack(rows).mean(0), strict=False))
        for role in needs:
            metrics |= _prefixed(role, self.parts[role].measure())
        return metrics

    def take_skipped(self) -> dict[str, Tensor]:
        """By role, the most steps that one of its optimisers has skipped since the last call."""
        skipped = {}
        for role, part in self.parts.items():
            if counts := [module.skipped for module in part.modules() if isinstance(module, Optimiser)]:
                skipped[role] = torch.stack(counts).max()
                torch._foreach_zero_(counts)
        return skipped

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
            return {name: own.shape for name, own in agent.state_dict().items() if isinstance(own, Tensor)}

        def resizable(name: str, axis: int) -> bool:
            """An axis that grows by more than 1 with a task has its tasks' entries in no known place."""
            size, with_task, with_phase = (shapes(*more)[name][axis] for more in ((0, 0), (1, 0), (0, 1)))
            return with_task == size + 1 or (with_task == size and with_phase > size)

        import_state(self, arrays, resizable)
        self.observation_statistics.refresh()

    def get_extra_state(self) -> dict[str, Any]:
        return {"draws": self._draws}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._draws = state["draws"]

    def _update(
        self,
        role: str,
        progress: Tensor,
        batches: Mapping[str, Batch],
        lent: Mapping[str, Mapping[str, Batch]],
        noise: Mapping[str, Mapping[str, Tensor]],
    ) -> dict[str, Tensor]:
        """`lent` has, by role, the other parts' batches for this update."""
        logs: dict[str, Tensor] = {}

        def step(role: str, batches: Mapping[str, Batch]) -> Step:
            def log(name: str, value: Tensor) -> None:
                logs[f"{role}/{name}"] = value

            return Step(progress, batches, noise[role], policy_terms, reward, log)

        def policy_terms(batch: Batch, policy: Distribution) -> list[Tensor]:
            terms = (self.parts[other].policy_loss(step(other, lent.get(other, {})), batch, policy) for other in noise)
            return [term for term in terms if term is not None]

        @torch.no_grad()
        def reward(batch: Batch) -> Tensor:
            steps, total = batch.steps or batch, batch["reward"]
            for other in noise:
                if (term := self.parts[other].reward_term(step(other, {}), steps)) is not None:
                    total = total + (term if steps is batch else (term * steps["weight"]).view(len(total), -1).sum(1))
            return total / self.reward_units.of(batch.task)

        for other, own in lent.items():
            batches = {name: self.parts[other].mix(step(other, own), batch) for name, batch in batches.items()}
        self.parts[role].update(step(role, batches))
        return logs

    def _settle(self) -> None:
        """Readies parts that are new."""
        self.to(self.device)
        set_precision(self, self._precision)
        self.programs.forget()

    def _draw_noise(self, needs: Mapping[str, Needs]) -> dict[str, dict[str, Tensor]]:
        # Noise depends on the count of updates alone, so no generator's state ties a run to a device.
        self._generator.manual_seed(self._noise_seed + self._draws)
        self._draws += 1
        return {role: {name: self._noise(*shape) for name, shape in needs[role].noise.items()} for role in needs}

    def _noise(self, rows: int, width: int) -> Tensor:
        """This learner's rows of noise that all learners draw alike."""
        group = self._context.group
        share = -(-rows // group.size)
        noise = torch.randn(share * group.size, width, generator=self._generator, device=group.device)
        return noise if group.size == 1 else noise[group.rank * share : (group.rank + 1) * share]

    def _measure_units(self, phase: PhaseSpec, block: Mapping[str, Mapping[str, Tensor]]) -> Metrics:
        """Before the updates, so that none meets an observation or a reward of a size that has not been seen."""
        run, control, measured = self._context.run, self._context.control, self.reward_units.measured(phase)
        for columns in block.values():
            if run.observation.columns.keys() <= columns.keys():
                self.observation_statistics.measure(phase, columns)
            if measured and self.control.learns_rewards and "reward" in columns:
                reward = control.clip_reward(columns["reward"]) / (columns.get("span", 1) * run.action_repeat)
                factor = self.reward_units.measure(phase, reward, columns["task"])
                if control.reset or not phase.index:  # Otherwise its values are of earlier tasks too.
                    self.control.rescale_values(factor)
        units = self.reward_units.units.clone()
        return {f"units/reward/{run.tasks[task].name}": units[task] for task in measured}

    @contextlib.contextmanager
    def _seeded(self, purpose: str, phase: int) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self._context.run.seed, purpose, phase))
            yield


def _prefixed(role: str, metrics: Metrics) -> Metrics:
    return {f"{role}/{name}": value for name, value in metrics.items()}


def _stepwise(request: Request) -> Request:
    if isinstance(request.view, Transitions) and request.view.length > 1:
        return replace(request, view=replace(request.view, stepwise=True))
    return request
