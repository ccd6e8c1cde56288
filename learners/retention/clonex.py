"""ClonEx (Wołczyk et al., 2022): a head for each task, behavioural cloning, and exploring with the best old head."""

from collections.abc import Iterator, Mapping
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.extend import (
    ActingPolicy,
    ActingSpan,
    Batch,
    Boundary,
    Capability,
    Context,
    ControlKind,
    Distribution,
    InputError,
    Metrics,
    Moment,
    Needs,
    Optimiser,
    PhaseSpec,
    Policy,
    Recalled,
    Request,
    RunSpec,
    Step,
    TrainedNetwork,
)
from habitus.learners.retention.by_task import ByTaskKind, ByTaskRetainer
from habitus.learners.retention.cloning import MEMORY, CloningKind, Rememberer
from habitus.networks.distributions import one_hot


class ClonexConfig(ByTaskKind, CloningKind):
    """ClonEx-SAC: actor and critics have a head for each task, old heads are cloned, and the best of them explores."""

    def requires(self, control: ControlKind) -> set[Capability]:
        return super().requires(control) | {Capability.LASTING_CONTROL}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if control.policy_spec(run).std == "learned" and run.action.numbers:
            raise InputError("each head gives its own standard deviation. Set control.state_dependent_std to true.")

    def build(self, context: Context) -> "Clonex":
        return Clonex(self, context)


class Clonex(ByTaskRetainer, Rememberer):
    """The control's networks have the present task's heads, and the others wait here."""

    def __init__(self, config: ClonexConfig, context: Context) -> None:
        super().__init__(config, context)
        self._config, self._best = config, list[int]()
        self._policies: dict[int, Policy] = {}
        self.heads = nn.ParameterList(torch.zeros(len(context.run.tasks), *own.shape) for _, own in self._live_heads())
        """By task. The first two are the weight and the bias of the action head."""
        settings = context.control.optimiser.model_copy(update={"weight_decay": 0.0, "schedule": "constant"})
        self.optimiser = Optimiser(context.group, ([*self.heads][:2], context.control.learning_rate), settings=settings)

    def start_phase(self, phase: PhaseSpec) -> None:
        super().start_phase(phase)
        self._best, known = [], [task for task in self.present if task in self.learned]
        fresh = {own: values for network in self._context.networks() for own, values in network.fresh().items()}
        for (network, own), stored in zip(self._live_heads(), self.heads, strict=True):
            network.overwrite(own, stored[known[0]] if known else fresh[own])

    def needs(self, moment: Moment) -> Needs:
        if not (self.earlier and moment.rows[MEMORY]):
            return Needs()
        size, tasks = self._config.batch_size, tuple(self.earlier)
        return Needs({"old": Request(MEMORY, Recalled(), size, balanced=True, tasks=tasks, for_control=True)})

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        earned = {task: fmean(its.values()) for task in self.earlier if (its := moment.earnings.get(_head(task)))}
        self._best = sorted(earned, key=earned.__getitem__)[-1:]
        return {}

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        if (old := step.batches.get("old")) is None:
            return None
        features = self._context.policy().features(old.inputs)[0]
        self.optimiser.minimise(self._kl(old, features.detach()))
        kl = self._kl(old, features)
        step.log("cloning_loss", kl)
        return self._config.weight * kl

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        yield from super().consolidate(boundary)
        self.memory_bytes += sum(stored.nbytes for stored in self.heads)
        with torch.no_grad():
            for (_, own), stored in zip(self._live_heads(), self.heads, strict=True):
                stored[self.present] = own
            for moments in self.optimiser.moments().values():  # Or Adam would go on moving the heads that were here.
                moments[0][self.present] = 0

    def acting_spans(self, phase: PhaseSpec) -> list[ActingSpan]:
        """The old heads share the warm-up of a new task, and the best then plays for as long again."""
        steps, tasks = self._context.control.pacing(self._context.run, phase).warmup_steps, self.earlier
        if tasks != self.learned or not 0 < len(tasks) <= steps:
            return []
        each = steps // len(tasks)
        spans = [ActingSpan(_head(task), at * each, (at + 1) * each, _head(task)) for at, task in enumerate(tasks)]
        return [ActingSpan(_head(task), steps, 2 * steps) for task in self._best] or spans

    def players(self) -> dict[str, ActingPolicy]:
        return super().players() | {_head(task): self.policy_of(task) for task in self.earlier}

    @torch.no_grad()
    def policy_of(self, task: int) -> Policy:
        live = self._context.policy()
        if task not in self._policies:
            with torch.random.fork_rng(devices=[]):
                self._policies[task] = live.untrained().to(self._context.group.device)
            for name, module in live.named_children():
                if module is not live.head:
                    setattr(self._policies[task], name, module)
        head = self._policies[task].head
        for own, values in ((head.weight, self.heads[0][task]), (head.bias, self.heads[1][task])):
            own.copy_(values)
        for own, values in zip(head.buffers(), live.head.buffers(), strict=True):
            own.copy_(values)
        return self._policies[task]

    def _live_heads(self) -> list[tuple[TrainedNetwork, Tensor]]:
        networks = sorted(self._context.networks(), key=lambda network: network.module is not self._context.policy())
        return [(its, own) for its in networks for layer in its.module.readers() for own in (layer.weight, layer.bias)]

    def _kl(self, old: Batch, features: Tensor) -> Tensor:
        """Of each row, under its own task's head."""
        live, weights, biases = self._context.policy(), self.heads[0], self.heads[1]
        each = functional.linear(features, weights.flatten(0, 1), biases.flatten()).unflatten(-1, biases.shape)
        outputs = (each * one_hot(old.task, len(biases))[..., None]).sum(-2)
        now = live.head.from_outputs(outputs).masked(live.preprocessor.available(old.inputs))
        return self.remembered(old).kl(now).mean()


def _head(task: int) -> str:
    return f"head {task}"
