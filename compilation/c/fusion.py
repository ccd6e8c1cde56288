"""Drops the steps whose results nothing reads, and joins assignments into loops, so that fewer results are stored."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from habitus.compilation.c.steps import Assignment, Product, Step, TorchCall
from habitus.compilation.views import View

_FURTHEST_BACK = 12
_MOST_VIEWS = 24
_SHORT = 8
"""An innermost loop that is shorter than this fills too few lanes."""


def jumps(views: Sequence[View], axis: int) -> int:
    """How many of them could not be read a vector at a time, if that axis were innermost."""
    return len({view for view in views if view.strides[axis] > 1 or view.shape[axis] < _SHORT})


def _fewest_jumps(views: Sequence[View]) -> int:
    return min((jumps(views, axis) for axis in range(len(views[0].shape))), default=0)


class Loop:
    """Assignments of one shape, all of which are made at an index before any is made at the next."""

    def __init__(self, first: Assignment) -> None:
        self.assignments = [first]
        self.views, self.written = [*first.views], [first.target]
        self.private: Set[int] = set()
        """The buffers that no other step uses, and so need no memory."""

    def admits(self, new: Assignment) -> bool:
        if new.target.shape != self.views[0].shape or len({*self.views, *new.views}) > _MOST_VIEWS:
            return False
        shared = {view.buffer for view in self.views} & {view.buffer for view in new.views}
        assignments, views = [*self.assignments, new], [*self.views, *new.views]
        if not shared or any(each.scatter for each in assignments):
            return False
        gathered = {each.sources[0].buffer for each in assignments if each.gather}
        unfinished = {each.target.buffer for each in assignments if each.reduction}
        for buffer in shared & {each.target.buffer for each in assignments}:
            if buffer in gathered | unfinished or len({view for view in views if view.buffer == buffer}) > 1:
                return False
        return _fewest_jumps(views) <= _fewest_jumps(self.views) + _fewest_jumps(new.views)

    def add(self, new: Assignment) -> None:
        self.assignments.append(new)
        self.views += new.views
        self.written.append(new.target)


Fused = Loop | Product | TorchCall


def fuse(steps: Sequence[Step], kept: Set[int]) -> list[Fused]:
    """`kept` are the buffers that are read or written from outside."""
    fused: list[Fused] = []
    for step in _without_copied_products(_needed(steps, kept)):
        if not isinstance(step, Assignment):
            fused.append(step)
        elif loop := _home(fused, step := _squeezed(step)):
            loop.add(step)
        else:
            fused.append(Loop(step))
    users = Counter(buffer for step in fused for buffer in {view.buffer for view in step.views})
    for loop in (step for step in fused if isinstance(step, Loop)):
        loop.private = {view.buffer for view in loop.written if users[view.buffer] == 1} - kept
    return fused


def _needed(steps: Sequence[Step], kept: Set[int]) -> list[Step]:
    wanted, needed = set(kept), []
    for step in reversed(steps):
        if isinstance(step, TorchCall) or step.target.buffer in wanted:
            wanted.update(view.buffer for view in step.views)
            needed.append(step)
    return needed[::-1]


def _without_copied_products(steps: Sequence[Step]) -> list[Step]:
    """A product whose made-up buffer is only copied is written where the copy would be."""
    result: list[Step] = []
    for step in steps:
        product = result[-1] if result else None
        if isinstance(product, Product) and isinstance(step, Assignment) and step.formula == "{0}":
            target, (source, *_) = step.target, step.sources
            if source.buffer == product.target.buffer < 0 and target._replace(buffer=source.buffer) == source:
                result[-1] = replace(product, target=product.target._replace(buffer=target.buffer))
                continue
        result.append(step)
    return result


def _squeezed(step: Assignment) -> Assignment:
    axes = [axis for axis, extent in enumerate(step.target.shape) if extent != 1]
    return step if len(axes) == len(step.target.shape) else step.through([view.axes(axes) for view in step.views])


def _home(fused: Sequence[Fused], new: Assignment) -> Loop | None:
    """A recent loop that can take it, if no step in between has to come first."""
    used = {view.buffer for view in new.views}
    for step in fused[: -_FURTHEST_BACK - 1 : -1]:
        if isinstance(step, Loop) and step.admits(new):
            return step
        if _touches(step.written, used) or _touches(step.views, {new.target.buffer}):
            break
    return None


def _touches(views: Sequence[View], buffers: Set[int]) -> bool:
    return any(view.buffer in buffers for view in views)
