"""Atari, Procgen and Meta-World, each as a Gymnasium environment around one of EnvPool's."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from habitus.core.errors import InputError, suggest
from habitus.tasks.pools import Lives, PoolSpec, load_envpool
from habitus.tasks.sketches import plotted

_TABLE_CENTRE = 0.0, 0.6


class _Pooled(gymnasium.Env):
    """A pool fixes its seed, so each seed has a new one."""

    prefix: ClassVar[str] = ""
    suffix: ClassVar[str]
    usual: ClassVar[dict[str, Any]]

    def __init__(self, name: str, render_mode: str | None = None, **options: Any) -> None:
        known = self.names()
        if (key := _plain(name)) not in known:
            raise InputError(f"there is no such task. {suggest(key, known)}")
        self.pool_id, self._options, self.render_mode = known[key], self.usual | options, render_mode
        spec = load_envpool().make_spec(self.pool_id, **self._options)
        self.observation_space, self.action_space = spec.gymnasium_observation_space, spec.gymnasium_action_space
        self.time_limit: int = spec.config.max_episode_steps
        self._pool: Any = None

    @classmethod
    def names(cls) -> dict[str, str]:
        """EnvPool's id, by the name in lower case without dashes."""
        ids = [
            env_id
            for env_id in load_envpool().list_all_envs()
            if env_id.startswith(cls.prefix) and env_id.endswith(cls.suffix)
        ]
        return {_plain(env_id.removeprefix(cls.prefix).removesuffix(cls.suffix)): env_id for env_id in ids}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._pool is None:
            self._open(int(self.np_random.integers(2**31)))
        return self._pool.reset()[0][0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._pool.step(np.array([action]))
        return observation[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), self._told(info)

    def render(self) -> Any:
        return self._pool.render()[0]

    def close(self) -> None:
        self._pool = None

    def _open(self, seed: int, **more: Any) -> None:
        options = self._options | more | {"render_mode": self.render_mode}
        self._pool = load_envpool().make_gymnasium(self.pool_id, num_envs=1, num_threads=1, seed=seed, **options)

    def _told(self, info: dict[str, Any]) -> dict[str, Any]:
        return {}


class Atari(_Pooled):
    """The Arcade Learning Environment (Bellemare et al., 2013): single grey frames of 84 × 84, and all 18 actions."""

    suffix = "-v5"
    usual = {"stack_num": 1, "full_action_space": True}

    def __init__(self, name: str, episodic_life: bool = False, **options: Any) -> None:
        super().__init__(name, **options)
        self._episodic, self._lives = episodic_life, Lives()

    def pool(self) -> PoolSpec:
        """Many games at once."""
        return PoolSpec(self.pool_id, self.time_limit, self._options, self._episodic)

    @classmethod
    def names(cls) -> dict[str, str]:
        return {name: env_id for name, env_id in super().names().items() if env_id not in gymnasium.registry}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._lives.left = 0
        return super().reset(seed=seed)

    def _told(self, info: dict[str, Any]) -> dict[str, Any]:
        return self._lives.told(int(info["lives"][0])) if self._episodic else {}


class Procgen(_Pooled):
    """Procgen (Cobbe et al., 2020), in its easy mode. The seed of a reset is the number of the level."""

    suffix = "Easy-v0"
    usual = {}

    def __init__(self, name: str, **options: Any) -> None:
        if {"num_levels", "start_level"} & options.keys():
            raise InputError(
                "its levels are chosen for each episode. Give the task `levels`, in place of those kwargs."
            )
        super().__init__(name, **options)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        gymnasium.Env.reset(self, seed=seed)
        level = int(self.np_random.integers(2**31 - 1)) if seed is None else seed % (2**31 - 1)
        self._open(0, num_levels=1, start_level=level)
        return self._pool.reset()[0][0], {}


class MetaWorld(_Pooled):
    """Version 3 of Meta-World (Yu et al., 2019), with the goal shown."""

    prefix, suffix = "MetaWorld/", "-v3"
    usual = {"partially_observable": False}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._pool = None  # In a pool that is used again, the goals of hammer and shelf-place move further each time.
        self._seen, info = super().reset(seed=seed)
        return self._seen, info

    def render(self) -> Any:
        raise InputError("EnvPool may end the whole process when it draws Meta-World")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = super().step(action)
        self._seen = outcome[0]
        return outcome

    def scene(self) -> np.ndarray:
        """The goal, the first object and the hand, from above."""
        return plotted(
            {mark: (self._seen[at : at + 2] - _TABLE_CENTRE) * 2 for mark, at in (("G", 36), ("O", 4), ("@", 0))}
        )

    def _told(self, info: dict[str, Any]) -> dict[str, Any]:
        return {"success": bool(info["success"][0])}


SUITES: dict[str, type[_Pooled]] = {"atari": Atari, "procgen": Procgen, "metaworld": MetaWorld}


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
