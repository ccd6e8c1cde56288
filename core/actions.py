"""Action spaces as plain records, and the one form in which policies choose any of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np

from habitus.core.settings import Settings
from habitus.core.spaces import ArraySpec, KeyPath, as_array, nested, part_at


class ActionLeaf(Settings):
    """One array of a possibly nested action."""

    path: KeyPath = ()
    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    sizes: tuple[int, ...] = ()
    """How many values each of its entries takes. Empty if they are continuous."""
    starts: tuple[int, ...] = ()


class ActionSpec(Settings):
    """A task's actions. `unpack` translates what a policy chooses, which is one of three things.

    A discrete action is an index from 0. A continuous one is numbers in [-1, 1]. A *compound* one is such numbers,
    followed by a one-hot vector for each of its discrete *factors*.
    """

    choices: int = 0
    """How many discrete actions there are; 0 if they are continuous or compound."""
    start: int = 0
    shape: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    sizes: tuple[int, ...] = ()
    """The width of each one-hot vector of a compound action, which is that of the run's widest task."""
    padding: int = 0
    """The numbers of a compound action that only the run's other tasks use."""
    leaves: tuple[ActionLeaf, ...] = ()
    """Empty if the environment takes one Box, or one Discrete that is no factor."""

    @cached_property
    def numbers(self) -> int:
        """How many continuous dimensions a policy chooses."""
        return len(self.low) + self.padding

    @cached_property
    def width(self) -> int:
        return self.choices or self.numbers + sum(self.sizes)

    @property
    def column(self) -> ArraySpec:
        return ArraySpec(dtype="int64") if self.choices else ArraySpec(shape=(self.width,))

    @cached_property
    def factors(self) -> list[range]:
        """For each discrete choice that this task has, where its options lie in the `width`."""
        if self.choices:
            return [range(self.choices)]
        own = [size for leaf in self.leaves for size in leaf.sizes]
        return [range(start, start + size) for start, size in zip(self._starts, own, strict=False)]

    @property
    def lacks(self) -> tuple[int, ...]:
        """The places in a compound action that the task has no use for. A factor that it lacks keeps one option."""
        has = {*range(len(self.low)), *self._starts, *self.options}
        return tuple(place for place in range(self.width) if self.sizes and place not in has)

    @property
    def description(self) -> str:
        sizes = [len(factor) for factor in self.factors]
        if len(sizes) + bool(self.low) > 1:
            return f"actions of {f'{len(self.low)} numbers and ' * bool(self.low)}choices among {sizes}"
        return f"{sizes[0]} discrete actions" if sizes else f"{len(self.low)} continuous actions"

    def among(self, actions: Sequence["ActionSpec"]) -> "ActionSpec":
        """In a form that any of `actions` could have. That is compound, unless all are discrete or all continuous."""
        if all(action.choices for action in actions) or not any(action.factors for action in actions):
            return self
        sizes = zip_longest(*(action.sizes or map(len, action.factors) for action in actions), fillvalue=1)
        plain = ActionLeaf(shape=self.shape)
        if self.choices:
            plain = ActionLeaf(dtype="int64", sizes=(self.choices,), starts=(self.start,))
        return ActionSpec(
            low=self.low,
            high=self.high,
            sizes=tuple(map(max, sizes)),
            padding=max(action.numbers for action in actions) - len(self.low),
            leaves=self.leaves or (plain,),
        )

    def unpack(self, action: np.ndarray) -> Any:
        """The action that the environment takes for a policy's `action`, which may be wider."""
        if self.choices:
            return int(action) + self.start
        if not self.leaves:
            return self.unpack_rows(action[None])[0, ...]
        return nested(
            (leaf.path, int(rows[0]) if leaf.sizes and not leaf.shape else rows[0, ...])
            for leaf, rows in self._arrays(action[None])
        )

    def unpack_rows(self, actions: np.ndarray) -> Any:
        """Likewise, for a batch."""
        if self.choices:
            return actions + self.start
        if not self.leaves:
            return self._scaled(actions).reshape(len(actions), *self.shape)
        return nested((leaf.path, rows) for leaf, rows in self._arrays(actions))

    def split(self, numbers: Any, picks: Any) -> Iterator[tuple[ActionLeaf, Any]]:
        """Deals the columns of two batches, of arrays or of tensors, out to the leaves."""
        for leaf in self.leaves:
            size = math.prod(leaf.shape)
            if leaf.sizes:
                part, picks = picks[:, :size], picks[:, size:]
            else:
                part, numbers = numbers[:, :size], numbers[:, size:]
            yield leaf, part.reshape(part.shape[0], *leaf.shape)

    @cached_property
    def places(self) -> list[list[int]]:
        """`factors` as a table, whose short rows are filled up with their first entry."""
        longest = max(map(len, self.factors), default=0)
        return [[*factor, *[factor[0]] * (longest - len(factor))] for factor in self.factors]

    @cached_property
    def lowest(self) -> list[int]:
        """The value of each factor's first option."""
        return [start for leaf in self.leaves for start in leaf.starts]

    def picks(self, actions: np.ndarray) -> np.ndarray:
        """[rows, factors]: the number of each option that a batch of actions has."""
        if self.choices:
            return actions[:, None]
        return actions[:, self.places].argmax(-1) if self.sizes and self.factors else np.zeros((len(actions), 0), int)

    def forbidden(self, mask: Any, width: int) -> np.ndarray:
        """1 in each place that an environment's mask of legal actions rules out. ValueError if it is no such mask."""
        if isinstance(mask, Mapping):
            mask = [part_at(mask, leaf.path) for leaf in self.leaves if leaf.sizes]
        legal = _flat(mask)
        if len(legal) != len(self.options):
            raise ValueError(f"the action mask has {len(legal)} entries, and the actions have {len(self.options)}")
        if not ((legal == 0) | (legal == 1)).all():
            raise ValueError("the action mask has other values than 0 and 1")
        row = np.zeros(width, np.uint8)
        row[self.options] = legal == 0
        return row

    def has_none(self, forbidden: np.ndarray) -> bool:
        """Whether some factor has no legal option."""
        return bool(forbidden[self.places].all(-1).any())

    def is_forbidden(self, action: np.ndarray, forbidden: np.ndarray) -> bool:
        return bool(forbidden[action] if self.choices else forbidden @ action)

    @cached_property
    def _starts(self) -> list[int]:
        return [*accumulate(self.sizes, initial=self.numbers)][:-1]

    @cached_property
    def options(self) -> list[int]:
        """The places of all its factors, which is the order of a mask."""
        return [place for factor in self.factors for place in factor]

    def _scaled(self, actions: np.ndarray) -> np.ndarray:
        radius, low, high = _scaling(self.low, self.high)
        scaled: np.ndarray = np.minimum(low + (actions[:, : len(low)] + 1) * radius, high)
        return scaled

    def _arrays(self, actions: np.ndarray) -> Iterator[tuple[ActionLeaf, np.ndarray]]:
        for leaf, rows in self.split(self._scaled(actions), self.picks(actions) + self.lowest):
            yield leaf, rows.astype(leaf.dtype)


@cache
def _scaling(low: tuple[float, ...], high: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bottom, top = np.array(low, np.float32), np.array(high, np.float32)
    return (top - bottom) / 2, bottom, top


def _flat(mask: Any) -> np.ndarray:
    """A mask may have a part for each factor, and None for a Box."""
    if isinstance(mask, list | tuple) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flat(part) for part in mask if part is not None])
    return as_array(mask).ravel()
