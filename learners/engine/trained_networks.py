"""The control's actor and critics as other parts see them: with their optimiser's state and their target networks."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from habitus.learners.engine.batches import Batch
from habitus.learners.engine.optimiser import Optimiser
from habitus.networks.dropout import VariationalLinear
from habitus.networks.layers import Linear, matrix
from habitus.networks.network import Network


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    name: str
    """`actor` or `critic`, with a number from the second of either on."""
    module: Network
    optimiser: Optimiser
    lasts: bool
    """Whether each phase goes on with the weights of the one before."""
    _seeded: Callable[[str], AbstractContextManager[None]]
    _inputs: Callable[[Batch], Tensor]

    @property
    def role(self) -> str:
        return self.module.role

    @property
    def parameters(self) -> list[Tensor]:
        """Those that are trained, but for the deviations of variational weights."""
        deviations = {layer.log_std for layer in self.module.modules() if isinstance(layer, VariationalLinear)}
        return [weight for weight in self.module.parameters() if weight.requires_grad and weight not in deviations]

    @property
    def hidden_layers(self) -> list["HiddenLayer"]:
        """One for each of its `activations`, unless its torso is a user's."""
        connections = self.module.torso.connections()
        return [
            HiddenLayer(self, feeder, [reader] if reader else self.module.readers()) for feeder, reader in connections
        ]

    def fresh(self) -> dict[Tensor, Tensor]:
        """For each parameter, values that are drawn as its first ones were. Every learner draws the same."""
        with self._seeded(f"fresh {self.name}"):
            drawn: dict[Tensor, Tensor] = dict(
                zip(self.module.parameters(), self.module.untrained().parameters(), strict=True)
            )
        return {weight: drawn[weight].detach().to(weight.device, non_blocking=True) for weight in self.parameters}

    @torch.no_grad()
    def overwrite(self, parameter: Tensor, values: Tensor | float, where: Tensor | None = None) -> None:
        """Sets a parameter, or the entries of a mask. Target networks get the same, and Adam forgets those entries."""
        where = torch.ones_like(parameter, dtype=torch.bool) if where is None else where
        place = next(at for at, other in enumerate(self.module.parameters()) if other is parameter)
        for tensor in (parameter, *([*target.parameters()][place] for target in self.module.targets)):
            tensor.copy_(torch.where(where, values, tensor))
        for moment in self.optimiser.moments().get(parameter, ()):
            moment.masked_fill_(where, 0)

    def reset(self) -> None:
        """Draws all its weights again."""
        for parameter, values in self.fresh().items():
            self.overwrite(parameter, values)
        if self.optimiser.moments().keys() <= set(self.parameters):
            self.optimiser.steps.zero_()

    @torch.no_grad()
    def activations(self, batch: Batch) -> list[Tensor]:
        """Those of its hidden layers on single steps, each as [(members,) rows, units]."""
        self.module.eval()
        try:
            return [layer.float() for layer in self.module.activations(self._inputs(batch), batch["action"])]
        finally:
            self.module.train()


@dataclass(frozen=True, eq=False)
class HiddenLayer:
    """The weights into and out of a layer's units. A mask of `units` is [(members,) units]."""

    _network: TrainedNetwork
    _feeder: Linear
    _readers: list[Linear]

    @property
    def incoming(self) -> Tensor:
        """[(members,) units, inputs]."""
        return matrix(self._feeder)

    @property
    def outgoing(self) -> Tensor:
        """[(members,) outputs, units]."""
        return torch.cat([*map(matrix, self._readers)], dim=-2)

    def redraw(self, units: Tensor, fresh: Mapping[Tensor, Tensor]) -> None:
        """Gives these units the incoming weights and the biases that the network's `fresh()` gave."""
        weight, bias = self._feeder.weight, self._feeder.bias
        self._network.overwrite(weight, fresh[weight], matrix(self._feeder, units[..., None]))
        self._network.overwrite(bias, fresh[bias], units.view(bias.shape))

    def silence(self, units: Tensor) -> None:
        """Sets their outgoing weights to 0."""
        for reader in self._readers:
            self._network.overwrite(reader.weight, 0.0, matrix(reader, units[..., None, :]))


def trained_networks(
    control: nn.Module,
    lasts: Mapping[str, bool],
    seeded: Callable[[str], AbstractContextManager[None]],
    inputs: Callable[[Batch], Tensor],
) -> list[TrainedNetwork]:
    """The networks that the control's optimisers train. `lasts` is by role."""
    optimisers = [module for module in control.modules() if isinstance(module, Optimiser)]
    found, counts = [], Counter[str]()
    for module in (module for module in control.modules() if isinstance(module, Network)):
        for optimiser in [one for one in optimisers if one.moments().keys() & set(module.parameters())][:1]:
            counts[module.role] += 1
            name = module.role + f"_{counts[module.role]}" * (counts[module.role] > 1)
            found.append(TrainedNetwork(name, module, optimiser, lasts[module.role], seeded, inputs))
    return found
