"""Where a tensor's elements lie, without the elements."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class View(NamedTuple):
    """Its offset and strides count elements."""

    buffer: int
    """The address that its storage had when it was recorded, or a negative number for one that was made up later."""
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: Tensor) -> "View":
        storage, offset = tensor.untyped_storage().data_ptr(), int(tensor.storage_offset())
        return View(storage, offset, tuple(tensor.shape), tensor.stride(), tensor.dtype)

    @staticmethod
    def dense(buffer: int, shape: Sequence[int], dtype: torch.dtype) -> "View":
        return View(buffer, 0, tuple(shape), tuple(math.prod(shape[at + 1 :]) for at in range(len(shape))), dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> range:
        """The bytes of its buffer from its first element to its last."""
        last = sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return range(
            self.offset * self.dtype.itemsize, (self.offset + last + 1) * self.dtype.itemsize * (self.size > 0)
        )

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        strides = (0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return View(self.buffer, self.offset, shape, (0,) * (len(shape) - len(self.shape)) + (*strides,), self.dtype)

    def axes(self, order: Sequence[int]) -> "View":
        """With these axes alone, in this order."""
        shape, strides = (tuple(numbers[axis] for axis in order) for numbers in (self.shape, self.strides))
        return View(self.buffer, self.offset, shape, strides, self.dtype)

    def with_axis(self, axis: int, *new: tuple[int, int]) -> "View":
        """With any number of axes, each an extent and a stride, in place of that one."""
        axes = [*zip(self.shape, self.strides, strict=True)]
        axes[axis : axis + 1 or None] = new
        return self._replace(shape=tuple(extent for extent, _ in axes), strides=tuple(stride for _, stride in axes))

    def unsqueeze(self, axis: int) -> "View":
        axis %= len(self.shape) + 1
        shape, strides = self.shape, self.strides
        return self._replace(shape=(*shape[:axis], 1, *shape[axis:]), strides=(*strides[:axis], 0, *strides[axis:]))

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "View":
        stride = self.strides[axis]
        return self.with_axis(axis, (length, stride * step))._replace(offset=self.offset + start * stride)

    def select(self, axis: int, index: int) -> "View":
        return self.narrow(axis, index, 1).with_axis(axis)
