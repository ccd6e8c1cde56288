"""All that a run learns: the parts of its kinds, and the update that they make together."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
from habitus.learners.parts import Context, Control, Metrics, Moment, Needs, Part, Step
from habitus.networks.distributions import Distribution
from habitus.networks.encoder import Encoder, InputSpec
from habitus.networks.snapshots import freeze

Block = Mapping[str, Mapping[str, Mapping[str, Tensor]]]
"""Columns of shape [batches, rows, ...], by role and by the name that the part gave its request."""


@dataclass(frozen=True)
class Broadcast:
    """Snapshots of the agent at one instant."""

    policies: dict[str, bytes]
    estimators: dict[str, bytes]
    warmup: str
    """The policy that acts during a warm-up."""


class Agent(nn.Module):
    """Knows no kind by name, and nothing of where batches come from."""

    def __init__(self, run: RunSpec, kinds: Mapping[str, Kind], group: Group) -> None:
        """`kinds` is by role, with `control` first."""
        super().__init__()
        self.encoder = Encoder(InputSpec.of(run))
        self._context = Context(run, cast(ControlKind, kinds["control"]), self.encoder, group)
        self._generator = torch.Generator(group.device)
        self._noise_seed = derive_seed(run.seed, "noise")
        self._draws = 0
        self.by_role = nn.ModuleDict()
        for role, kind in kinds.items():
            with self._seeded(role, phase=0):
                if part := kind.build(self._context):
                    self.by_role[role] = part
        self.to(group.device)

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
        self.to(self._context.group.device)

    def learn(self, moment: Moment, needs: Mapping[str, Needs], block: Block, updates: int) -> Metrics:
        """Runs `updates` updates of the parts whose roles are in `needs`."""
        if moment.phase.index == 0 and "control" in needs:
            self._normalise(block["control"])
        metrics: Metrics = {}
        batches: dict[str, dict[str, list[Batch]]] = {}
        for role in needs:
            stacked = {name: Batch.encode(columns, self.encoder) for name, columns in block[role].items()}
            metrics |= _prefixed(role, self.parts[role].observe(moment, stacked))
            batches[role] = {name: batch.unstack() for name, batch in stacked.items()}

        logs: defaultdict[str, list[Tensor]] = defaultdict(list)
        steps: dict[str, Step] = {}

        def log(role: str, name: str, value: Tensor) -> None:
            logs[f"{role}/{name}"].append(value.detach())

        def policy_terms(batch: Batch, policy: Distribution) -> list[Tensor]:
            terms = (self.parts[role].policy_loss(step, batch, policy) for role, step in steps.items())
            return [term for term in terms if term is not None]

        progress = torch.tensor(moment.progress, device=self._context.group.device)
        for index in range(updates):
            # Noise depends on the count of updates alone, so no generator's state ties a run to a device.
            self._generator.manual_seed(self._noise_seed + self._draws)
            self._draws += 1
            for role, wanted in needs.items():
                steps[role] = Step(
                    phase=moment.phase,
                    progress=progress,
                    batches={
                        name: batches[role][name][index // request.every]
                        for name, request in wanted.batches.items()
                        if index % request.every == 0
                    },
                    noise={name: self._noise(*shape) for name, shape in wanted.noise.items()},
                    policy=self.control.distribution,
                    policy_terms=policy_terms,
                    log=partial(log, role),
                )
            for role, step in steps.items():
                self.parts[role].update(step)

        for role in needs:
            metrics |= _prefixed(role, self.parts[role].measure())
        return metrics | {name: torch.stack(values).mean().item() for name, values in logs.items()}

    def take_skipped(self) -> dict[str, int]:
        """By role, the most steps that one of its optimisers has skipped since the last call."""
        skipped: dict[str, int] = {}
        for role, part in self.parts.items():
            for module in part.modules():
                if isinstance(module, Optimiser) and module.skipped:
                    skipped[role] = max(skipped.get(role, 0), int(module.skipped))
                    module.skipped.zero_()
        return skipped

    def broadcast(self) -> Broadcast:
        parts = self.parts.values()
        return Broadcast(
            policies={name: freeze(net) for part in parts for name, net in part.policies().items()},
            estimators={name: freeze(net) for part in parts for name, net in part.estimators().items()},
            warmup=next((name for part in parts if (name := part.warmup_policy())), "control"),
        )

    def get_extra_state(self) -> dict[str, Any]:
        return {"draws": self._draws}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._draws = state["draws"]

    def _noise(self, rows: int, width: int) -> Tensor:
        """This learner's rows of noise that all learners draw alike."""
        group = self._context.group
        share = -(-rows // group.size)
        noise = torch.randn(share * group.size, width, generator=self._generator, device=group.device)
        return noise[group.rank * share : (group.rank + 1) * share]

    def _normalise(self, block: Mapping[str, Mapping[str, Tensor]]) -> None:
        for columns in block.values():
            if VECTOR in columns:
                moments = self.encoder.normaliser.measure(columns[VECTOR].flatten(end_dim=-2))
                self.encoder.normaliser.absorb(*self._context.group.mean([moments]))

    @contextlib.contextmanager
    def _seeded(self, purpose: str, phase: int) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self._context.run.seed, purpose, phase))
            yield


def _prefixed(role: str, metrics: Metrics) -> Metrics:
    return {f"{role}/{name}": value for name, value in metrics.items()}
