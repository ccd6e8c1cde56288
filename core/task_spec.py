"""One task as every role knows it, and how what its environment shows becomes a row."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from habitus.core.actions import ActionSpec
from habitus.core.errors import InputError
from habitus.core.settings import Settings
from habitus.core.spaces import (
    FORBIDDEN,
    VECTOR,
    Arrays,
    ObservationSpec,
    as_array,
    nested,
    part_at,
)


class TaskSpec(Settings):
    name: str
    observation: ObservationSpec
    action: ActionSpec
    time_limit: int | None = None
    best_return: float | None = None
    """The highest return there can be, where the task's suite fixes one."""
    levels: int = 0
    """If not 0, training episodes start from the seeds below this."""
    reward_unit: float | None = None
    """The size of a step's reward, where the task's suite fixes one. Otherwise it is measured."""
    drifts: bool = False
    """Whether it changes over the run. A drift that has one value only makes another task of it."""
    mask_source: str | None = None
    """Where its action masks are, if it has any: `method`, `info.KEY` or `observation.KEY`."""
    success: Literal["auto", "any", "last"] = "any"
    """At which of an episode's steps its success is read."""

    @property
    def space(self) -> str:
        """The shape of its observations and actions, in words. Tasks for which it is the same share network inputs."""
        observation, action = self.observation, self.action
        parts = [
            *([f"{observation.vector_width} numbers"] if observation.vectors else []),
            *([f"symbols of {observation.symbol_sizes} values"] if observation.symbols else []),
            *(f"an image of {leaf.shape}" for leaf in observation.own_images),
        ]
        return f"{', '.join(parts)} and {action.description}"

    @property
    def widths(self) -> dict[str, int]:
        """Of the columns that replay pads to those of the run's widest task."""
        return {VECTOR: self.observation.vector_width, "action": self.action.width}

    @property
    def shows_mask(self) -> bool:
        """Whether its action masks are a part of its observations."""
        return bool(self.mask_source and self.mask_source.startswith("observation"))

    def mask_in(self, observation: Any, info: Any = None) -> Any:
        where, *keys = str(self.mask_source).split(".")
        found = observation if where == "observation" else info
        try:
            for key in keys:
                found = found[int(key) if isinstance(found, tuple | list) else key]
        except (KeyError, IndexError, TypeError):
            raise ValueError(f"there is no action mask at {self.mask_source}") from None
        return found

    def pack(self, observation: Any, previous: Arrays | None = None, mask: Any = None) -> Arrays:
        """As `ObservationSpec.pack`, for an observation in which an action is to be taken."""
        row = self.observation.pack(observation, previous)
        if mask is not None:
            row[FORBIDDEN] = self._forbidden(mask)
        return row

    def remember(
        self, row: Arrays, previous: Arrays, action: Any = None, reward: Any = 0, first: Sequence[int] = ()
    ) -> None:
        """As `ObservationSpec.remember`, if the run has a history, with the action as a policy gives it."""
        if self.observation.history:
            vector = np.equal.outer(action, np.arange(self.action.choices)) if self.action.choices else action
            self.observation.remember(row, previous, vector, reward, first)

    def take_in(self, observation: Any, previous: Arrays, mask: Any = None) -> Arrays:
        """Packs an observation that a user has given."""
        with self._explaining("an observation"):
            return self.pack(observation, previous, self._given_mask(observation, mask))

    def take_in_batch(self, observations: Any, previous: Arrays, masks: Any, first: Sequence[int]) -> Arrays:
        """Likewise, a list of them, or a batch as a vector environment has it."""
        leaves = self.observation.leaves
        with self._explaining("a batch of observations"):
            if isinstance(listed := observations, list):
                observations = nested(
                    (leaf.path, as_array([part_at(one, leaf.path) for one in listed])) for leaf in leaves
                )
            rows = len(part_at(observations, leaves[0].path))
            packed = self.observation.pack(observations, previous, rows, first)
            if (masks := self._given_mask(observations, masks)) is not None:
                for row, mask in zip(packed[FORBIDDEN], _rows_of(masks), strict=True):
                    row[:] = self._forbidden(mask)
        return packed

    def _given_mask(self, observation: Any, mask: Any) -> Any:
        if mask is not None and not self.mask_source:
            raise InputError(f"{self.name} was trained without action masks, so it takes none.")
        return self.mask_in(observation) if mask is None and self.shows_mask else mask

    def _forbidden(self, mask: Any) -> np.ndarray:
        forbidden = self.action.forbidden(mask, self.observation.mask_width or self.action.width)
        if self.action.has_none(forbidden):
            raise ValueError("the action mask allows no action")
        return forbidden

    @contextlib.contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError, IndexError, ZeroDivisionError) as error:
            raise InputError(f"that is not {what} of {self.name} ({type(error).__name__}: {error}).") from None


def _rows_of(masks: Any) -> list[Any]:
    if isinstance(masks, Mapping):
        return [dict(zip(masks, row, strict=True)) for row in zip(*map(_rows_of, masks.values()), strict=True)]
    return [*zip(*map(_rows_of, masks), strict=True)] if isinstance(masks, tuple) else [*masks]
