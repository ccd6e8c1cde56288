"""The DeepMind Control Suite (Tassa et al., 2018) as Gymnasium environments."""

import importlib
import logging
import math
import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from habitus.core.environ import variables
from habitus.core.errors import InputError, suggest

_ARM = "jaco-"
_BRICK_HEIGHT, _BRICK_REACH = 0.001, 0.1


def _dm_control(part: str) -> ModuleType:
    # Left to itself, dm_control tries each OpenGL library as it is imported, which fails on many nodes.
    backend = os.environ.get("MUJOCO_GL") or "disable"
    try:
        with variables({"MUJOCO_GL": backend}):
            module = importlib.import_module(f"dm_control.{part}")
    except Exception as error:
        raise InputError(
            f"dm_control does not load with MUJOCO_GL={backend} ({type(error).__name__}: {error}). "
            "Install that OpenGL library, or unset MUJOCO_GL: tasks with state observations need none."
        ) from error
    logging.getLogger("absl").addFilter(_concerns_the_user)
    return module


def _concerns_the_user(record: logging.LogRecord) -> bool:
    """MuJoCo warns of this attribute of dm_control's own models each time that one is loaded."""
    return "'settotalmass' is deprecated" not in record.getMessage()


def task_names() -> list[str]:
    return [*_suite_names(), *_arm_names()]


def _suite_names() -> list[str]:
    return [f"{domain}-{task}" for domain, task in _dm_control("suite").ALL_TASKS]


def _arm_names() -> list[str]:
    return [
        _ARM + name.removesuffix("_features")
        for name in _dm_control("manipulation").get_environments_by_tag("features")
    ]


def _load_arm(name: str, brick: Sequence[float] | None = None, **kwargs: Any) -> Any:
    env = _dm_control("manipulation").load(f"{name}_features", **kwargs)
    if brick is not None:
        if name != "reach_duplo" or np.shape(brick) != (2,) or not all(abs(at) <= _BRICK_REACH for at in brick):
            raise InputError(f"`brick` is the x and y of the target of {_ARM}reach_duplo, each within ±{_BRICK_REACH}.")
        env.task._prop_placer._position = (*map(float, brick), _BRICK_HEIGHT)
    return env


class ControlSuiteEnv(gymnasium.Env):
    """One task of the suite, named `DOMAIN-TASK`, or of the Jaco arm, named `jaco-TASK`."""

    def __init__(
        self, name: str, pixels: int | None = None, camera: int = 0, render_mode: str | None = None, **task_kwargs: Any
    ) -> None:
        """With `pixels`, the observation is the camera's image, of that height and width."""
        self._pixels, self._camera, self.render_mode = pixels, camera, render_mode
        self._arm = name.startswith(_ARM)
        if name not in (_arm_names() if self._arm else _suite_names()):
            raise InputError(f"there is no such task. {suggest(name, task_names())}")
        if self._arm:
            self._env = _load_arm(name.removeprefix(_ARM), **task_kwargs)
        else:
            self._env = _dm_control("suite").load(*name.split("-"), task_kwargs=task_kwargs)
        action = self._env.action_spec()
        self.action_space = gymnasium.spaces.Box(action.minimum, action.maximum, dtype=np.float64)
        self.observation_space = gymnasium.spaces.Dict(
            {
                key: gymnasium.spaces.Box(-np.inf, np.inf, spec.shape, np.float64)
                for key, spec in self._env.observation_spec().items()
            }
        )
        if pixels:
            self.observation_space = gymnasium.spaces.Box(0, 255, (pixels, pixels, 3), np.uint8)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / self._env.control_timestep()}
        limit = self._env._time_limit / self._env.control_timestep() if self._arm else self._env._step_limit
        self.time_limit = math.ceil(limit) if math.isfinite(limit) else None

    @property
    def model(self) -> Any:
        """MuJoCo's. The arm has none that lasts, since it is built anew for each episode."""
        return None if self._arm else self._env.physics.model.ptr

    def lift_time_limit(self) -> None:
        setattr(self._env, "_time_limit" if self._arm else "_step_limit", math.inf)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            (self._env.random_state if self._arm else self._env.task.random).seed(seed)
        return self._seen(self._env.reset().observation), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._env.step(action)
        terminated = step.last() and step.discount == 0
        return self._seen(step.observation), step.reward, terminated, step.last() and not terminated, {}

    def render(self) -> Any:
        return self._env.physics.render(camera_id=self._camera)

    def close(self) -> None:
        self._env.close()

    def _seen(self, state: dict[str, np.ndarray]) -> Any:
        return self._env.physics.render(self._pixels, self._pixels, self._camera) if self._pixels else state
