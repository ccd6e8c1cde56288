"""A torso turns a network's inputs into the features that its heads read. A config names it as a network's `kind`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, cast

import torch
from pydantic import BeforeValidator, SerializeAsAny
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.errors import InputError
from habitus.core.registry import Registry
from habitus.core.settings import Auto, Count, Settings
from habitus.networks.layers import Linear, linear, make_orthogonal

TORSOS = Registry("network kind", {"mlp": f"{__name__}:Mlp", "residual": f"{__name__}:Residual"})

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "leaky_relu": functional.leaky_relu,
}


@dataclass(frozen=True)
class TorsoInputs:
    """What a torso reads: rows of `width` numbers."""

    shapes: Mapping[str, tuple[int, ...]]
    """The named parts of a row, in order."""
    members: int | None = None
    """The size of the ensemble, if a built-in torso is to be one."""

    @property
    def width(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def split(self, rows: Tensor) -> dict[str, Tensor]:
        """The parts of these rows by name, each in its own shape."""
        parts = rows.split([*map(math.prod, self.shapes.values())], dim=-1)
        return {name: part.unflatten(-1, shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}


class Torso(nn.Module):
    """In an ensemble, its inputs and features are [members, batch, width]."""

    width: int
    """Of its features."""

    def activations(self, inputs: Tensor) -> list[Tensor]:
        """Those of each hidden layer that it knows of."""
        return [self(inputs)]

    def connections(self) -> list[tuple[Linear, Linear | None]]:
        """For each of those, the layer that feeds it and the one that reads it. None stands for the heads."""
        return []


class NetworkKind(Settings):
    """The settings of one architecture. A subclass adds its own as fields."""

    layered: ClassVar[bool] = False
    """Whether it builds a `Torso` whose weights all lie in linear layers, of which only the first reads the inputs."""

    kind: str
    """The architecture: `mlp`, `residual`, or your own as `module:Class`."""
    hidden: Auto | tuple[Count, ...] = "auto"
    """The widths of its hidden layers. auto: those of `control.hidden`."""

    @property
    def widths(self) -> tuple[int, ...]:
        return () if self.hidden == "auto" else self.hidden

    @abstractmethod
    def build(self, inputs: TorsoInputs) -> nn.Module:
        """A module from [batch, `inputs.width`] to [batch, features]."""

    def decided(self, hidden: tuple[int, ...], layer_norm: bool) -> "NetworkKind":
        """With these in place of `auto`."""
        return self.model_copy(update={"hidden": hidden}) if self.hidden == "auto" else self

    @property
    def weight_count(self) -> int:
        """About how many weights lie between its hidden layers."""
        return sum(a * b for a, b in pairwise(self.widths))

    def check(self) -> None:
        """Raises `InputError` if it cannot be built."""

    def torso(self, inputs: TorsoInputs) -> Torso:
        return cast(Torso, self.build(inputs)) if self.layered else UserTorso(self, inputs)

    def initialise(self, layer: Linear, gain: float) -> None:
        """Draws the weights of a layer, or of a head, again if it has a rule of its own for that."""


class _Layered(NetworkKind):
    layered: ClassVar[bool] = True

    activation: Literal["relu", "tanh", "elu", "gelu", "silu", "leaky_relu"] = "relu"
    """The nonlinearity of each hidden layer."""
    normalisation: Literal["auto", "none", "layer"] = "auto"
    """Whether hidden layers have layer normalisation, which learns no gain or bias. auto: a `residual` network has it,
    and an `mlp` has it if it is a critic and `control.layer_norm` is true."""
    initialisation: Literal["uniform", "orthogonal"] = "uniform"
    """How weights are first drawn. uniform: within ±1/√inputs, as in PyTorch. orthogonal: with a gain of √2 in hidden
    layers, 0.01 in the policy's head and 1 in a value's, and with biases of 0."""

    def decided(self, hidden: tuple[int, ...], layer_norm: bool) -> NetworkKind:
        usual = {"normalisation": "layer" if layer_norm else "none"} if self.normalisation == "auto" else {}
        return super().decided(hidden, layer_norm).model_copy(update=usual)

    def initialise(self, layer: Linear, gain: float) -> None:
        if self.initialisation == "orthogonal":
            make_orthogonal(layer, gain)

    def layer(self, inputs: int, outputs: int, members: int | None) -> Linear:
        self.initialise(layer := linear(inputs, outputs, members), math.sqrt(2))
        return layer

    def normalise(self, hidden: Tensor) -> Tensor:
        return functional.layer_norm(hidden, hidden.shape[-1:]) if self.normalisation == "layer" else hidden

    def activate(self, hidden: Tensor) -> Tensor:
        return _ACTIVATIONS[self.activation](hidden)


class Mlp(_Layered):
    """A multilayer perceptron: a linear layer, any normalisation and an activation for each width."""

    kind: str = "mlp"

    def build(self, inputs: TorsoInputs) -> "MlpTorso":
        return MlpTorso(self, inputs)


class MlpTorso(Torso):
    def __init__(self, kind: Mlp, inputs: TorsoInputs) -> None:
        super().__init__()
        widths = (inputs.width, *kind.widths)
        self._kind, self.width = kind, widths[-1]
        self.layers = nn.ModuleList(kind.layer(*sizes, inputs.members) for sizes in pairwise(widths))

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self.layers:
            inputs = self.activate(layer(inputs))
        return inputs

    def activations(self, inputs: Tensor) -> list[Tensor]:
        outputs = [inputs]
        for layer in self.layers:
            outputs.append(self.activate(layer(outputs[-1])))
        return outputs[1:]

    def activate(self, hidden: Tensor) -> Tensor:
        return self._kind.activate(self._kind.normalise(hidden))

    def connections(self) -> list[tuple[Linear, Linear | None]]:
        layers = cast(list[Linear], list(self.layers))
        return list(zip(layers, [*layers[1:], None], strict=False))


class Residual(_Layered):
    """A linear layer, then x ← x + W₂ f(W₁ norm(x)) for each width, and a norm, as in SimBa (Lee et al., 2025)."""

    expansion: Count = 4
    """How many times wider than a block its inner layer is."""

    def decided(self, hidden: tuple[int, ...], layer_norm: bool) -> NetworkKind:
        return super().decided(hidden, layer_norm=True)

    @property
    def weight_count(self) -> int:
        return sum(2 * self.expansion * width**2 for width in self.widths)

    def check(self) -> None:
        if len(set(self.widths)) != 1:
            raise InputError(
                f"a residual network has one width, and hidden is {list(self.widths)}. Repeat one width for each block."
            )

    def build(self, inputs: TorsoInputs) -> "ResidualTorso":
        return ResidualTorso(self, inputs)


class ResidualTorso(Torso):
    def __init__(self, kind: Residual, inputs: TorsoInputs) -> None:
        super().__init__()
        self._kind, self.width, members = kind, kind.widths[0], inputs.members
        self.embedding = kind.layer(inputs.width, self.width, members)
        self.inner = nn.ModuleList(kind.layer(width, kind.expansion * width, members) for width in kind.widths)
        self.outer = nn.ModuleList(kind.layer(kind.expansion * width, width, members) for width in kind.widths)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._run(inputs)[0]

    def activations(self, inputs: Tensor) -> list[Tensor]:
        return self._run(inputs)[1]

    def connections(self) -> list[tuple[Linear, Linear | None]]:
        return cast(list[tuple[Linear, Linear | None]], list(zip(self.inner, self.outer, strict=True)))

    def _run(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        stream, activations = self.embedding(inputs), []
        for inner, outer in zip(self.inner, self.outer, strict=True):
            activations.append(self._kind.activate(inner(self._kind.normalise(stream))))
            stream = stream + outer(activations[-1])
        return self._kind.normalise(stream), activations


class UserTorso(Torso):
    """Gives a user's module plain rows, in mixed precision too. An ensemble has one such module for each member."""

    def __init__(self, kind: NetworkKind, inputs: TorsoInputs) -> None:
        super().__init__()
        self.kind, self.inputs, self._ensemble = kind, inputs, inputs.members is not None
        self.members = nn.ModuleList(kind.build(replace(inputs, members=None)) for _ in range(inputs.members or 1))
        with torch.no_grad():  # This gives lazy layers their shapes too.
            features, *_ = [member.eval()(torch.zeros(2, inputs.width)) for member in self.members]
        if not (isinstance(features, Tensor) and features.dim() == 2 and len(features) == 2):
            given = f"the shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise InputError(f"for 2 rows of inputs, the module of {kind.kind} gives {given}, and not [2, features].")
        self.width = features.shape[1]
        self.train()

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.dtype == torch.float32:
            return self._run(inputs)
        with torch.autocast(inputs.device.type, inputs.dtype, cache_enabled=False):
            return self._run(inputs)

    def _run(self, inputs: Tensor) -> Tensor:
        if self._ensemble:
            return torch.stack([member(rows) for member, rows in zip(self.members, inputs, strict=True)])
        features: Tensor = self.members[0](inputs.reshape(-1, inputs.shape[-1]))
        return features.view(*inputs.shape[:-1], -1)


def _by_kind(section: Any) -> Any:
    section = {"kind": section} if isinstance(section, str) else section
    if not isinstance(section, dict):
        return section
    name = str(section.get("kind", "mlp"))
    try:
        kind = TORSOS.find(name, NetworkKind)
    except InputError as error:
        raise ValueError(str(error)) from error
    return kind.model_validate({**section, "kind": name if ":" in name else name.lower()})


AnyNetwork = Annotated[SerializeAsAny[NetworkKind], BeforeValidator(_by_kind)]
"""A setting that names a network's kind, alone or with that kind's settings."""
