"""Writes a loop as the body of a C function. All extents and strides are constants in it, so it vectorises well."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from habitus.compilation.c.fusion import Loop, jumps
from habitus.compilation.c.steps import Assignment, real
from habitus.compilation.views import View

_STORED = {
    torch.float32: "float",
    torch.float64: "double",
    torch.bfloat16: "uint16_t",
    torch.int64: "int64_t",
    torch.int32: "int32_t",
    torch.uint8: "uint8_t",
    torch.bool: "uint8_t",
}
_COMPUTED = _STORED | {torch.bfloat16: "float", torch.bool: "int"}
_COMBINED = {"sum": "{0} + {1}", "max": "MAX({0}, {1})", "min": "MIN({0}, {1})"}
_NEUTRAL = {
    torch.float32: {"sum": "0", "max": "-INFINITY", "min": "INFINITY"},
    torch.float64: {"sum": "0", "max": "-INFINITY", "min": "INFINITY"},
    torch.int64: {"sum": "0", "max": "INT64_MIN", "min": "INT64_MAX"},
}
_LARGE, _MOST_TASKS = 2**15, 8
"""From so many elements on, a loop is split into tasks that threads can share."""


class Kernel(NamedTuple):
    body: str
    """It may use `task`, and `p`, which has the address of each view."""
    views: list[View]
    tasks: int


def kernels(loop: Loop) -> Iterator[Kernel]:
    """The last is the loop itself. Those before it give its reductions their first values."""
    for each in loop.assignments:
        if each.reduction:
            whole = View.dense(
                each.target.buffer, [len(each.target.span) // each.target.dtype.itemsize], each.target.dtype
            )
            yield from kernels(Loop(Assignment(whole, _NEUTRAL[whole.dtype][each.reduction])))
    stored = [view for view in dict.fromkeys(loop.views) if view.buffer not in loop.private]
    walked = _split(_merged(_ordered(stored)), [view in loop.written for view in stored])
    yield Kernel(_Writer(loop, dict(zip(stored, walked, strict=True))).body(), stored, walked[0].shape[0])


def _ordered(views: Sequence[View]) -> list[View]:
    """With that axis innermost along which the fewest views jump, and that one outermost along which they jump most."""
    shape = views[0].shape
    axes = sorted(range(len(shape)), key=lambda axis: -sum(view.strides[axis] * shape[axis] for view in views))
    inner = min(reversed(axes), key=lambda axis: jumps(views, axis) + 1 / shape[axis], default=None)
    return [view.axes(sorted(axes, key=lambda axis: axis == inner)) for view in views]


def _merged(views: list[View]) -> list[View]:
    """Neighbouring axes become one wherever every view allows it. One axis is always left."""
    for axis in reversed(range(1, len(views[0].shape))):
        if all(view.strides[axis - 1] == view.strides[axis] * view.shape[axis] for view in views):
            extent = math.prod(views[0].shape[axis - 1 : axis + 1])
            views = [view.with_axis(axis, (extent, view.strides[axis])).with_axis(axis - 1) for view in views]
    return views if views[0].shape else [view.unsqueeze(0) for view in views]


def _split(views: list[View], written: Sequence[bool]) -> list[View]:
    """With a new first axis of tasks, of which no two write one element."""
    apart = all(view.strides[0] for view, writes in zip(views, written, strict=True) if writes)
    extent = views[0].shape[0]
    tasks = math.gcd(extent, _MOST_TASKS) if apart and views[0].size >= _LARGE else 1
    share = extent // tasks
    return [view.with_axis(0, (tasks, share * view.strides[0]), (share, view.strides[0])) for view in views]


class _Writer:
    def __init__(self, loop: Loop, walked: dict[View, View]) -> None:
        self._loop, self._walked = loop, walked
        self._pointers = {view: f"p{number}" for number, view in enumerate(walked)}
        self._values: dict[View, str] = {}
        self._before: list[str] = []
        self._inside: list[str] = []
        self._after: list[str] = []
        """The lines around the innermost loop, and in it."""
        self._independent = not any(each.scatter for each in loop.assignments)

    def body(self) -> str:
        for number, assignment in enumerate(self._loop.assignments):
            self._assign(assignment, f"v{number}")
        reduced = {each.target for each in self._loop.assignments if each.reduction or each.scatter}
        for view in dict.fromkeys(self._loop.written):
            if view in self._pointers and view not in reduced:
                value = f"narrow({self._values[view]})" if view.dtype == torch.bfloat16 else self._values[view]
                self._inside.append(f"{self._element(view)} = {value};")
        extents = next(iter(self._walked.values())).shape[1:]
        *outer, inner = (f"for (long i{at} = 0; i{at} < {extent}; i{at}++)" for at, extent in enumerate(extents))
        pointers = (f"{_STORED[v.dtype]} *{name} = (void *)p[{name[1:]}];" for v, name in self._pointers.items())
        pragma = ["#pragma GCC ivdep"] * self._independent
        return "\n".join(
            [*pointers, *outer, "{", *self._before, *pragma, inner, "{", *self._inside, "}", *self._after, "}"]
        )

    def _assign(self, assignment: Assignment, name: str) -> None:
        target, sources = assignment.target, assignment.sources
        further = assignment.gather or assignment.scatter
        shift = f" + {further} * {self._value(sources[1])}" if further else ""
        if assignment.gather:
            terms = [self._load(sources[0], shift)]
        else:
            terms = [*map(self._value, sources), *([self._element(target, shift)] if assignment.scatter else [])]
        formula = assignment.formula.format(*terms).replace("real", _COMPUTED[real(assignment.views)])
        self._inside.append(f"{_COMPUTED[target.dtype]} {name} = ({formula}){' != 0' * (target.dtype == torch.bool)};")
        if assignment.scatter:
            self._inside.append(f"{terms[-1]} = {name};")
        elif how := assignment.reduction:
            element = total = self._element(target)
            if not self._walked[target].strides[-1]:
                total = f"{name}_total"
                self._before.append(f"{_COMPUTED[target.dtype]} {total} = {_NEUTRAL[target.dtype][how]};")
                self._after.append(f"{element} = {_COMBINED[how].format(element, total)};")
            self._inside.append(f"{total} = {_COMBINED[how].format(total, name)};")
        else:
            self._values[target] = name

    def _value(self, view: View) -> str:
        if view not in self._values:
            self._values[view] = name = f"x{self._pointers[view][1:]}"
            lines = self._inside if self._walked[view].strides[-1] else self._before
            lines.append(f"{_COMPUTED[view.dtype]} {name} = {self._load(view)};")
        return self._values[view]

    def _load(self, view: View, further: str = "") -> str:
        element = self._element(view, further)
        return f"widen({element})" if view.dtype == torch.bfloat16 else element

    def _element(self, view: View, further: str = "") -> str:
        task, *strides = self._walked[view].strides
        terms = [f"task * {task}", *(f"i{at} * {stride}" for at, stride in enumerate(strides) if stride)]
        return f"{self._pointers[view]}[{' + '.join(terms)}{further}]"
