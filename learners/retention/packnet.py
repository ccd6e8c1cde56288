"""PackNet (Mallya and Lazebnik, 2018), on the policy, as in Continual World (Wołczyk et al., 2021)."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from habitus.extend import (
    EXPERIENCE,
    Auto,
    Boundary,
    Capability,
    Context,
    ControlKind,
    Count,
    InputError,
    Metrics,
    Natural,
    Needs,
    Optimiser,
    PhaseSpec,
    Policy,
    Request,
    Rows,
    RunSpec,
    Share,
    Step,
    TrainedNetwork,
)
from habitus.learners.retention.by_task import ByTaskKind, ByTaskRetainer
from habitus.networks.layers import as_buffers

_FREE = 0


class PacknetConfig(ByTaskKind):
    """PackNet: each phase keeps its largest weights, which are then frozen, and leaves the rest to later ones."""

    keep: Auto | Annotated[Share, Field(gt=0)] = "auto"
    """The share of each layer's free weights that a phase keeps. auto: as many for each phase of the config."""
    final_updates: Natural = 2000
    """The number of updates in which the pruned policy learns to do what the whole one did."""
    batch_size: Count = 128
    """The number of the phase's states in each of those, over all learners."""

    def excludes(self, control: ControlKind) -> set[Capability]:
        return super().excludes(control) | {Capability.CHOSEN_CONTROL, Capability.VARIATIONAL_POLICY}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if not control.network.layered:
            raise InputError(f"it cannot tell what {control.network.kind} learns. Use an mlp or a residual network.")

    def build(self, context: Context) -> "Packnet":
        return Packnet(self, context)


class Packnet(ByTaskRetainer):
    """Weight matrices are shared out. Each task has its own head, biases and norms."""

    uses: Tensor
    """[tasks, 1 + phases]: whether a task's policy has the weights of an owner."""
    usable: Tensor
    """The same, of this phase's policy."""

    def __init__(self, config: PacknetConfig, context: Context) -> None:
        super().__init__(context)
        self._config, tasks = config, len(context.run.tasks)
        self._policies: dict[int, Policy] = {}
        self.pruned = context.new_policy()
        shared, own = _split(self.pruned)
        self.packed = as_buffers(map(torch.zeros_like, shared))
        self.owners = as_buffers(torch.zeros_like(matrix, dtype=torch.int32) for matrix in shared)
        """For each weight, one more than the phase that has kept it."""
        self.own = as_buffers(torch.zeros(tasks, *weight.shape) for weight in own)
        self.register_buffer("uses", torch.zeros(tasks, 1 + len(context.run.phases), dtype=torch.bool))
        self.register_buffer("usable", torch.zeros(1 + len(context.run.phases), dtype=torch.bool))
        self.optimiser = Optimiser(context.group, ([*shared, *own], context.control.learning_rate))

    @torch.no_grad()
    def start_phase(self, phase: PhaseSpec) -> None:
        """A task that comes back starts as it was. A new one has all the frozen weights, and a new head."""
        last = self.present[0]
        super().start_phase(phase)
        self._policies.clear()
        known, live = [task for task in self.present if task in self.learned], self._context.policy()
        self.usable.copy_(self.uses[known[0]] if known else torch.ones_like(self.usable))
        (actor,) = (network for network in self._context.networks() if network.module is live)
        start = self._weights(self.usable, known[0] if known else last)
        fresh = {} if known else actor.fresh()
        for weight, values in zip([weight for part in _split(live) for weight in part], start, strict=True):
            actor.overwrite(weight, fresh[weight] if fresh and weight in set(live.head.parameters()) else values)

    def transform_gradients(
        self, step: Step, network: TrainedNetwork, gradients: Mapping[Tensor, Tensor]
    ) -> Mapping[Tensor, Tensor] | None:
        if network.module is not self._context.policy():
            return None
        layers = zip(_split(self._context.policy())[0], self.owners.buffers(), strict=True)
        return {matrix: gradients[matrix] * (owners == _FREE) for matrix, owners in layers}

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        self._prune()
        if boundary.counts(EXPERIENCE):
            needs = Needs({"states": Request(EXPERIENCE, Rows(), self._config.batch_size)})
            yield from boundary.train(self, needs, self._config.final_updates)
        shared, own = ([weight.detach() for weight in part] for part in _split(self.pruned))
        for matrix, packed, owners in zip(shared, self.packed.buffers(), self.owners.buffers(), strict=True):
            packed.copy_(matrix.where(owners == self.phase + 1, packed))
        for weight, stored in zip(own, self.own.buffers(), strict=True):
            stored[self.present] = weight
        self.uses[self.present] = self.usable & (
            torch.arange(len(self.usable), device=self.uses.device) <= self.phase + 1
        )
        self.memory_bytes = sum(its.nbytes for held in (self.packed, self.owners, self.own) for its in held.buffers())

    def update(self, step: Step) -> None:
        inputs = step.batches["states"].inputs
        with torch.no_grad():
            whole = self._context.policy().distribution(inputs)
        kl = whole.kl(self.pruned.distribution(inputs)).mean()
        self.optimiser.minimise(kl)
        self._hold()
        step.log("cloning_loss", kl)

    @torch.no_grad()
    def policy_of(self, task: int) -> Policy:
        if task not in self._policies:
            with torch.random.fork_rng(devices=[]):
                policy = self._policies[task] = self.pruned.untrained().to(self._context.group.device)
            policy.load_state_dict(self.pruned.state_dict())
            weights = [weight for part in _split(policy) for weight in part]
            torch._foreach_copy_(weights, self._weights(self.uses[task], task))
        return self._policies[task]

    def _weights(self, usable: Tensor, task: int) -> list[Tensor]:
        """In the order of `_split`."""
        layers = zip(self.packed.buffers(), self.owners.buffers(), strict=True)
        return [*(packed * usable[owners] for packed, owners in layers), *(own[task] for own in self.own.buffers())]

    @torch.no_grad()
    def _prune(self) -> None:
        keep = self._config.keep
        share = 1 / (len(self._context.run.phases) - self.phase) if keep == "auto" else keep
        if not any((owners == _FREE).any() for owners in self.owners.buffers()):
            self._context.warn("packnet had no free weights for this phase. Give it a lower retention.keep.")
        self.pruned.load_state_dict(self._context.policy().state_dict())
        for matrix, owners in zip(_split(self.pruned)[0], self.owners.buffers(), strict=True):
            free = owners == _FREE
            largest = matrix.abs().where(free, -1).flatten().topk(math.ceil(share * int(free.sum()))).indices
            owners.view(-1)[largest] = self.phase + 1
        self.usable[self.phase + 1] = True
        self._hold()

    @torch.no_grad()
    def _hold(self) -> None:
        """Undoes what has been done to any weight but those that this phase keeps."""
        layers = zip(_split(self.pruned)[0], self.packed.buffers(), self.owners.buffers(), strict=True)
        for matrix, packed, owners in layers:
            usable = self.usable.index_select(0, owners.flatten()).view_as(owners)
            matrix.copy_(matrix.where(owners == self.phase + 1, packed * usable))


def _split(policy: Policy) -> tuple[list[Tensor], list[Tensor]]:
    """The parameters that tasks share, and those of which each has its own."""
    named = policy.acting_parameters()
    shared = {name: weight for name, weight in named.items() if weight.dim() > 1 and not name.startswith("head.")}
    return [*shared.values()], [weight for name, weight in named.items() if name not in shared]
