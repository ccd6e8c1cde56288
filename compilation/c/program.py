"""A recording, compiled and ready to run."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from habitus.compilation.c.library import load, packaged
from habitus.compilation.c.memory import Memory
from habitus.compilation.c.plan import Piece, plan_of
from habitus.compilation.c.source import Kernel
from habitus.compilation.c.steps import Product, TorchCall, views_in
from habitus.compilation.recorder import Call, Recording
from habitus.compilation.views import View

_TASK_ROWS, _TASK_COLUMNS = 128, 64
"""Of a product's result. `runtime.c` has the same."""
_LARGE_PRODUCT = 2**20
"""Multiplications, from which it pays to share a product among threads."""


class CProgram:
    """It reads and changes the recording's state where that lies. What it computes does not depend on `threads`."""

    def __init__(self, recording: Recording, arguments: Sequence[Tensor], threads: int = 1) -> None:
        """`arguments` are those that it was recorded with."""
        plan = plan_of(recording, arguments)
        pieces, self._names, self.source = plan.pieces, plan.names, plan.source
        state = {view.buffer: tensor for view, tensor in zip(plan.state, recording.state, strict=True)}
        self._memory = Memory(plan.layout, state | {buffer: its.clone() for buffer, its in plan.constants.items()})
        self.arguments = [self._memory.tensor(view) for view in plan.given]
        """Where it reads the arguments that the recording used."""
        self.results = [self._memory.tensor(view) for view in plan.results]
        """The next run writes over them."""
        self.left_to_torch = [piece.call.operation for piece in pieces if isinstance(piece, TorchCall)]
        self._strays = self._memory.tensor(plan.strays).numpy()
        with ThreadPoolExecutor() as pool:
            self._runtime, self._library = pool.map(load, [packaged("runtime.c"), self.source])
        self._calls: list[Callable[[], Any]] = []
        for of_torch, some in groupby(pieces, lambda piece: isinstance(piece, TorchCall)):
            if of_torch:
                self._calls += [self._torch_call(piece.call) for piece in some if isinstance(piece, TorchCall)]
            else:
                table = np.array([word for piece in some for word in self._entry(piece)] + [0], np.int64)
                self._calls.append(partial(self._runtime.run, table.ctypes.data_as(ctypes.c_void_p), threads))

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        """Takes the recording's `inputs`, and returns a copy of the first result."""
        with torch.no_grad():
            if self.arguments:
                torch._foreach_copy_(self.arguments, list(inputs[: len(self.arguments)]))
            self.run()
        return self.results[0].clone()

    def run(self) -> None:
        for call in self._calls:
            call()
        if self._strays:
            self._strays[...] = 0
            raise IndexError("an index is out of range. Set learners.compile to false to see where")

    def _entry(self, piece: Piece) -> list[int]:
        """As `run` in `runtime.c` reads it."""
        arguments = [self._memory.address(view) for view in piece.views]
        if isinstance(piece, Kernel):
            function, tasks, shared = self._library[self._names[piece.body]], piece.tasks, True
        else:
            assert isinstance(piece, Product)
            (batch, rows, columns), depth = piece.target.shape, piece.left.shape[2]
            arguments += [rows, columns, depth, *piece.left.strides, *piece.right.strides, piece.pairs]
            function, tasks = self._runtime.multiply, batch * -(-rows // _TASK_ROWS) * -(-columns // _TASK_COLUMNS)
            shared = piece.target.size * depth >= _LARGE_PRODUCT
        return [ctypes.cast(function, ctypes.c_void_p).value or 0, tasks, shared, len(arguments), *arguments]

    def _torch_call(self, call: Call) -> Callable[[], Any]:
        def tensors(value: Any) -> Any:
            if isinstance(value, list):
                return [*map(tensors, value)]
            return self._memory.tensor(value) if isinstance(value, View) else value

        options = {key: tensors(value) for key, value in call.options.items()}
        operation = partial(call.operation, *tensors(call.arguments), **options)
        given = {view.buffer for view in views_in([call.arguments, [*call.options.values()]])}
        results = call.result if isinstance(call.result, list) else [call.result]
        new = [(at, tensors(v)) for at, v in enumerate(results) if isinstance(v, View) and v.buffer not in given]

        def run() -> None:
            made = operation()
            for at, place in new:
                place.copy_(made if isinstance(made, Tensor) else made[at])

        return run if new else operation
