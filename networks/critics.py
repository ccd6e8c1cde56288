"""Functions of a state and an action: critics, and what evaluation compares with returns."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, Literal, Self, cast

import torch
from torch import Tensor, nn

from habitus.core.spaces import ActionSpec
from habitus.networks.convolutions import convolutions_for
from habitus.networks.heads import action_vector
from habitus.networks.layers import EnsembleLinear, Linear
from habitus.networks.network import Network
from habitus.networks.preprocessor import InputSpec
from habitus.networks.snapshots import Portable
from habitus.networks.torsos import NetworkKind, TorsoInputs


class Critic(Network):
    """An ensemble of value functions. A continuous action is an input; a discrete one picks among the outputs."""

    role: ClassVar[Literal["actor", "critic"]] = "critic"
    in_reward_units = True
    """Whether its outputs are to be rescaled when those units change. Logits are not."""

    def __init__(
        self, inputs: int | InputSpec, action: ActionSpec, network: NetworkKind, *, outputs: int = 1, members: int = 1
    ) -> None:
        """Given the spec of its inputs, and not their width, it has the run's convolutions, which members share.

        With an empty `action`, its values are those of the state alone.
        """
        super().__init__()
        self._action, self._members = action, members
        self._build = partial(type(self), inputs, action, network, outputs=outputs, members=members)
        self.convolutions = nn.Identity() if isinstance(inputs, int) else convolutions_for(inputs)
        shapes = {"inputs": (inputs,)} if isinstance(inputs, int) else inputs.torso_shapes()
        if action.width and not action.choices:
            shapes = {"/action" if "action" in shapes else "action": (action.width,), **shapes}
        self.torso = network.torso(TorsoInputs(shapes, members))
        self.head = EnsembleLinear(members, self.torso.width, outputs * (action.choices or 1))
        network.initialise(self.head, gain=1.0)

    def forward(self, inputs: Tensor, action: Tensor | None = None) -> Tensor:
        """[members, batch, outputs], for [batch, ...] inputs and actions."""
        if self._action.choices:
            assert action is not None
            return (self.of_each_action(inputs) * action_vector(self._action, action)[..., None]).sum(-2)
        return self._values(inputs, action)

    def of_each_action(self, inputs: Tensor) -> Tensor:
        """[members, batch, actions, outputs], for discrete actions."""
        return self._values(inputs, None).unflatten(-1, (self._action.choices, -1))

    @torch.no_grad()
    def rescale(self, factor: Tensor) -> None:
        """Multiplies every value that it gives."""
        self.head.weight.mul_(factor)
        self.head.bias.mul_(factor)

    def untrained(self) -> Self:
        return cast(Self, self._build())

    def activations(self, inputs: Tensor, action: Tensor) -> list[Tensor]:
        return self.torso.activations(self._torso_inputs(inputs, action))

    def readers(self) -> list[Linear]:
        return [self.head]

    def _values(self, inputs: Tensor, action: Tensor | None) -> Tensor:
        values: Tensor = self.head(self.torso(self._torso_inputs(inputs, action)).float())
        return values

    def _torso_inputs(self, inputs: Tensor, action: Tensor | None) -> Tensor:
        rows: Tensor = self.convolutions(inputs.to(self.precision))
        if self._action.width and not self._action.choices:
            assert action is not None
            rows = torch.cat([action.to(self.precision), rows], dim=-1)
        return rows.expand(self._members, -1, -1)


class ValueEstimator(Portable):
    """Predicts a discounted return. Evaluation logs the prediction beside the real one."""

    discount: float

    def forward(self, observation: Mapping[str, Tensor], task: Tensor, action: Tensor) -> Tensor:
        raise NotImplementedError
