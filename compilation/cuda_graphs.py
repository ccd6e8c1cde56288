"""Replays a recorded update on a GPU, with one launch for all its kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

Function = Callable[[list[Tensor]], Tensor]

_CALLS_BEFORE_CAPTURE = 3


class CudaGraph:
    """A function as a CUDA graph, which launches all its kernels at once. Only its first `count` inputs may vary."""

    def __init__(self, function: Function, count: int, problems: list[str]) -> None:
        self._function, self._count, self._problems = function, count, problems
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    @torch.no_grad()
    def __call__(self, inputs: list[Tensor]) -> Tensor:
        self._calls += 1
        if self._calls == 1:
            self._fixed = [tensor.clone() for tensor in inputs[: self._count]] + inputs[self._count :]
            dtypes = [tensor.dtype for tensor in inputs[: self._count]]
            self._alike = [[at for at, its in enumerate(dtypes) if its == dtype] for dtype in set(dtypes)]
        for alike in self._alike:  # Tensors of one dtype are copied by one kernel.
            torch._foreach_copy_([self._fixed[at] for at in alike], [inputs[at] for at in alike])
        # The first calls load kernels, which a capture must not.
        if self._calls == _CALLS_BEFORE_CAPTURE + 1:
            self._capture()
        if self._graph is None:
            return self._function(self._fixed)
        self._graph.replay()
        return self._result.clone()

    def _capture(self) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer block puts the stream back, which the inner one does not if the capture fails as it ends.
            with (
                torch.cuda.stream(torch.cuda.current_stream()),
                torch.cuda.graph(graph, capture_error_mode="thread_local"),
            ):
                self._result = self._function(self._fixed)
        except RuntimeError as error:
            self._problems.append(f"an update runs without a CUDA graph, because capturing failed ({error})")
        else:
            self._graph = graph
