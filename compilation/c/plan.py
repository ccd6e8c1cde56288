"""All of a compiled program that does not depend on where its state lies."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from torch import Tensor

from habitus.compilation.c.fusion import Fused, Loop, fuse
from habitus.compilation.c.library import packaged
from habitus.compilation.c.lowering import lower
from habitus.compilation.c.memory import Layout
from habitus.compilation.c.source import Kernel, kernels
from habitus.compilation.c.steps import Product, TorchCall
from habitus.compilation.cache import CompileError
from habitus.compilation.recorder import Call, Recording
from habitus.compilation.views import View

Piece = Kernel | Product | TorchCall


@dataclass(frozen=True)
class _Work:
    """Two are equal if they are the same operations on tensors that are laid out, and overlap, in the same way."""

    identity: Hashable
    calls: Sequence[Call] = field(compare=False)
    given: Sequence[View] = field(compare=False)
    state: Sequence[View] = field(compare=False)
    results: Sequence[View] = field(compare=False)


class Plan:
    """Its views have the addresses of the first recording that needed it, which now serve only as names."""

    def __init__(self, work: _Work) -> None:
        steps = lower(work.calls)
        self.given, self.state, self.results = work.given, work.state, work.results
        self.constants, self.strays = steps.constants, steps.strays
        outside = {view.buffer for view in self.state}.union(self.constants)
        lasting = {view.buffer for view in (*self.given, *self.results)}
        if any(view.size and (view.buffer in outside or _repeats(view)) for view in self.given):
            raise CompileError("an argument shares its memory with a tensor that is kept, or with itself")
        self.pieces = [piece for step in fuse(steps.all, lasting | outside) for piece in _pieces(step)]
        self.layout = Layout(outside, lasting, [[*self.given, *self.results], *(piece.views for piece in self.pieces)])
        bodies = dict.fromkeys(piece.body for piece in self.pieces if isinstance(piece, Kernel))
        self.names = {body: f"kernel{number}" for number, body in enumerate(bodies)}
        functions = (f"void {name}(const int64_t *p, long task) {{\n{body}\n}}" for body, name in self.names.items())
        self.source = "\n".join([packaged("prelude.h"), *functions])


def plan_of(recording: Recording, arguments: Sequence[Tensor]) -> Plan:
    """Plans are remembered, since each phase records the same updates on a new control."""
    given, state = [View.of(arguments[index]) for index in recording.used], [*map(View.of, recording.state)]
    numbers: dict[int, int] = {}
    inputs = tuple(view._replace(buffer=numbers.setdefault(view.buffer, len(numbers))) for view in given + state)
    return _remembered(_Work((recording.source, len(given), inputs), recording.calls, given, state, recording.results))


_remembered = lru_cache(16)(Plan)


def _pieces(step: Fused) -> list[Piece]:
    return [*kernels(step)] if isinstance(step, Loop) else [step]


def _repeats(view: View) -> bool:
    return any(extent > 1 and not stride for extent, stride in zip(view.shape, view.strides, strict=True))
