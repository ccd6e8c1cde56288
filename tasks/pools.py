"""EnvPool (Weng et al., 2022), which steps many copies of a task in one call of C++."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from habitus.core.errors import InputError
from habitus.core.task_spec import TaskSpec
from habitus.tasks.config import TaskConfig
from habitus.tasks.describe import describe_observations
from habitus.tasks.outcomes import Outcome

LIFE_LOST = "habitus/life_lost"
"""The key of a step's info that ends the episode for the learner, while the game and its return go on.

It bears habitus's name, so that no other environment uses it by chance.
"""
TRUSTED = tuple(f"dmc/{name}-" for name in ("ball_in_cup", "cartpole", "cheetah", "quadruped", "reacher", "walker"))
"""The domains in which what is learned on EnvPool's copy has been seen to work on the original.

Its contacts are not quite those of our MuJoCo: a finger that spins on one does not on the other.
"""


def load_envpool() -> ModuleType:
    try:
        import envpool
    except ImportError as error:
        raise InputError(f"EnvPool does not load ({error}). Run pip install envpool.") from error
    return envpool


@dataclass(frozen=True)
class PoolSpec:
    id: str
    time_limit: int
    options: Mapping[str, Any] = field(default_factory=dict)
    episodic_life: bool = False

    def make(self, seeds: Sequence[int], threads: int = 1) -> list["Slot"]:
        pool = load_envpool().make_gymnasium(
            self.id,
            num_envs=len(seeds),
            num_threads=min(threads, len(seeds)),
            seed=[seed % 2**31 for seed in seeds],
            **{**self.options, "max_episode_steps": self.time_limit},
        )
        return [Slot(pool, index, Lives() if self.episodic_life else None) for index in range(len(seeds))]


class Lives:
    """Those that are left in one game."""

    left = 0

    def told(self, left: int) -> dict[str, bool]:
        before, self.left = self.left, left
        return {LIFE_LOST: left < before}


def find_pool(config: TaskConfig, spec: TaskSpec) -> PoolSpec:
    """EnvPool's copy of a task. `InputError`, with the reason, if there is none."""
    if spec.mask_source:
        raise InputError("EnvPool gives no action masks. Give the task action_mask: none.")
    if (
        config.kwargs
        or config.options
        or config.log_info
        or config.wrappers
        or config.drift
        or config.levels
        or not spec.time_limit
    ):
        raise InputError(
            "EnvPool runs only tasks with a time limit, and no kwargs, options, log_info, wrappers, drift or levels."
        )
    suite, _, name = config.id.partition("/")
    if suite.lower() == "dmc":
        name = "".join(word[0].upper() + word[1:] for word in re.split("[-_]", name)) + "-v1"
    if name not in load_envpool().list_all_envs():
        raise InputError("EnvPool has no such task.")
    # Its observations have the parts of all of a domain's tasks. Only this task's own are read.
    leaves = describe_observations(load_envpool().make_spec(name).gymnasium_observation_space, config.images).leaves
    if not set(spec.observation.leaves) <= set(leaves):
        raise InputError("EnvPool's copy of it has other observations.")
    return PoolSpec(name, spec.time_limit)


@dataclass(frozen=True, eq=False)
class Slot:
    """One environment of a pool, which fixed its seed. The pool is freed with its last slot."""

    pool: Any
    index: int
    lives: Lives | None = None

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if self.lives:
            self.lives.left = 0
        # Left to itself, a pool resets in the next step, and discards that step's action.
        return _row(self.pool.reset(np.array([self.index]))[0], 0), {}

    def close(self) -> None:
        pass


def step_slots(slots: Sequence[Slot], actions: np.ndarray) -> list[Outcome]:
    """Steps slots of one pool."""
    observations, *rest, info = slots[0].pool.step(actions, np.array([slot.index for slot in slots]))
    rows = enumerate(zip(slots, *(column.tolist() for column in rest), strict=True))
    return [
        (
            _row(observations, row),
            reward,
            terminated,
            truncated,
            slot.lives.told(int(info["lives"][row])) if slot.lives else {},
        )
        for row, (slot, reward, terminated, truncated) in rows
    ]


def _row(observations: Any, row: int) -> Any:
    if isinstance(observations, dict):
        return {key: part[row] for key, part in observations.items()}
    return observations[row]
