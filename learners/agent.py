"""All that a run learns: the parts of its kinds, and the update that they make together."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from habitus.core.seeds import derive_seed
from habitus.core.spaces import VECTOR
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.batches import Batch
from habitus.learners.group import Group
from habitus.learners.kinds import ControlKind, Kind
from habitus.learners.optimiser import Optimiser
from habitus.learners.parts import Context, Control, Figures, Moment, Needs, Part, Step
from habitus.learners.programs import Programs, as_written
from habitus.learners.tuning import Tuning, has_bfloat16, working_precision
from habitus.networks.distributions import Distribution
from habitus.networks.encoder import Encoder, InputSpec
from habitus.networks.precision import set_precision

Columns = Mapping[str, Mapping[str, Mapping[str, Tensor]]]
"""Columns of shape [batches, rows, ...], by role and by the name that the part gave its request."""


class Agent(nn.Module):
    """Knows no kind by name, and nothing of where batches come from."""

    def __init__(self, run: RunSpec, kinds: Mapping[str, Kind], group: Group, tuning: Tuning) -> None:
        """`kinds` is by role, with `control` first."""
        super().__init__()
        self.encoder = Encoder(InputSpec.of(run))
        control = cast(ControlKind, kinds["control"])
        spec = control.policy_spec(run)
        for kind in kinds.values():
            spec = spec and kind.reshape(run, spec)
        self._context = Context(run, control, self.encoder, group, spec, lambda: self.control.policy)
        self.device, self.programs = group.device, Programs(tuning)
        self._precision = working_precision(tuning, group.device)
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

    def start_phase(self, phase: PhaseSpec) -> None:
        if self._context.control.reset:
            with self._seeded("control", phase.index):
                self.by_role["control"] = self._context.control.build(self._context)
        for role, part in self.parts.items():
            with self._seeded(f"start {role}", phase.index):
                part.start_phase(phase)
        self._settle()

    def learn(self, moment: Moment, needs: Mapping[str, Needs], block: Columns, updates: int) -> Figures:
        """Runs `updates` updates of the parts whose roles are in `needs`. It never waits for a GPU."""
        if "control" in needs:
            self._normalise(moment.phase, block["control"])
        figures: Figures = {}
        batches: dict[str, dict[str, list[Batch]]] = {}
        for role in needs:
            stacked = {name: Batch.encode(columns, self.encoder) for name, columns in block[role].items()}
            figures |= _prefixed(role, self.parts[role].observe(moment, stacked))
            batches[role] = {name: batch.unstack() for name, batch in stacked.items()}

        logs: defaultdict[tuple[str, ...], list[Tensor]] = defaultdict(list)
        progress = torch.full((), moment.progress, device=self.device)
        modes = tuple((wanted.mode, *wanted.batches.items(), *wanted.noise.items()) for wanted in needs.values())
        repeatable = self._context.group.size == 1 and all(part.repeatable for part in self.parts.values())
        programs = self.programs.for_mode(modes) if repeatable else None
        for index in range(updates):
            noise = self._draw_noise(needs)
            due: dict[bool, dict[str, dict[str, Batch]]] = {False: {}, True: {}}
            for role, wanted in needs.items():
                for name, request in wanted.batches.items():
                    if index % request.every == 0:
                        due[request.for_control].setdefault(role, {})[name] = batches[role][name][
                            index // request.every
                        ]
            for role, given in due[False].items():
                lent = due[True] if role == "control" else {}
                update = partial(self._update, role, progress, given, lent, noise)
                groups = [
                    *(batch.columns for own in (given, *lent.values()) for batch in own.values()),
                    *noise.values(),
                ]
                arguments = [progress, *(tensor for group in groups for tensor in group.values())]
                names, values = programs((role, *given, *lent), update, arguments) if programs else as_written(update)
                logs[names].append(values)

        for names, rows in logs.items():
            figures.update(zip(names, torch.stack(rows).mean(0), strict=False))
        for role in needs:
            figures |= _prefixed(role, self.parts[role].measure())
        return figures

    def take_skipped(self) -> dict[str, Tensor]:
        """By role, the most steps that one of its optimisers has skipped since the last call."""
        skipped = {}
        for role, part in self.parts.items():
            if counts := [module.skipped for module in part.modules() if isinstance(module, Optimiser)]:
                skipped[role] = torch.stack(counts).max()
                torch._foreach_zero_(counts)
        return skipped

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
            terms = (self.parts[other].reward_term(step(other, {}), batch) for other in noise)
            return sum((term for term in terms if term is not None), batch["reward"])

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

    def _normalise(self, phase: PhaseSpec, block: Mapping[str, Mapping[str, Tensor]]) -> None:
        """Each space's numbers are measured in the first phase that has it."""
        run = self._context.run
        settled = {run.tasks[task].space: task for earlier in run.phases[: phase.index] for task in earlier.weights}
        if all(run.tasks[task].space in settled for task in phase.weights):
            return
        for columns in block.values():
            if VECTOR in columns:
                moments = self.encoder.measure(columns[VECTOR], columns["task"], list(settled.values()))
                self.encoder.normaliser.absorb(*self._context.group.mean([moments]))

    @contextlib.contextmanager
    def _seeded(self, purpose: str, phase: int) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self._context.run.seed, purpose, phase))
            yield


def _prefixed(role: str, figures: Figures) -> Figures:
    return {f"{role}/{name}": value for name, value in figures.items()}
