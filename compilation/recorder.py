"""Writes down the tensor operations of one update, gradients and optimiser steps included, as a Python function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from habitus.compilation.views import View

_CONVOLUTIONS = torch.ops.aten.convolution.default, torch.ops.aten.convolution_backward.default


class NotRepeatableError(Exception):
    """The operations would not be the same for other inputs."""


class Call(NamedTuple):
    """Of one of torch's operations, with a view in the place of each tensor."""

    operation: Any
    arguments: list[Any]
    options: dict[str, Any]
    result: Any


@dataclass(frozen=True)
class Recording:
    source: str
    """Defines `update`, which takes the `used` arguments and then the `state`."""
    used: list[int]
    """Indices of the arguments that it reads."""
    state: list[Tensor]
    """Every other tensor that it reads or changes: weights, buffers and the optimisers' moments."""
    calls: Sequence[Call] = ()
    """What `source` does."""
    results: Sequence[View] = ()

    def equals(self, other: "Recording") -> bool:
        """Whether it is the same operations on the very same state."""
        return self.source == other.source and [*map(_memory, self.state)] == [*map(_memory, other.state)]

    def inputs(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        return [arguments[index] for index in self.used] + self.state


def record(
    update: Callable[[], Tensor | list[Tensor]], arguments: Sequence[Tensor], generator: torch.Generator | None = None
) -> Recording:
    """Runs `update`, which reads `arguments` and may draw from `generator`, and then undoes it.

    This takes milliseconds, where torch's own tracers take seconds even when the compiled code is cached.
    """
    recorder, drawn = _Recorder(generator), generator.get_state() if generator else None
    try:
        with recorder, _NoReading():
            returned = update()
        result = recorder.render(returned)
    finally:
        if generator and drawn is not None:
            generator.set_state(drawn)
        with torch.no_grad():
            for tensor, before in recorder.outside.values():
                if not torch.equal(tensor, before):
                    tensor.copy_(before)
    given = {_memory(argument): index for index, argument in enumerate(arguments)}
    used = [memory for memory in recorder.outside if memory in given]
    state = [memory for memory in recorder.outside if memory not in given]
    header = f"def update({', '.join(recorder.names[memory] for memory in used + state)}):"
    return Recording(
        "\n    ".join([header, *recorder.lines, f"return {result}"]),
        [given[memory] for memory in used],
        [recorder.outside[memory][0].detach() for memory in state],
        recorder.calls,
        _views(returned if isinstance(returned, list) else [returned]),
    )


def define(source: str, laid_out: Callable[..., Tensor] = lambda tensor, strides: tensor) -> Callable[..., Tensor]:
    """The function that a recording's source describes.

    Later views rely on the strides that a convolution's kernel chose, which a tracer may guess wrongly. So each of its
    results goes through `laid_out`, with those strides.
    """
    scope: dict[str, Any] = {"torch": torch, "device": torch.device, "inf": torch.inf, "nan": torch.nan}
    scope["laid_out"] = laid_out
    exec(source, scope)
    update: Callable[..., Tensor] = scope["update"]
    return update


_Memory = tuple[Any, ...]


def _views(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_views, value)]
    return View.of(value) if isinstance(value, Tensor) else value


def _memory(tensor: Tensor) -> _Memory:
    """The same for two tensors that are one value, such as a weight and what autograd saved of it."""
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.device


class _NoReading(TorchFunctionMode):
    """These hand values to Python without an operation, so the recorder would take those for constants."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.tolist, Tensor.numpy, Tensor.__array__):
            raise NotRepeatableError(f"{function.__name__} hands a tensor's value to Python")
        return function(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    def __init__(self, generator: torch.Generator | None) -> None:
        super().__init__()
        self._generator = generator
        self.calls: list[Call] = []
        self.lines: list[str] = []
        self.names: dict[_Memory, str] = {}
        self.outside: dict[_Memory, tuple[Tensor, Tensor]] = {}
        """Tensors that no recorded operation made, each with its value when it was first used."""
        self._alive: list[Tensor] = []  # So that no address is used twice.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it.

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._repeatable(operation, args, kwargs):
            raise NotRepeatableError(f"{operation} draws random numbers, or hands a tensor's value to Python")
        written = [*map(self.render, args), *(f"{key}={self.render(value)}" for key, value in kwargs.items())]
        arguments, options = _views(args), {key: _views(value) for key, value in kwargs.items()}
        result = operation(*args, **kwargs)
        self.calls.append(Call(operation, arguments, options, _views(result)))
        call = f"torch.ops.{operation}({', '.join(written)})"
        if isinstance(result, list | tuple):
            self.lines.append(f"{', '.join(map(self._name, result))}, = {call}")
        elif (name := self._name(result)) != "_" or operation._schema.is_mutable:
            self.lines.append(f"{name} = {call}")
        if operation in _CONVOLUTIONS:
            for tensor in (one for one in (result if isinstance(result, tuple) else [result]) if one is not None):
                self.lines.append("{0} = laid_out({0}, {1})".format(self.render(tensor), [*tensor.stride()]))
        return result

    def render(self, value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.render, value))}]"
        if not isinstance(value, Tensor):
            return repr(value)
        if self._name(value) != "_":
            with torch.utils._python_dispatch._disable_current_modes():
                self.outside[_memory(value)] = value, value.detach().clone()
        return self.names[_memory(value)]

    def _repeatable(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        if operation is torch.ops.aten.index.Tensor:
            return not any(index is not None and index.dtype == torch.bool for index in args[1])
        if torch.Tag.nondeterministic_seeded in operation.tags:
            given = kwargs.get("generator")
            return bool(given and self._generator and given._cdata == self._generator._cdata)  # type: ignore[attr-defined]
        return not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.intersection(operation.tags)

    def _name(self, value: Any) -> str:
        """A new name, or `_` for what is no tensor or has a name already."""
        if not isinstance(value, Tensor):
            return "_"
        self._alive.append(value)
        if _memory(value) in self.names:
            return "_"
        return self.names.setdefault(_memory(value), f"t{len(self.names)}")
