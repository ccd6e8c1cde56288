"""Moves an agent's state into a run that has more spaces, or that tells its networks the task.

No network is asked where its inputs and actions lie. An agent is also built for a still larger run, and an axis is
known by how it grows. So Adam's moments, Fisher information and stored copies all move with their weights.
"""

from collections.abc import Collection, Mapping
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from habitus.compilation.execution import Execution
from habitus.core.actions import ActionSpec
from habitus.core.errors import InputError
from habitus.core.settings import rebuilt
from habitus.core.spaces import Leaf
from habitus.core.specs import RunSpec
from habitus.learners.engine.agent import Agent
from habitus.learners.engine.group import Group
from habitus.learners.engine.kinds import Kind
from habitus.learners.engine.state import export_state, restore_structure
from habitus.networks.preprocessor import InputSpec

_MORE_TASKS, _MORE_NUMBERS, _MORE_ACTIONS = 7, 53, 17
_READ = "inputs", "features", "features and task", "critic"
"""The layouts that a first layer reads."""
_MEASURED = "preprocessor.", "observation_statistics."


def grown(
    arrays: Mapping[str, Any], old: RunSpec, run: RunSpec, kinds: Mapping[str, Kind], new_roles: Collection[str] = ()
) -> dict[str, Any]:
    """The state of an agent of `run` that does on `old`'s tasks what the stored one did. `new_roles` start afresh."""
    new = tuple(f"by_role.{role}." if role in kinds else f"{role}." for role in new_roles)
    stored = {name: value for name, value in arrays.items() if not name.startswith(new)}
    runs = old, run, _larger(run)
    agent, probe = (_built(its, kinds, stored) for its in runs[1:])
    state, probed, layouts = agent.state_dict(), probe.state_dict(), [_layouts(its, run) for its in runs]
    wanted, roles = {name for name in state if not name.startswith(new)}, tuple(f"by_role.{role}." for role in kinds)
    for name in sorted((wanted - stored.keys()) | {name for name in stored.keys() - wanted if name.startswith(roles)}):
        if not any(part in name for part in _MEASURED):
            raise InputError(f"its networks are others, and only one of the two runs has a {name}")

    @cache
    def with_phase() -> dict[str, Any]:
        last = run.phases[-1].model_copy(update={"index": len(run.phases)})
        return _built(rebuilt(run, phases=(*run.phases, last)), kinds, stored).state_dict()

    def segments(name: str, axis: int) -> tuple[str, list[int], list[int]]:
        sizes = tuple(its[name].shape[axis] for its in (stored, state, probed))
        for kind in (kind for kind in layouts[0] if sizes == tuple(sum(its[kind]) for its in layouts)):
            return kind, layouts[0][kind], layouts[1][kind]
        if sizes[0] == sizes[1] or sizes[2] == sizes[1] < with_phase()[name].shape[axis]:
            return "", [sizes[0]], [sizes[1]]
        raise InputError(f"its {name} has the shape {stored[name].shape}, and {tuple(state[name].shape)} is needed")

    loaded = {
        name: _placed(
            name, torch.tensor(stored[name]), state[name], [segments(name, at) for at in range(state[name].dim())]
        )
        for name in wanted & stored.keys()
        if isinstance(state[name], Tensor)
    }
    # Networks share tensors, so those of the new roles must not be loaded over these.
    agent.load_state_dict(loaded, strict=False)
    agent.observation_statistics.refresh()
    return export_state(agent)


def places(old: list[int], new: list[int]) -> list[int]:
    """Where the entries of these segments lie once each segment has grown."""
    return [
        start + at
        for start, was, now in zip(accumulate(new, initial=0), old, new, strict=False)
        for at in range(min(was, now))
    ]


def parameter_segments(action: ActionSpec) -> list[int]:
    """Of a distribution's parameters."""
    return [action.numbers, action.numbers, action.width - action.numbers]


def _built(run: RunSpec, kinds: Mapping[str, Kind], arrays: dict[str, Any]) -> Agent:
    with torch.random.fork_rng(devices=[]):
        agent = Agent(run, kinds, Group(), Execution())
        restore_structure(agent, arrays)
    return agent


def _larger(run: RunSpec) -> RunSpec:
    task, action = run.tasks[-1], run.action
    if len(run.spaces) > 1:
        if action.choices:
            action = ActionSpec(choices=action.choices + _MORE_ACTIONS)
        elif not action.sizes:
            action = ActionSpec(low=(-1,) * (action.width + _MORE_ACTIONS), high=(1,) * (action.width + _MORE_ACTIONS))
        numbers = Leaf(shape=(run.observation.vector_width + _MORE_NUMBERS,))
        task = rebuilt(
            task, observation=rebuilt(task.observation, leaves=(numbers, *task.observation.own_images)), action=action
        )
    return rebuilt(run, tasks=run.tasks + (task,) * _MORE_TASKS)


def _layouts(run: RunSpec, widest: RunSpec) -> dict[str, list[int]]:
    """The segments of each kind of axis. Each grows at its end."""
    spec, observation, action = InputSpec.of(run), run.observation, run.action
    symbols = observation.symbol_sizes + [0] * (len(widest.observation.symbol_sizes) - len(observation.symbol_sizes))
    before, after = [spec.numbers, *symbols], [observation.mask_width, len(spec.spaces), spec.tasks]
    features = [*before, spec.network_width - sum(before) - sum(after), *after]
    return {
        "inputs": [*before, observation.pixels, *after],
        "features": features,
        "features and task": [*features[:-1], len(run.tasks)],
        "critic": [action.width, *features],
        "head": parameter_segments(action),
        "action": [action.width],
        "numbers": [spec.numbers],
        "tasks": [len(run.tasks)],
        "shared and tasks": [1 + len(run.tasks)],
    }


def _placed(name: str, stored: Tensor, initial: Tensor, axes: list[tuple[str, list[int], list[int]]]) -> Tensor:
    result = initial.detach().clone()
    if name.endswith("weight") and any(kind in _READ for kind, _, _ in axes[1:]):
        result.zero_()  # Some new inputs are 1 on the old tasks.
    there, here = [places(old, new) for _, old, new in axes], [places(new, old) for _, old, new in axes]
    result[np.ix_(*there)] = stored[np.ix_(*here)]
    return result
