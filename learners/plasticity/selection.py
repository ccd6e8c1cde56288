"""What the plasticity methods share: the choice of networks, and a record of where each network began."""

from collections.abc import Callable
from typing import Literal

from torch import Tensor, nn

from habitus.extend import Capability, Context, ControlKind, Kind, Part, PhaseSpec, TrainedNetwork
from habitus.networks.layers import as_buffers


class PlasticityKind(Kind):
    networks: Literal["all", "actor", "critic"] = "all"
    """Which of the control's networks it works on. A policy with a value head counts as the actor."""

    def requires(self, control: ControlKind) -> set[Capability]:
        critic = self.networks == "critic" or (self.networks == "all" and Capability.CRITIC in control.provides())
        return {Capability.CRITIC if critic else Capability.ACTOR}

    def chosen(self, context: Context) -> list[TrainedNetwork]:
        return [network for network in context.networks() if self.networks in ("all", network.role)]


class Anchored(Part):
    """Keeps something of each chosen network as it was when it was new."""

    def __init__(
        self, config: PlasticityKind, context: Context, keep: Callable[[TrainedNetwork], list[Tensor]]
    ) -> None:
        super().__init__()
        self._chosen, self._keep = lambda: config.chosen(context), keep
        self.initial = nn.ModuleDict({network.name: as_buffers(keep(network)) for network in self._chosen()})

    def start_phase(self, phase: PhaseSpec) -> None:
        for network in self._chosen():
            if not network.lasts:
                self.initial[network.name] = as_buffers(self._keep(network))
