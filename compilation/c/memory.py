"""Gives each buffer of a program a fixed place, and lets those that are never needed together share one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

import torch
from torch import Tensor

from habitus.compilation.views import View

_LINE = 64


class Layout:
    def __init__(self, outside: Set[int], lasting: Set[int], uses: Sequence[Sequence[View]]) -> None:
        """`uses` has each step's views. `outside` buffers stay where they are. `lasting` buffers share no place."""
        spans: dict[int, range] = {}
        last_use: dict[int, int] = {}
        for step, views in enumerate(uses):
            for view in (view for view in views if view.buffer not in outside):
                known = spans.get(view.buffer, view.span)
                spans[view.buffer] = range(
                    min(known.start, view.span.start // _LINE * _LINE), max(known.stop, view.span.stop)
                )
                last_use[view.buffer] = len(uses) if view.buffer in lasting else step
        places: dict[int, int] = {}
        free: defaultdict[int, list[int]] = defaultdict(list)
        sizes, end = {buffer: (len(span) // _LINE + 3) * _LINE for buffer, span in spans.items()}, 0
        for step, views in enumerate(uses):
            buffers = dict.fromkeys(view.buffer for view in views if view.buffer in spans)
            for buffer in (buffer for buffer in buffers if buffer not in places):
                if free[sizes[buffer]] and buffer not in lasting:
                    places[buffer] = free[sizes[buffer]].pop()  # The last to be freed is the likeliest to be cached.
                else:
                    places[buffer], end = end, end + sizes[buffer]
            for buffer in (buffer for buffer in buffers if last_use[buffer] == step):
                free[sizes[buffer]].append(places[buffer])
        self.bytes = end
        self.starts = {buffer: place - spans[buffer].start for buffer, place in places.items()}


class Memory:
    def __init__(self, layout: Layout, outside: Mapping[int, Tensor]) -> None:
        self._storages = {buffer: tensor.untyped_storage() for buffer, tensor in outside.items()}
        self._arena, self._starts = torch.zeros(layout.bytes, dtype=torch.uint8).untyped_storage(), layout.starts

    def address(self, view: View) -> int:
        storage, start = self._locate(view)
        return storage.data_ptr() + start

    def tensor(self, view: View) -> Tensor:
        storage, start = self._locate(view)
        empty = torch.empty(view.shape if not view.size else 0, dtype=view.dtype)
        return empty.set_(storage, start // view.dtype.itemsize, view.shape, view.strides) if view.size else empty

    def _locate(self, view: View) -> tuple[torch.UntypedStorage, int]:
        start = self._starts.get(view.buffer, 0) + view.span.start
        return self._storages.get(view.buffer, self._arena), start
