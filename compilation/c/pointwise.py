"""Torch's pointwise operations, as C. Each takes the arguments of its operation, with tensors and numbers as text."""

from collections.abc import Callable
from typing import Any

from habitus.compilation.c.steps import UnsupportedError, literal


def _clamp(x: str, low: str | None = None, high: str | None = None) -> str:
    x = x if low is None else f"MAX({x}, {low})"
    return x if high is None else f"MIN({x}, {high})"


def _power(x: str, exponent: str) -> str:
    whole = {literal(kind(n)): " * ".join([x] * n) for n in (1, 2, 3) for kind in (int, float)}
    return whole.get(exponent, f"pow((real){x}, (real){exponent})")


def _only(usual: bool, formula: str) -> str:
    if not usual:
        raise UnsupportedError
    return formula


def _function(name: str) -> Callable[[str], str]:
    return lambda x: f"{name}((real){x})"


def _operator(sign: str) -> Callable[[str, str], str]:
    return lambda x, y: f"{x} {sign} {y}"


def _filled(value: int) -> Callable[..., str]:
    return lambda *_, **__: str(value)


def _same(x: str, **_: Any) -> str:
    return x


_OPERATORS = {"mul": "*", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS |= {"bitwise_and": "&", "bitwise_or": "|"}

POINTWISE: dict[str, Callable[..., str]] = {
    **{name: _operator(sign) for name, sign in _OPERATORS.items()},
    **{name: _function(name) for name in ("sqrt", "expm1", "erf", "erfc", "atanh", "cosh", "sinh", "sin", "cos")},
    **{name: _function(name.upper()) for name in ("exp", "log", "log1p", "tanh", "sigmoid")},
    **dict.fromkeys(["zero", "zeros", "zeros_like", "new_zeros"], _filled(0)),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], _filled(1)),
    **dict.fromkeys(["clone", "_to_copy", "scalar_tensor"], _same),
    **dict.fromkeys(["fill", "full", "full_like"], lambda _, value, **__: value),
    **dict.fromkeys(["sign", "sgn"], lambda x: f"({x} > 0) - ({x} < 0)"),
    "new_full": lambda _, __, value, **___: value,
    "copy": lambda _, source, non_blocking=False: source,
    "add": lambda x, y, alpha=1: f"{x} + {alpha} * {y}",
    "sub": lambda x, y, alpha=1: f"{x} - {alpha} * {y}",
    "rsub": lambda x, y, alpha=1: f"{y} - {alpha} * {x}",
    "div": lambda x, y, rounding_mode=None: _only(rounding_mode is None, f"(real){x} / {y}"),
    "addcmul": lambda x, y, z, value=1: f"{x} + {value} * {y} * {z}",
    "lerp": lambda x, y, share: f"LERP({x}, {y}, {share})",
    "neg": lambda x: f"-{x}",
    "abs": lambda x: f"{x} < 0 ? -{x} : {x}",
    "reciprocal": lambda x: f"1 / (real){x}",
    "rsqrt": lambda x: f"1 / sqrt((real){x})",
    "pow": _power,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "maximum": lambda x, y: f"MAX({x}, {y})",
    "minimum": lambda x, y: f"MIN({x}, {y})",
    "where": lambda condition, x, y: f"{condition} ? {x} : {y}",
    "masked_fill": lambda x, mask, value: f"{mask} ? {value} : {x}",
    "isnan": lambda x: f"{x} != {x}",
    "logical_not": lambda x: f"!{x}",
    "logical_and": lambda x, y: f"({x} != 0) & ({y} != 0)",
    "logical_or": lambda x, y: f"({x} != 0) | ({y} != 0)",
    "relu": lambda x: f"{x} < 0 ? 0 : {x}",
    "threshold_backward": lambda grad, x, threshold: f"{x} <= {threshold} ? 0 : {grad}",
    "tanh_backward": lambda grad, y: f"{grad} * (1 - {y} * {y})",
    "sigmoid_backward": lambda grad, y: f"{grad} * (1 - {y}) * {y}",
    "softplus": lambda x, beta=1, most=20: f"{x} * {beta} > {most} ? {x} : LOG1P(EXP({x} * {beta})) / {beta}",
    "softplus_backward": lambda grad, x, beta, most: f"{x} * {beta} > {most} ? {grad} : {grad} * SIGMOID({x} * {beta})",
    "leaky_relu": lambda x, slope="(real)0.01": f"{x} > 0 ? {x} : {x} * {slope}",
    "leaky_relu_backward": lambda grad, x, slope, _: f"{x} > 0 ? {grad} : {grad} * {slope}",
    "silu": lambda x: f"{x} * SIGMOID({x})",
    "silu_backward": lambda grad, x: f"{grad} * SIGMOID({x}) * (1 + {x} * (1 - SIGMOID({x})))",
}
