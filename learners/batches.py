"""What parts ask of replay, and what they get."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from habitus.core.spaces import NEXT
from habitus.networks.encoder import Encoder
from habitus.replay.views import Stream, View


@dataclass(frozen=True)
class Request:
    """A batch of samples from a table, over all shards and all learners."""

    table: str
    view: View
    size: int
    balanced: bool = False
    """Whether each task is equally likely, and not each row."""
    tasks: tuple[int, ...] | None = None
    """The only tasks to sample."""
    every: int = 1
    """A batch comes with the first update of a block, and then with one in this many."""
    for_control: bool = False
    """Whether it goes to the part's terms in the control's update, and not to an update of the part's own."""

    @property
    def in_order(self) -> bool:
        return isinstance(self.view, Stream)

    def count(self, updates: int) -> int:
        return -(-updates // self.every)


@dataclass(frozen=True)
class Batch:
    """The columns of a view, with the observations encoded too."""

    columns: Mapping[str, Tensor]

    @classmethod
    def encode(cls, columns: Mapping[str, Tensor], encoder: Encoder) -> Self:
        encoded = {"inputs": encoder(columns, columns["task"])}
        if following := {name.removeprefix(NEXT): c for name, c in columns.items() if name.startswith(NEXT)}:
            encoded["next_inputs"] = encoder(following, columns["task"])
        return cls({**columns, **encoded, "task": columns["task"].long()})

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    @property
    def task(self) -> Tensor:
        return self.columns["task"]

    @property
    def inputs(self) -> Tensor:
        return self.columns["inputs"]

    @property
    def next_inputs(self) -> Tensor:
        return self.columns["next_inputs"]

    def unstack(self) -> list["Batch"]:
        """The batches along the leading axis."""
        rows = zip(*map(torch.unbind, self.columns.values()), strict=True)
        return [Batch(dict(zip(self.columns, row, strict=True))) for row in rows]
