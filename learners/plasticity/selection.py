"""What the plasticity methods share: the choice of networks, and a record of where each network began."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from habitus.extend import (
    Batch,
    Capability,
    Context,
    ControlKind,
    Kind,
    Metrics,
    Moment,
    Part,
    PhaseSpec,
    TrainedNetwork,
)
from habitus.networks.layers import as_buffers


class PlasticityKind(Kind):
    networks: Literal["all", "actor", "critic"] = "all"
    """Which of the control's networks it works on. A policy with a value head counts as the actor."""

    def requires(self, control: ControlKind) -> set[Capability]:
        critic = self.networks == "critic" or (self.networks == "all" and Capability.CRITIC in control.provides())
        return {Capability.CRITIC if critic else Capability.ACTOR}

    def chosen(self, context: Context) -> list[TrainedNetwork]:
        return [network for network in context.networks() if self.networks in ("all", network.role)]

    def warn_if_never(self, context: Context, every: int | None) -> None:
        """`every` is a number of updates, or None for each change of phase."""
        run = context.run
        pacings = [(phase, context.control.pacing(run, phase)) for phase in run.phases]
        updates = sum((phase.steps - p.warmup_steps) * (p.updates_per_step or math.inf) for phase, p in pacings)
        if every is None and len(run.phases) == 1:
            context.warn(f"{self.kind} has no effect, since it works between phases and the run has one.")
        elif every is not None and every >= updates:
            context.warn(
                f"{self.kind} never works on a trained network, since its every is {every:,} and the run makes "
                f"{updates:,.0f} updates. Lower every."
            )


class Anchored(Part):
    """Keeps something of each chosen network as it was when it was new."""

    def __init__(
        self, config: PlasticityKind, context: Context, keep: Callable[[TrainedNetwork], list[Tensor]]
    ) -> None:
        super().__init__()
        self._chosen, self._keep = lambda: config.chosen(context), keep
        self.initial = nn.ModuleDict({network.name: as_buffers(keep(network)) for network in self._chosen()})
        self._new = list(self.initial)
        """The networks that have had no update yet."""

    def start_phase(self, phase: PhaseSpec) -> None:
        self._new += [network.name for network in self._chosen() if not network.lasts]

    @torch.no_grad()
    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        """Only now is it certain that no other part will give a new network other weights to start from."""
        for network in (network for network in self._chosen() if network.name in self._new):
            for kept, tensor in zip(self.initial[network.name].buffers(), self._keep(network), strict=True):
                kept.copy_(tensor)
        self._new = []
        return {}

    def get_extra_state(self) -> dict[str, Any]:
        return {"new": self._new}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._new = state["new"]
