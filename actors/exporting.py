"""A policy as a `torch.export` program, which takes observations as the environment has them and needs only torch."""

import io
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.spaces import SYMBOLS, VECTOR, Leaf
from habitus.core.specs import TaskSpec
from habitus.networks.policies import ActingPolicy


def export(policy: ActingPolicy, spec: TaskSpec, task: int) -> bytes:
    observation = _example(spec.observation.leaves, spec.observation.frames)
    state = policy.initial_state()
    program = torch.export.export(_OnOneTask(policy, spec, task), (observation, state)[: 1 + bool(len(state))])
    torch.export.save(program, file := io.BytesIO())
    return file.getvalue()


class _OnOneTask(nn.Module):
    """`ObservationSpec.pack`, the policy and `ActionSpec.unpack`, all in torch."""

    def __init__(self, policy: ActingPolicy, spec: TaskSpec, task: int) -> None:
        super().__init__()
        self.policy, self._spec, self._task = policy, spec, task

    def forward(self, observation: Any, state: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        memory = torch.zeros(0) if state is None else state
        chosen, _, memory = self.policy(self._pack(observation), torch.tensor([self._task]), memory[None])
        action = self._unpack(chosen[0])
        return action if state is None else (action, memory[0])

    def _pack(self, observation: Any) -> dict[str, Tensor]:
        def pick(leaf: Leaf) -> Tensor:
            return reduce(operator.getitem, leaf.path, observation)

        spec = self._spec.observation
        row = {name: pick(leaf) for name, leaf in spec.images.items()}
        numbers = [pick(leaf).flatten() for leaf in spec.vectors]
        symbols = [pick(leaf).flatten() - torch.tensor(leaf.starts) for leaf in spec.symbols]
        for name, parts, zeros in zip((VECTOR, SYMBOLS), (numbers, symbols), spec.padding, strict=True):
            if name in spec.columns:
                row[name] = functional.pad(torch.cat(parts), (0, zeros)) if parts else torch.zeros(zeros)
        return {name: column[None] for name, column in row.items()}

    def _unpack(self, action: Tensor) -> Tensor:
        spec = self._spec.action
        if spec.choices:
            return action + spec.start
        low, high = torch.tensor(spec.low), torch.tensor(spec.high)
        return torch.minimum(low + (action[: spec.width] + 1) * (high - low) / 2, high).reshape(spec.shape)


def _example(leaves: Sequence[Leaf], frames: int, depth: int = 0) -> Any:
    """An observation of tensors, from the leaves that share their first `depth` keys."""
    leaf = leaves[0]
    if len(leaf.path) == depth:
        window = (frames,) if leaf.kind == "image" and frames > 1 else ()
        dtype = {"vector": torch.float32, "symbols": torch.int64, "image": torch.uint8}[leaf.kind]
        return torch.zeros((*window, *leaf.shape), dtype=dtype)
    keys = dict.fromkeys(leaf.path[depth] for leaf in leaves)
    parts = {
        key: _example([member for member in leaves if member.path[depth] == key], frames, depth + 1) for key in keys
    }
    return tuple(parts.values()) if isinstance(leaf.path[depth], int) else parts
