"""L2-init, or regenerative regularisation (Kumar et al., 2023)."""

from torch import Tensor

from habitus.extend import Context, Positive, Step, TrainedNetwork
from habitus.learners.plasticity.selection import Anchored, PlasticityKind
from habitus.losses import squared_distance


class L2InitConfig(PlasticityKind):
    """L2-init: draws each weight towards its initial value."""

    weight: Positive = 1e-3
    """The weight λ of the penalty λ ‖θ − θ₀‖², which is added to each network's loss."""

    def build(self, context: Context) -> "L2Init":
        return L2Init(self, context)


class L2Init(Anchored):
    repeatable = True

    def __init__(self, config: L2InitConfig, context: Context) -> None:
        super().__init__(config, context, lambda network: network.parameters)
        self._weight = config.weight

    def network_loss(self, step: Step, network: TrainedNetwork) -> Tensor | None:
        if network.name not in self.initial:
            return None
        distance = squared_distance(network.parameters, self.initial[network.name].buffers())
        step.log(f"{network.name}/squared_distance", distance)
        return self._weight * distance
