"""Functions of a state and an action: critics, and what evaluation compares with returns."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, Literal, Self, cast

import torch
from torch import Tensor, nn

from habitus.core.actions import ActionSpec
from habitus.networks.convolutions import convolutions_for
from habitus.networks.heads import action_vector
from habitus.networks.layers import EnsembleLinear, Linear
from habitus.networks.network import Network
from habitus.networks.preprocessor import InputSpec
from habitus.networks.snapshots import Portable
from habitus.networks.torsos import NetworkKind, TorsoInputs


class Critic(Network):
    """An ensemble of value functions. A discrete action picks among the outputs, and any other is an input."""

    role: ClassVar[Literal["actor", "critic"]] = "critic"
    in_reward_units = True
    """Whether its outputs are to be rescaled when those units change. Logits are not."""
    other_factors: Tensor
    """For each option of a compound action, 1 in the places that are not of its factor."""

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
        if action.sizes:
            own = torch.block_diag(torch.zeros(0, action.numbers), *(torch.ones(size, size) for size in action.sizes))
            self.register_buffer("other_factors", 1 - own, persistent=False)

    def forward(self, inputs: Tensor, action: Tensor | None = None) -> Tensor:
        """[members, batch, outputs], for [batch, ...] inputs and actions."""
        if self._action.choices:
            assert action is not None
            return (self.of_each_action(inputs) * action_vector(self._action, action)[..., None]).sum(-2)
        if self._action.sizes and action is not None and action.requires_grad:
            return self._values_of_options(inputs, action)
        return self._values(inputs, action)

    def of_each_action(self, inputs: Tensor) -> Tensor:
        """[members, batch, actions, outputs], for discrete actions."""
        return self._values(inputs, None).unflatten(-1, (self._action.choices, -1))

    def features(self, inputs: Tensor, action: Tensor | None = None) -> Tensor:
        """[members, batch, width], which its head reads."""
        features: Tensor = self.torso(self._torso_inputs(self._encoded(inputs), action)).float()
        return features

    @torch.no_grad()
    def rescale(self, factor: Tensor) -> None:
        """Multiplies every value that it gives."""
        self.head.weight.mul_(factor)
        self.head.bias.mul_(factor)

    def untrained(self) -> Self:
        return cast(Self, self._build())

    def activations(self, inputs: Tensor, action: Tensor) -> list[Tensor]:
        return self.torso.activations(self._torso_inputs(self._encoded(inputs), action))

    def readers(self) -> list[Linear]:
        return [self.head]

    def _values(self, inputs: Tensor, action: Tensor | None) -> Tensor:
        return self._read(self._encoded(inputs), action)

    def _values_of_options(self, inputs: Tensor, action: Tensor) -> Tensor:
        """The gradient in an option's place is the value of the action with that option, and its other factors kept.

        That is the local expectation gradient (Titsias and Lázaro-Gredilla, 2015). The network's own slope there would
        say nothing, since it has only ever seen 0 and 1.
        """
        rows, count = self._encoded(inputs), len(self.other_factors)
        numbers, options = action.split([self._action.numbers, count], dim=-1)
        values = self._read(
            rows, torch.cat([numbers, options.detach()], dim=-1) if numbers.shape[-1] else options.detach()
        )
        with torch.no_grad():
            own = torch.eye(self._action.width, device=action.device)[-count:]
            others = (action[:, None] * self.other_factors + own).flatten(0, 1)
            each = self._read(rows[:, None].expand(-1, count, -1).flatten(0, 1), others).unflatten(1, (-1, count))
        return values + (each * (options - options.detach())[..., None]).sum(-2)

    def _encoded(self, inputs: Tensor) -> Tensor:
        rows: Tensor = self.convolutions(inputs.to(self.precision))
        return rows

    def _read(self, rows: Tensor, action: Tensor | None) -> Tensor:
        values: Tensor = self.head(self.torso(self._torso_inputs(rows, action)).float())
        return values

    def _torso_inputs(self, rows: Tensor, action: Tensor | None) -> Tensor:
        if self._action.width and not self._action.choices:
            assert action is not None
            rows = torch.cat([action.to(self.precision), rows], dim=-1)
        return rows.expand(self._members, -1, -1)


class ValueEstimator(Portable):
    """Predicts a discounted return. Evaluation logs the prediction beside the real one."""

    discount: float

    def forward(self, observation: Mapping[str, Tensor], task: Tensor, action: Tensor) -> Tensor:
        raise NotImplementedError
