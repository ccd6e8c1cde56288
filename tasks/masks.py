"""Finds and reads the masks with which an environment says which actions are legal."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from habitus.core.errors import InputError
from habitus.core.task_spec import TaskSpec
from habitus.tasks.faults import Attempt, explain

_METHOD = "action_masks"
_USUAL_SOURCES = "observation.action_mask", "info.action_mask", "method"


def read_mask(
    spec: TaskSpec, env: gymnasium.Env, observation: Any, info: Mapping[str, Any], first: bool = False
) -> Any:
    """The mask as the environment has it, if there is one. The `info` of an episode's `first` step need have none."""
    if spec.mask_source == "method":
        return env.get_wrapper_attr(_METHOD)()
    if not spec.mask_source or (first and not spec.shows_mask and spec.mask_source.split(".")[1] not in info):
        return None
    return spec.mask_in(observation, info)


def find_mask(spec: TaskSpec, setting: str, env: gymnasium.Env) -> tuple[str | None, list[str]]:
    """Where the task's action masks are read, and what the user has to know of that. It plays a step."""
    if setting == "none" or (setting == "auto" and not spec.action.factors):
        return None, []
    if not spec.action.factors:
        raise InputError("its actions are continuous, so none can be masked. Remove action_mask.")
    notes = []
    for observation, info in _first_states(spec, env):
        for source in _USUAL_SOURCES if setting == "auto" else [setting]:
            mask = None
            with Attempt() as attempt:
                mask = read_mask(spec.model_copy(update={"mask_source": source}), env, observation, info)
                spec.action.forbidden(mask, spec.action.width)
                return source, []
            assert attempt.error is not None
            if mask is not None or setting != "auto" or (source == "method" and env.has_wrapper_attr(_METHOD)):
                notes.append(explain(attempt.error))
    if notes and setting != "auto":
        raise InputError(f"its action_mask is {setting}, which it does not give ({notes[0]}).")
    return None, [f"its action mask is not used ({fault}), so the agent may take any action." for fault in notes[:1]]


def _first_states(spec: TaskSpec, env: gymnasium.Env) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """As far as it gets. The next check says what is wrong with it."""
    outcome = None
    with Attempt():
        outcome = env.reset(seed=0)
    if outcome:
        yield outcome
        first_options = np.zeros(spec.action.column.shape, spec.action.column.dtype)
        with Attempt() as attempt:
            observation, *_, info = env.step(spec.action.unpack(first_options))
        if attempt.error is None:
            yield observation, info
