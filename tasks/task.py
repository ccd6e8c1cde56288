"""From a task's config to something that any process can make environments with."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, cast

import gymnasium

from habitus.core.errors import InputError, suggest
from habitus.core.specs import TaskSpec
from habitus.tasks.config import TaskConfig
from habitus.tasks.describe import describe_actions, describe_observations
from habitus.tasks.dmc import ControlSuiteEnv, task_names
from habitus.tasks.drift import DriftConfig, Drifting
from habitus.tasks.pools import TRUSTED, PoolSpec, find_pool
from habitus.tasks.suites import SUITES

Backend = Literal["auto", "native", "envpool"]
Factory = Callable[[], gymnasium.Env]

_REMEDIES = {"OpenGL": " Set MUJOCO_GL=egl or MUJOCO_GL=osmesa.", "Qt": " Install Qt 5, which Debian calls libqt5gui5."}


@dataclass(frozen=True)
class Task:
    spec: TaskSpec
    make: Factory
    pool: PoolSpec | None = None
    """The copy that actors step in its place. Evaluation is on the original."""
    drift: tuple[DriftConfig, ...] = ()
    pool_id: str | None = None
    """EnvPool's name for what actors step, if they step one of its environments."""

    def start(self) -> gymnasium.Env:
        """An environment to play in."""
        return Drifting(self.make(), self.spec, [own.of for own in self.drift]) if self.drift else self.make()


def find_task(config: TaskConfig, backend: Backend = "native") -> Task:
    """Makes and resets one environment, so that a bad task fails here and not in an actor."""
    try:
        make = partial(_wrapped, _factory(config), config)
        with make() as env:
            spec = _describe(env, config)
            spec.observation.pack(env.reset(seed=0)[0])
            Drifting(env, spec, [own.of for own in config.drift])
        pool = _pool(config, spec, backend)
        return Task(spec, make, pool, config.drift, pool.id if pool else getattr(env.unwrapped, "pool_id", None))
    except InputError as error:
        raise InputError(f"{config.name}: {error}") from error
    except Exception as error:
        raise InputError(
            f"{config.name}: it does not start ({type(error).__name__}: {error}).{remedy(error)}"
        ) from error


def remedy(error: Exception) -> str:
    return next((remedy for word, remedy in _REMEDIES.items() if word in str(error)), "")


def user_modules(config: TaskConfig) -> list[str]:
    """The modules that the task's config imports by name."""
    paths = [config.id.partition("/")[2], *(wrapper.id for wrapper in config.wrappers)]
    return [path.partition(":")[0] for path in paths if ":" in path]


def _is_envpools_own(config: TaskConfig) -> bool:
    return config.id.partition("/")[0].lower() in SUITES


def _factory(config: TaskConfig) -> Factory:
    suite, _, name = config.id.partition("/")
    if suite.lower() == "dmc":
        return partial(_control_suite, name, config)
    if suite.lower() == "gym":
        module, _, name = name.rpartition(":")
        if module:
            importlib.import_module(module)
        # The spec travels to the workers, so they need not have seen the call that registered it.
        return partial(_gymnasium, gymnasium.spec(name), config)
    if suite.lower() in SUITES:
        return partial(_pooled, SUITES[suite.lower()], name, config)
    known = [f"dmc/{name}" for name in task_names()] + [f"gym/{name}" for name in gymnasium.registry]
    raise InputError(f"a task's id begins with dmc/, gym/, atari/, procgen/ or metaworld/. {suggest(config.id, known)}")


def _pool(config: TaskConfig, spec: TaskSpec, backend: Backend) -> PoolSpec | None:
    # A Gymnasium id may have been registered anew, so it is not taken for EnvPool's unless the user says so.
    if (
        backend == "native"
        or _is_envpools_own(config)
        or (backend == "auto" and not config.id.lower().startswith(TRUSTED))
    ):
        return None
    try:
        return find_pool(config, spec)
    except InputError as error:
        if backend == "auto":
            return None
        raise InputError(f"{error} Or set actors.backend to auto.") from error


def _control_suite(name: str, config: TaskConfig) -> gymnasium.Env:
    env = ControlSuiteEnv(name, **cast(dict[str, Any], config.kwargs))
    if config.time_limit is None:
        return env
    env.lift_time_limit()
    return gymnasium.wrappers.TimeLimit(env, config.time_limit)


def _pooled(suite: Callable[..., gymnasium.Env], name: str, config: TaskConfig) -> gymnasium.Env:
    if config.time_limit is None:
        return suite(name, **config.kwargs)
    # EnvPool's own limit may be lower than this one, and Procgen does not heed it.
    env = suite(name, **config.kwargs | {"max_episode_steps": config.time_limit})
    return gymnasium.wrappers.TimeLimit(env, config.time_limit)


def _gymnasium(spec: gymnasium.envs.registration.EnvSpec, config: TaskConfig) -> gymnasium.Env:
    return gymnasium.make(spec, config.time_limit, disable_env_checker=True, **config.kwargs)


def _wrapped(factory: Factory, config: TaskConfig) -> gymnasium.Env:
    env = factory()
    for wrapper in config.wrappers:
        env = pkgutil.resolve_name(wrapper.id)(env, **wrapper.kwargs)
    return env


def _describe(env: gymnasium.Env, config: TaskConfig) -> TaskSpec:
    base = env.unwrapped
    if isinstance(base, ControlSuiteEnv):
        # The suite pays at most 1 a step, but for lqr, which has no time limit.
        time_limit = config.time_limit or base.time_limit
        best_return = time_limit if base.time_limit and not config.wrappers else None
    elif _is_envpools_own(config):
        time_limit, best_return = env.get_wrapper_attr("time_limit"), None
    else:
        time_limit = config.time_limit or (env.spec and env.spec.max_episode_steps) or None
        best_return = None if config.wrappers else getattr(base, "best_return", None)
    if any(own.of.startswith(("reward", "attribute")) for own in config.drift):
        best_return = None
    return TaskSpec(
        name=config.name,
        observation=describe_observations(env.observation_space),
        action=describe_actions(env.action_space, config.action_bounds),
        time_limit=time_limit,
        best_return=best_return,
        levels=config.levels or 0,
        reward_unit=1.0 if isinstance(base, ControlSuiteEnv) and best_return else None,
        drifts=bool(config.drift),
    )
