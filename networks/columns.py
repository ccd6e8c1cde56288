"""Progressive networks (Rusu et al., 2016): a column for each phase, which reads the frozen columns before it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.settings import Settings
from habitus.networks.by_task import Dispatching
from habitus.networks.policies import Policy, PolicySpec
from habitus.networks.preprocessor import Preprocessor
from habitus.networks.torsos import MlpTorso


class ColumnSpec(PolicySpec):
    columns: int = 0
    """How many earlier columns it can read."""

    def build(self, preprocessor: Preprocessor | None = None) -> "Column":
        return Column(self, preprocessor)


class Column(Policy):
    """Each hidden layer of the earlier columns feeds this one's next layer, by weights that start at 0."""

    spec_type = ColumnSpec
    spec: ColumnSpec
    torso: MlpTorso

    def __init__(self, spec: ColumnSpec, preprocessor: Preprocessor | None = None) -> None:
        super().__init__(spec, preprocessor)
        self.earlier: tuple[Column, ...] = ()
        """A tuple, so that their weights do not count among this one's."""
        widths = pairwise((*spec.network.widths, self.torso.width))
        self.laterals = nn.ParameterList(torch.zeros(above, spec.columns * below) for below, above in widths)

    def features(
        self, inputs: Tensor, noise: Tensor | None = None, first: Tensor | None = None, stored: Tensor | None = None
    ) -> tuple[Tensor, None]:
        return self._layers(inputs)[-1], None

    def activations(self, inputs: Tensor, action: Tensor) -> list[Tensor]:
        return self._layers(inputs)[:-1]

    def layers_at(self, inputs: Tensor, beside: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        """Its hidden layers, and last what its head reads. `beside` has the same of each earlier column."""
        layers = self.torso.layers
        outputs = [self.torso.activate(layers[0](self._torso_inputs(inputs)))]
        for index, weight in enumerate(self.laterals):
            last = index + 1 == len(layers)
            total = outputs[-1] if last else layers[index + 1](outputs[-1])
            if beside:
                read = torch.cat([column[index] for column in beside], dim=-1)
                total = total + functional.linear(read, weight[:, : read.shape[-1]].to(read.dtype))
            outputs.append(total.float() if last else self.torso.activate(total))
        return outputs

    def _layers(self, inputs: Tensor) -> list[Tensor]:
        with torch.no_grad():
            beside = activations(self.earlier, inputs)
        return self.layers_at(inputs, beside)


def activations(columns: Sequence[Column], inputs: Tensor) -> list[list[Tensor]]:
    outputs: list[list[Tensor]] = []
    for column in columns:
        outputs.append(column.layers_at(inputs, outputs))
    return outputs


class ColumnsSpec(Settings):
    columns: tuple[ColumnSpec, ...]
    by_task: dict[int, int]
    """The column that acts on a task, where that is not the last."""


class Columns(Dispatching):
    spec_type = ColumnsSpec
    spec: ColumnsSpec

    def __init__(self, spec: ColumnsSpec, columns: Sequence[Column] = ()) -> None:
        super().__init__(spec)
        self.columns = nn.ModuleList(columns or map(Column, spec.columns))

    def place_of(self, task: int) -> int:
        return self.spec.by_task.get(task, len(self.columns) - 1)

    def outputs(
        self, places: set[int], observation: Mapping[str, Tensor], task: Tensor
    ) -> dict[int, dict[str, Tensor]]:
        columns = cast(list[Column], list(self.columns))[: max(places) + 1]
        inputs = columns[-1].preprocessor(observation, task)
        features = [layers[-1] for layers in activations(columns, inputs)]
        return {place: columns[place].outputs(features[place], inputs) for place in places}
