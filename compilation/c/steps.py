"""What calls are lowered to: assignments to every element of a view, matrix products, and calls left to torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from habitus.compilation.recorder import Call
from habitus.compilation.views import View

Reduction = Literal["sum", "max", "min"]
Operand = View | float


class UnsupportedError(Exception):
    """This call is to be left to torch."""


@dataclass(frozen=True)
class Assignment:
    """At each index of one shape, which all its views have, `target` gets the value of `formula`."""

    target: View
    formula: str
    """In C, with {0}, {1}, ... for the sources. `real` is double if a view is, and otherwise float."""
    sources: tuple[View, ...] = ()
    reduction: Reduction | None = None
    """How the values are combined that meet in one element of the target, which is then a buffer of its own."""
    gather: int = 0
    """If not 0, the first source is read further on, by this stride times the second."""
    scatter: int = 0
    """If not 0, the target is further on, by this stride times the second source. It is {2} in the formula."""

    @property
    def views(self) -> tuple[View, ...]:
        return self.target, *self.sources

    @property
    def written(self) -> tuple[View, ...]:
        return (self.target,)

    def through(self, views: Sequence[View]) -> "Assignment":
        return replace(self, target=views[0], sources=tuple(views[1:]))


@dataclass(frozen=True)
class Product:
    """All three are [batch, rows, columns]. The target is dense float32."""

    target: View
    left: View
    right: View
    pairs: bool
    """Whether each 32 bits of the factors are two bfloat16, which are neighbours along the axis that is summed."""

    @property
    def views(self) -> tuple[View, ...]:
        return self.target, self.left, self.right

    @property
    def written(self) -> tuple[View, ...]:
        return (self.target,)


@dataclass(frozen=True)
class TorchCall:
    call: Call

    @property
    def views(self) -> tuple[View, ...]:
        return (*views_in([self.call.arguments, [*self.call.options.values()], self.call.result]),)

    @property
    def written(self) -> tuple[View, ...]:
        """Not every operation declares what it changes."""
        return self.views


Step = Assignment | Product | TorchCall


def views_in(value: Any) -> Iterator[View]:
    if isinstance(value, View):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from views_in(item)


def literal(number: float) -> str:
    if not isinstance(number, float):
        return f"({int(number)})"
    return f"((real){repr(number).replace('inf', 'INFINITY').replace('nan', 'NAN')})"


class Steps:
    """Those of one recording, as they are written down."""

    def __init__(self) -> None:
        self.all: list[Step] = []
        self.constants: dict[int, Tensor] = {}
        """By buffer."""
        self._buffers = 0
        self.strays = self.constant(torch.zeros((), dtype=torch.int64))
        """How many indices have been out of range."""

    def new(self, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> View:
        self._buffers += 1
        return View.dense(-self._buffers, shape, dtype)

    def constant(self, tensor: Tensor) -> View:
        view = self.new(tensor.shape, tensor.dtype)
        self.constants[view.buffer] = tensor
        return view

    def assign(self, target: View, formula: str, *operands: Operand, **how: Any) -> View:
        """The operands are broadcast to the target, which is returned."""
        sources: list[View] = []
        terms = []
        for operand in operands:
            terms.append(f"{{{len(sources)}}}" if isinstance(operand, View) else literal(operand))
            sources += [operand.broadcast(target.shape)] if isinstance(operand, View) else []
        if target.size:
            self.all.append(Assignment(target.broadcast(target.shape), formula.format(*terms), (*sources,), **how))
        return target

    def copy(self, target: View, source: Operand) -> View:
        return self.assign(target, "{0}", source)

    def compute(self, formula: str, *operands: Operand, dtype: torch.dtype | None = None) -> View:
        return self.assign(self.new(_common_shape(operands), dtype or real(operands)), formula, *operands)

    def reduce(
        self, how: Reduction, axes: Sequence[int], formula: str, *operands: Operand, dtype: torch.dtype | None = None
    ) -> View:
        """The result keeps those axes, with an extent of 1."""
        shape = _common_shape(operands)
        if 0 in shape:
            raise UnsupportedError
        reduced = {axis % max(1, len(shape)) for axis in axes}
        result = self.new(
            [1 if axis in reduced else extent for axis, extent in enumerate(shape)], dtype or real(operands)
        )
        self.assign(result.broadcast(shape), formula, *operands, reduction=how if result.shape != shape else None)
        return result

    def checked(self, index: View, extent: int, wraps: bool = False) -> View:
        """Indices that are safe to use. Any that was out of range is counted."""
        valid = f"({{0}} >= {-extent * wraps} & {{0}} < {extent})"
        safe = self.compute(f"!{valid} ? 0 : {{0}} < 0 ? {{0}} + {extent} : {{0}}", index, dtype=torch.int64)
        count = self.reduce("sum", range(len(index.shape)), f"!{valid}", index, dtype=torch.int64)
        self.assign(self.strays, "{0} + {1}", self.strays, count.axes([]))
        return safe


def real(operands: Sequence[Operand]) -> torch.dtype:
    """The precision in which to compute with them."""
    double = any(isinstance(operand, View) and operand.dtype == torch.float64 for operand in operands)
    return torch.float64 if double else torch.float32


def _common_shape(operands: Sequence[Operand]) -> tuple[int, ...]:
    shapes = [operand.shape for operand in operands if isinstance(operand, View)]
    rank = max(map(len, shapes), default=0)
    padded = ((1,) * (rank - len(shape)) + shape for shape in shapes)
    return tuple(max(extents) if min(extents) else 0 for extents in zip(*padded, strict=True))
