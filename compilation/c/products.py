"""Lowers matrix products: a thin one to a loop, which can be fused, and any other to the runtime's kernel."""

import torch

from habitus.compilation.c.steps import Product, Steps, UnsupportedError
from habitus.compilation.views import View

_THIN = 4
_LANES = 16


def multiply(steps: Steps, left: View, right: View) -> View:
    """In float32. The factors are both matrices, or both batches of them."""
    if len(left.shape) == 2:
        return multiply(steps, left.unsqueeze(0), right.unsqueeze(0)).select(0, 0)
    (batch, rows, depth), columns = left.shape, right.shape[2]
    if not (left.size and right.size and left.dtype in (torch.float32, torch.bfloat16)):
        raise UnsupportedError
    if depth <= 2:
        factors = [view for at in range(depth) for view in (left.narrow(2, at, 1), right.narrow(1, at, 1))]
        return steps.compute(" + ".join(["{0} * {1}", "{2} * {3}"][:depth]), *factors)
    of_dots = left.strides[2] == right.strides[1] == 1 and depth >= _LANES
    if min(rows, columns) <= (_THIN if of_dots else 1):
        return steps.reduce("sum", [2], "{0} * {1}", left.unsqueeze(3), right.unsqueeze(1)).select(2, 0)
    pairs = left.dtype == torch.bfloat16
    if pairs:
        left, right = _paired(steps, left, 2), _paired(steps, right, 1)
    target = steps.new((batch, rows, columns))
    steps.all.append(Product(target, left, right, pairs))
    return target


def _paired(steps: Steps, factor: View, axis: int) -> View:
    """As 32-bit words, each of two neighbours along `axis`. Zeros fill that up to whole vectors, which AMX needs."""
    depth, others = factor.shape[axis], factor.with_axis(axis)
    length = -(-depth // (2 * _LANES)) * _LANES
    if depth == 2 * length and factor.strides[axis] == 1 and not any(n % 2 for n in (factor.offset, *others.strides)):
        halved = factor._replace(offset=factor.offset // 2, strides=tuple(stride // 2 for stride in factor.strides))
        return halved.with_axis(axis, (length, 1))._replace(dtype=torch.int32)
    order = [0, 2, 1] if factor.strides[1] < factor.strides[2] else [0, 1, 2]  # The copy lies as the factor does.
    words = steps.new(factor.with_axis(axis, (length, 0)).axes(order).shape, torch.int32).axes(order)
    if depth < 2 * length:
        steps.copy(words, 0)
    even, odd = (factor.narrow(axis, start, depth // 2, step=2) for start in (0, 1))
    steps.assign(words.narrow(axis, 0, depth // 2), "pair({0}, {1})", even, odd)
    if depth % 2:
        steps.assign(words.select(axis, depth // 2), "pair({0}, 0)", factor.select(axis, depth - 1))
    return words
