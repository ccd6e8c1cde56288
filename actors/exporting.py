"""A policy as a `torch.export` or ONNX program, which takes observations as the environment has them."""

import copy
import io
import logging
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils import _pytree

from habitus.core.errors import InputError, optional_module
from habitus.core.spaces import FORBIDDEN, SYMBOLS, VECTOR, Leaf, nested, part_at
from habitus.core.task_spec import TaskSpec
from habitus.networks.by_task import Dispatching
from habitus.networks.policies import ActingPolicy


@dataclass(frozen=True)
class Form:
    onnx: bool = False
    batched: bool = False
    """Whether every input and output has a first axis of any length."""
    takes_mask: bool = False


def export(policy: ActingPolicy, spec: TaskSpec, task: int, form: Form) -> bytes:
    if spec.observation.history:
        raise InputError("a policy with history.steps cannot be exported. Use act, which keeps the history.")
    module, observation = _OnOneTask(policy, spec, task, form), spec.observation
    inputs: dict[str, Any] = {
        "observation": nested((leaf.path, _blank(leaf, observation.frames)) for leaf in observation.leaves)
    }
    inputs |= {"state": policy.initial_state()} if module.remembers else {}
    inputs |= {"mask": torch.ones(len(spec.action.options), dtype=torch.bool)} if form.takes_mask else {}
    arguments = tuple(inputs.values())
    shapes: Any = torch.export.ShapesCollection()
    if form.batched:
        arguments = _pytree.tree_map_only(Tensor, lambda one: torch.stack([one, one]), arguments)
        for tensor in (leaf for leaf in _pytree.tree_leaves(arguments) if leaf is not None):
            shapes[tensor] = {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(module, arguments, dynamic_shapes=shapes if form.batched else None)
    if not form.onnx:
        torch.export.save(program, file := io.BytesIO())
        return file.getvalue()
    optional_module("onnxscript", extra="onnx")
    names = [".".join(map(str, ("observation", *leaf.path))) for leaf in observation.leaves] + [*inputs][1:]
    actions = [".".join(map(str, ("action", *leaf.path))) for leaf in spec.action.leaves] or ["action"]
    logging.getLogger("torch.onnx").setLevel(
        logging.ERROR
    )  # It lists the operators of packages that are not installed.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model = torch.onnx.export(
            program, input_names=names, output_names=actions + ["next_state"] * module.remembers, verbose=False
        )
    assert model is not None
    return bytes(model.model_proto.SerializeToString())


class _OnOneTask(nn.Module):
    """`TaskSpec.pack`, the policy and `ActionSpec.unpack`, all in torch."""

    def __init__(self, policy: ActingPolicy, spec: TaskSpec, task: int, form: Form) -> None:
        super().__init__()
        if isinstance(policy := copy.copy(policy), Dispatching):
            policy.fixed_task = task
        self.policy, self._spec, self._task, self._form = policy, spec, task, form
        self.remembers = bool(len(policy.initial_state()))

    def forward(self, observation: Any, state: Tensor | None = None, mask: Tensor | None = None) -> Any:
        given = (observation, state, mask) if self.remembers else (observation, None, state)
        if not self._form.batched:
            given = _pytree.tree_map_only(Tensor, lambda one: one[None], given)
        observation, state, mask = given
        rows = part_at(observation, self._spec.observation.leaves[0].path).shape[0]
        packed, tasks = self._pack(observation, mask, rows), torch.full((rows,), self._task)
        chosen, _, state = self.policy(packed, tasks, torch.zeros(rows, 0) if state is None else state)
        outputs = (self._unpack(chosen), state) if self.remembers else self._unpack(chosen)
        return outputs if self._form.batched else _pytree.tree_map_only(Tensor, lambda one: one[0], outputs)

    def _pack(self, observation: Any, mask: Any, rows: int) -> dict[str, Tensor]:
        spec = self._spec.observation
        row = {
            name: self._image(observation, at).reshape(rows, *spec.columns[name].shape)
            for at, name in enumerate(spec.images)
        }
        numbers = [part_at(observation, leaf.path).reshape(rows, -1) for leaf in spec.vectors]
        symbols = [
            part_at(observation, leaf.path).reshape(rows, -1) - torch.tensor(leaf.starts) for leaf in spec.symbols
        ]
        for name, parts, zeros in zip((VECTOR, SYMBOLS), (numbers, symbols), spec.padding, strict=True):
            if name in spec.columns:
                row[name] = functional.pad(torch.cat(parts, -1), (0, zeros)) if parts else torch.zeros(rows, zeros)
        if spec.mask_width:
            row[FORBIDDEN] = torch.zeros(rows, spec.mask_width)
        if mask is not None or self._spec.shows_mask:
            parts = _pytree.tree_leaves(self._spec.mask_in(observation) if mask is None else mask)
            forbidden = (torch.cat([part.reshape(rows, -1) for part in parts], -1) == 0).float()
            row[FORBIDDEN] = row[FORBIDDEN].index_copy(1, torch.tensor(self._spec.action.options), forbidden)
        return row

    def _image(self, observation: Any, index: int) -> Tensor:
        spec = self._spec.observation
        if index >= len(spec.own_images):
            rows = part_at(observation, spec.leaves[0].path).shape[0]
            return torch.zeros(rows, spec.frames, *spec.canvases[index].shape)
        own = spec.own_images[index]
        image: Tensor = part_at(observation, own.path)
        if not spec.canvases:
            return image
        room = [full - side for full, side in zip(spec.canvases[index].sides, own.sides, strict=True)]
        return functional.pad(own.with_channels_last(image.float()), (0, room[2], 0, room[1], 0, room[0]))

    def _unpack(self, action: Tensor) -> Any:
        spec = self._spec.action
        if spec.choices:
            return action + spec.start
        low, high = torch.tensor(spec.low), torch.tensor(spec.high)
        numbers = torch.minimum(low + (action[:, : len(low)] + 1) * (high - low) / 2, high) if spec.low else None
        if not spec.leaves:
            assert numbers is not None
            return numbers.reshape(action.shape[0], *spec.shape)
        picks = action[:, torch.tensor(spec.places)].argmax(-1) + torch.tensor(spec.lowest) if spec.factors else None
        return nested((leaf.path, rows) for leaf, rows in spec.split(numbers, picks))


def _blank(leaf: Leaf, frames: int) -> Tensor:
    window = (frames,) if leaf.kind == "image" and frames > 1 else ()
    dtype = {"vector": torch.float32, "symbols": torch.int64, "image": torch.uint8}[leaf.kind]
    return torch.zeros((*window, *leaf.shape), dtype=torch.float32 if leaf.floats else dtype)
