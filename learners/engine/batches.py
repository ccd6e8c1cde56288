"""What parts ask of replay, and what they get."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from habitus.core.settings import Settings, Share
from habitus.core.spaces import NEXT
from habitus.networks.preprocessor import Preprocessor
from habitus.replay.views import EACH, Episodes, Stream, View

IMPORTANCE = "importance"
"""In a batch that is drawn by priority, the column with each row's weight."""
_REPLAYED = "replayed"


class Priorities(Settings):
    exponent: Share = 0.0
    """The exponent α of prioritised replay: a transition is drawn in proportion to its last TD error to this power.
    0: all are alike. Ape-X has 0.6."""
    correction: Share = 0.4
    """The exponent β of the importance weights in the critics' loss. At 1, they undo the bias of the priorities."""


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
    """A batch comes with one in this many of the run's updates."""
    for_control: bool = False
    """Whether it goes to the part's terms in the control's update, and not to an update of the part's own."""
    priorities: Priorities | None = None
    """Only for the control's own transitions."""

    def __post_init__(self) -> None:
        if isinstance(self.view, type):
            raise TypeError(
                f"a request takes an instance of a view, such as {self.view.__name__}(...), and not its class"
            )

    @property
    def in_order(self) -> bool:
        return isinstance(self.view, Stream | Episodes)

    def count(self, updates: int) -> int:
        """The most batches that so many updates in a row can take."""
        return -(-updates // self.every)


@dataclass(frozen=True)
class Batch:
    """The columns of a view, with the observations encoded too."""

    columns: Mapping[str, Tensor]

    @classmethod
    def encode(cls, columns: Mapping[str, Tensor], preprocessor: Preprocessor) -> Self:
        encoded = {"inputs": preprocessor(columns, columns["task"])}
        if following := _under(NEXT, columns):
            encoded["next_inputs"] = preprocessor(following, columns["task"])
        if each := _under(EACH, columns):
            encoded |= {EACH + name: column for name, column in cls.encode(each, preprocessor).columns.items()}
        return cls({**columns, **encoded, "task": columns["task"].long()})

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.columns:
            raise KeyError(f"the batch has no column {name}, but {', '.join(self.columns)}")
        return self.columns[name]

    @property
    def task(self) -> Tensor:
        return self.columns["task"]

    @property
    def inputs(self) -> Tensor:
        return self.columns["inputs"]

    @property
    def next_inputs(self) -> Tensor:
        return self["next_inputs"]

    @property
    def replayed(self) -> Tensor | None:
        """True at the rows that `mixed` has brought in, if it has."""
        return self.columns.get(_REPLAYED)

    def following(self, name: str) -> Tensor:
        """A column of the observation after each transition."""
        return self.columns[NEXT + name]

    @property
    def steps(self) -> "Batch | None":
        """If it is of `stepwise` transitions, all the steps that they sum, as rows."""
        each = _under(EACH, self.columns)
        return Batch({name: column.flatten(0, 1) for name, column in each.items()}) if each else None

    def stepwise(self, length: int) -> "Batch":
        """Its one-step transitions, as the first of `length` steps, of which the others weigh nothing."""
        each = {name: column[:, None].expand(-1, length, *column.shape[1:]) for name, column in self.columns.items()}
        each["weight"] = (torch.arange(length, device=self.task.device) == 0).float().expand_as(each["task"])
        return Batch({**self.columns, **{EACH + name: column for name, column in each.items()}})

    def mixed(self, old: "Batch", append: bool) -> "Batch":
        """`old` after its rows, or in place of its last. Where it lacks a column, its rows repeat old ones."""
        if EACH + "weight" in self.columns:
            old = old.stepwise(self[EACH + "weight"].shape[1])
        kept = len(self.task) if append else max(0, len(self.task) - len(old.task))
        order = torch.arange(kept + len(old.task), device=self.task.device)
        columns = {
            name: torch.cat([self[name][:kept], column])
            if name in self.columns
            else column[(order - kept) % len(column)]
            for name, column in old.columns.items()
        }
        return Batch({**columns, _REPLAYED: order >= kept})

    def unstack(self) -> list["Batch"]:
        """The batches along the leading axis."""
        rows = zip(*map(torch.unbind, self.columns.values()), strict=True)
        return [Batch(dict(zip(self.columns, row, strict=True))) for row in rows]


def _under(prefix: str, columns: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): column for name, column in columns.items() if name.startswith(prefix)}
