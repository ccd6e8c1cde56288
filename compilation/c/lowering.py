"""Turns recorded calls into steps. A rule takes the steps so far, the call's result, and then the call's arguments."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from habitus.compilation.c.pointwise import POINTWISE
from habitus.compilation.c.products import multiply
from habitus.compilation.c.steps import Operand, Reduction, Steps, TorchCall, UnsupportedError, literal, real, views_in
from habitus.compilation.recorder import Call
from habitus.compilation.views import View

DTYPES = {torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.int32, torch.uint8, torch.bool}
_UNINITIALISED = {"empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided"}
_MEAN, _SUM = 1, 2
"""As torch numbers the reductions of a loss."""
_RULES: dict[str, Callable[..., Any]] = {}


def lower(calls: Sequence[Call]) -> Steps:
    steps = Steps()
    for call in calls:
        before = len(steps.all)
        try:
            _lower(steps, call)
        except UnsupportedError:
            steps.all[before:] = [TorchCall(call)]
    return steps


def _lower(steps: Steps, call: Call) -> None:
    operation, arguments, options, result = call
    name = operation.overloadpacket.__name__.removesuffix("_")
    read, made = [*views_in([arguments, [*options.values()]])], [*views_in(result)]
    aliases = made and {view.buffer for view in made} <= {view.buffer for view in read}
    if (aliases and not operation._schema.is_mutable) or torch.Tag.inplace_view in operation.tags:
        return
    if operation.namespace != "aten" or "out" in options or not {view.dtype for view in read + made} <= DTYPES:
        raise UnsupportedError
    if name in _RULES:
        _RULES[name](steps, result, *arguments, **options)
    elif name in POINTWISE:
        _pointwise(steps, result, POINTWISE[name], arguments, options)
    elif name not in _UNINITIALISED:
        raise UnsupportedError


def _pointwise(
    steps: Steps, out: View, write: Callable[..., str], arguments: list[Any], options: dict[str, Any]
) -> None:
    views: list[View] = []

    def text(value: Any) -> Any:
        if isinstance(value, View):
            views.append(value)
            return f"{{{len(views) - 1}}}"
        return literal(value) if isinstance(value, int | float) else value

    formula = write(*map(text, arguments), **{key: text(value) for key, value in options.items()})
    if "pow(" in formula and not out.dtype.is_floating_point:
        raise UnsupportedError
    steps.assign(out, formula, *(view if f"{{{at}}}" in formula else 0 for at, view in enumerate(views)))


def _rule(*names: str) -> Callable[[Callable[..., Any]], None]:
    return lambda rule: _RULES.update(dict.fromkeys(names, rule))


def _store(steps: Steps, out: View, reduced: View, formula: str = "{0}", *others: Operand) -> None:
    """`out` may lack the axes that were reduced."""
    out, reduced = (view.axes([at for at, extent in enumerate(view.shape) if extent != 1]) for view in (out, reduced))
    steps.assign(out, formula, reduced, *others)


def _axes(x: View, axes: int | Sequence[int] | None) -> Sequence[int]:
    return [axes] if isinstance(axes, int) else axes or range(len(x.shape))


def _wide(view: View) -> torch.dtype:
    return real([view]) if view.dtype.is_floating_point else torch.int64


@_rule("bitwise_not")
def _not(steps: Steps, out: View, x: View) -> None:
    steps.assign(out, "!{0}" if out.dtype == torch.bool else "~{0}", x)


@_rule("arange")
def _arange(steps: Steps, out: View, *limits: float, **_: Any) -> None:
    steps.copy(out, steps.constant(torch.arange(*limits, dtype=out.dtype)))


@_rule("cat")
def _cat(steps: Steps, out: View, parts: list[View], axis: int = 0) -> None:
    start = 0
    for part in (part for part in parts if part.size):
        steps.copy(out.narrow(axis, start, part.shape[axis]), part)
        start += part.shape[axis]


@_rule("stack")
def _stack(steps: Steps, out: View, parts: list[View], axis: int = 0) -> None:
    for index, part in enumerate(parts):
        steps.copy(out.select(axis, index), part)


@_rule("roll")
def _roll(steps: Steps, out: View, x: View, shifts: list[int], axes: Sequence[int] = ()) -> None:
    if len(axes) != 1 or not x.size:
        raise UnsupportedError
    axis, extent = axes[0], x.shape[axes[0]]
    shift = shifts[0] % extent
    steps.copy(out.narrow(axis, shift, extent - shift), x.narrow(axis, 0, extent - shift))
    steps.copy(out.narrow(axis, 0, shift), x.narrow(axis, extent - shift, shift))


@_rule("select_backward")
def _select_backward(steps: Steps, out: View, grad: View, _: Any, axis: int, index: int) -> None:
    steps.copy(steps.copy(out, 0).select(axis, index % out.shape[axis]), grad)


@_rule("slice_backward")
def _slice_backward(steps: Steps, out: View, grad: View, _: Any, axis: int, start: int, end: int, step: int) -> None:
    taken = range(out.shape[axis])[start:end:step]
    steps.copy(steps.copy(out, 0).narrow(axis, taken.start, len(taken), step), grad)


def _along(index: View, axis: int, rank: int) -> View:
    """An index whose first axis is `axis` of a view with `rank` axes."""
    for _ in range(rank - axis - len(index.shape)):
        index = index.unsqueeze(-1)
    return index


def _take(steps: Steps, out: View, x: View, axis: int, index: View, wraps: bool) -> None:
    if not (x.shape and x.size):
        raise UnsupportedError
    axis %= len(x.shape)
    spread = x.with_axis(axis, *[(1, 0)] * (len(out.shape) - len(x.shape) + 1))
    safe = _along(steps.checked(index, x.shape[axis], wraps), axis, len(out.shape))
    steps.assign(out, "{0}", spread, safe, gather=x.strides[axis])


_rule("index_select")(partial(_take, wraps=False))


@_rule("index")
def _index(steps: Steps, out: View, x: View, indices: list[View | None]) -> None:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) != 1:
        raise UnsupportedError
    _take(steps, out, x, *given[0], wraps=True)


@_rule("gather")
def _gather(steps: Steps, out: View, x: View, axis: int, index: View, sparse_grad: bool = False) -> None:
    if not (x.shape and index.shape):
        raise UnsupportedError
    spread = x.with_axis(axis, (1, 0))._replace(shape=out.shape)
    steps.assign(out, "{0}", spread, steps.checked(index, x.shape[axis]), gather=x.strides[axis])


def _scatter(
    steps: Steps, out: View, x: View, axis: int, index: View, values: View, formula: str = "{2} + {0}"
) -> None:
    if out.dtype == torch.bfloat16 or not (out.shape and values.shape):
        raise UnsupportedError
    if out != x:
        steps.copy(out, x)
    spread = out.with_axis(axis, (1, 0))._replace(shape=values.shape)
    safe = steps.checked(index, out.shape[axis])
    steps.assign(spread, formula.replace("{2}", "{{2}}"), values, safe, scatter=out.strides[axis] or 1)


@_rule("scatter_add")
def _scatter_add(steps: Steps, out: View, x: View, axis: int, index: View, values: View) -> None:
    _scatter(steps, out, x, axis, index, values._replace(shape=index.shape))


@_rule("scatter_reduce")
def _scatter_max(
    steps: Steps, out: View, x: View, axis: int, index: View, values: View, how: str, **other: Any
) -> None:
    if how != "amax" or other:
        raise UnsupportedError
    _scatter(steps, out, x, axis, index, values._replace(shape=index.shape), "MAX({2}, {0})")


@_rule("constant_pad_nd")
def _pad(steps: Steps, out: View, x: View, widths: list[int], value: float = 0) -> None:
    if min(widths, default=0) < 0:
        raise UnsupportedError
    inner = steps.copy(out, value)
    for axis, before in enumerate(widths[::2], start=1):
        inner = inner.narrow(-axis, before, x.shape[-axis])
    steps.copy(inner, x)


@_rule("index_add")
def _index_add(steps: Steps, out: View, x: View, axis: int, index: View, values: View, alpha: float = 1) -> None:
    if alpha != 1 or not x.shape:
        raise UnsupportedError
    _scatter(steps, out, x, axis, _along(index, axis % len(x.shape), len(x.shape)), values)


def _reduction(
    how: Reduction, formula: str, steps: Steps, out: Any, x: View, axes: Any = None, *_: Any, **__: Any
) -> None:
    if not isinstance(out, View) or isinstance(axes, View) or (axes == [] and formula != "{0}"):
        raise UnsupportedError  # It gives indices too, or compares two tensors, or reduces nothing.
    _store(steps, out, steps.reduce(how, _axes(x, axes), formula, x, dtype=_wide(out)))


_rule("sum")(partial(_reduction, "sum", "{0}"))
_rule("amax", "max")(partial(_reduction, "max", "{0}"))
_rule("amin", "min")(partial(_reduction, "min", "{0}"))
_rule("any")(partial(_reduction, "max", "{0} != 0"))
_rule("all")(partial(_reduction, "min", "{0} != 0"))


@_rule("mean")
def _mean(steps: Steps, out: View, x: View, axes: Any = None, *_: Any, **__: Any) -> None:
    _store(
        steps, out, steps.reduce("sum", _axes(x, axes), "{0}", x, dtype=real([x, out])), "{0} / {1}", x.size / out.size
    )


@_rule("var")
def _variance(steps: Steps, out: View, x: View, axes: Any = None, correction: float | None = None, **_: Any) -> None:
    total, count = steps.reduce("sum", _axes(x, axes), "{0}", x), x.size / out.size
    squares = steps.reduce("sum", _axes(x, axes), "SQUARE({0} - {1})", x, steps.compute("{0} / {1}", total, count))
    _store(steps, out, squares, "{0} / {1}", max(0.0, count - (1 if correction is None else correction)))


@_rule("argmax")
def _argmax(steps: Steps, out: View, x: View, axis: int | None = None, keepdim: bool = False) -> None:
    if axis is None or not x.shape:
        raise UnsupportedError
    places = _along(steps.constant(torch.arange(x.shape[axis])), axis % len(x.shape), len(x.shape))
    most = steps.reduce("max", [axis], "{0}", x, dtype=_wide(x))
    formula = "({0} == {1}) | ({0} != {0}) ? {2} : {3}"
    _store(steps, out, steps.reduce("min", [axis], formula, x, most, places, x.shape[axis], dtype=torch.int64))


@_rule("dot")
def _dot(steps: Steps, out: View, x: View, y: View) -> None:
    _store(steps, out, steps.reduce("sum", [0], "{0} * {1}", x, y, dtype=_wide(out)))


@_rule("mse_loss")
def _squared_error(steps: Steps, out: View, x: View, y: View, reduction: int = _MEAN) -> None:
    errors = steps.compute("SQUARE({0} - {1})", x, y)
    total = steps.reduce("sum", _axes(errors, None), "{0}", errors) if reduction in (_MEAN, _SUM) else errors
    _store(steps, out, total, "{0} / {1}", errors.size if reduction == _MEAN else 1)


@_rule("mse_loss_backward")
def _squared_error_backward(steps: Steps, out: View, grad: View, x: View, y: View, reduction: int) -> None:
    steps.assign(out, "{0} * ({1} - {2}) * {3}", 2 / (x.size if reduction == _MEAN else 1), x, y, grad)


@_rule("_log_softmax")
def _log_softmax(steps: Steps, out: View, x: View, axis: int, _: bool) -> None:
    shifted = steps.compute("{0} - {1}", x, steps.reduce("max", [axis], "{0}", x))
    total = steps.reduce("sum", [axis], "EXP({0})", shifted)
    steps.assign(out, "{0} - {1}", shifted, steps.compute("LOG({0})", total))


@_rule("_log_softmax_backward_data")
def _log_softmax_backward(steps: Steps, out: View, grad: View, y: View, axis: int, _: torch.dtype) -> None:
    steps.assign(out, "{0} - EXP({1}) * {2}", grad, y, steps.reduce("sum", [axis], "{0}", grad))


@_rule("native_layer_norm")
def _layer_norm(steps: Steps, outs: list[View], x: View, shape: list[int], gain: Any, bias: Any, eps: float) -> None:
    (out, kept_mean, kept_scale), axes, share = outs, range(-len(shape), 0), 1 / math.prod(shape)
    mean = steps.compute("{0} * {1}", steps.reduce("sum", axes, "{0}", x), share)
    squares = steps.reduce("sum", axes, "SQUARE({0} - {1})", x, mean)
    scale = steps.compute("1 / sqrt({0} * {1} + {2})", squares, share, eps)
    steps.copy(kept_mean, mean)
    steps.copy(kept_scale, scale)
    steps.assign(out, "({0} - {1}) * {2} * {3} + {4}", x, mean, scale, gain or 1, bias or 0)


@_rule("native_layer_norm_backward")
def _layer_norm_backward(
    steps: Steps, outs: list[Any], grad: View, x: View, shape: list[int], mean: View, scale: View, gain: Any, *_: Any
) -> None:
    axes, share = range(-len(shape), 0), 1 / math.prod(shape)
    standard, operands = "(({1} - {2}) * {3})", (grad, x, mean, scale, gain or 1)
    if outs[0]:
        total, along = (steps.reduce("sum", axes, f"{{0}} * {{4}} * {factor}", *operands) for factor in (1, standard))
        steps.assign(
            outs[0], f"{{3}} * ({{0}} * {{4}} - ({{5}} + {standard} * {{6}}) * {{7}})", *operands, total, along, share
        )
    for out, factor in zip(outs[1:], (standard, 1), strict=True):
        if out:
            _store(steps, out, steps.reduce("sum", range(len(x.shape) - len(shape)), f"{{0}} * {factor}", *operands))


@_rule("mm", "bmm")
def _product(steps: Steps, out: View, left: View, right: View) -> None:
    steps.copy(out, multiply(steps, left, right))


@_rule("addmm", "baddbmm")
def _affine(steps: Steps, out: View, bias: View, left: View, right: View, beta: float = 1, alpha: float = 1) -> None:
    steps.assign(out, "{0} * {1} + {2} * {3}", beta, bias if beta else 0, alpha, multiply(steps, left, right))


@_rule("_foreach_lerp")
def _lerp_each(steps: Steps, _: Any, targets: list[View], ends: list[View], share: Any) -> None:
    if _ or not isinstance(share, float):
        raise UnsupportedError
    for target, end in zip(targets, ends, strict=True):
        steps.assign(target, "LERP({0}, {1}, {2})", target, end, share)


def _adam(
    decoupled: bool,
    steps: Steps,
    copies: Any,
    *lists: list[View],
    lr: Operand,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: View | None = None,
    found_inf: View | None = None,
) -> None:
    weights, gradients, means, squares, _, counts = lists
    if copies or amsgrad or maximize or len(set(counts)) != 1:
        raise UnsupportedError
    size = steps.compute(f"{{0}} / (1 - pow({beta1}, {{1}}))", lr, counts[0])
    scale = steps.compute(f"1 / sqrt(1 - pow({beta2}, {{0}}))", counts[0])
    shrink, skip = steps.compute("1 / (real){0}", grad_scale or 1), found_inf or 0
    for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
        coupled, decay = (0, weight_decay) if decoupled else (weight_decay, 0)
        whole = steps.compute("{0} * {1}" + " + {2} * {3}" * bool(coupled), gradient, shrink, coupled, weight)
        steps.assign(mean, "{0} ? {1} : {2} * {1} + {3} * {4}", skip, mean, beta1, 1 - beta1, whole)
        steps.assign(square, "{0} ? {1} : {2} * {1} + {3} * {4} * {4}", skip, square, beta2, 1 - beta2, whole)
        change = steps.compute("{0} * {1} / (sqrt({2}) * {3} + {4})", size, mean, square, scale, eps)
        steps.assign(weight, "{0} ? {1} : {1} * (1 - {2} * {3}) - {4}", skip, weight, lr if decay else 0, decay, change)


_rule("_fused_adam")(partial(_adam, False))
_rule("_fused_adamw")(partial(_adam, True))
