"""From a task's id to the function that makes its environment, with its wrappers."""

import contextlib
import copy
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from habitus.core.errors import InputError, optional_module, suggest
from habitus.tasks.callables import find_callable
from habitus.tasks.config import TaskConfig
from habitus.tasks.copies import Copy, Factory
from habitus.tasks.dmc import ControlSuiteEnv, task_names
from habitus.tasks.suites import SUITES
from habitus.tasks.vectors import OneLane
from habitus.tasks.wrappers import WithOptions, wrap


def maker(config: TaskConfig) -> Factory:
    """It holds the classes and functions themselves, so that a worker need not be able to import them."""
    wrappers = [(wrapper, find_callable(wrapper.id)) for wrapper in config.wrappers]
    return partial(_wrapped, _factory(config), wrappers, config.options)


def _factory(config: TaskConfig) -> Factory:
    suite, _, name = config.id.partition("/")
    if suite.lower() == "dmc":
        return partial(_control_suite, name, config)
    if suite.lower() == "gym":
        if "max_episode_steps" in config.kwargs:
            raise InputError("Gymnasium keeps kwargs.max_episode_steps for itself. Give it as the task's time_limit.")
        return partial(_gymnasium, registered(name), config)
    if suite.lower() == "python":
        return partial(_called, find_callable(name), config)
    if suite.lower() in SUITES:
        return partial(_pooled, SUITES[suite.lower()], name, config)
    known = [f"dmc/{name}" for name in task_names()] + [f"gym/{name}" for name in gymnasium.registry]
    raise InputError(
        f"a task's id begins with dmc/, gym/, atari/, procgen/, metaworld/ or python/. {suggest(config.id, known)}"
    )


def registered(name: str) -> EnvSpec:
    """The spec travels to the workers, so they need not have seen the call that registered it."""
    module, _, name = name.rpartition(":")
    if module:
        importlib.import_module(module)
    if name not in gymnasium.registry:
        _register_library(name)
    return gymnasium.spec(name)


def _register_library(name: str) -> None:
    if name.startswith(("MiniGrid-", "BabyAI-")):
        optional_module("minigrid", extra="minigrid")
    if name.startswith("MinAtar/") and not any(known.startswith("MinAtar/") for known in gymnasium.registry):
        optional_module("minatar.gym", extra="minatar").register_envs()


def vector_env(spec: EnvSpec, config: TaskConfig, lanes: int) -> VectorEnv:
    limit: dict[str, Any] = {"max_episode_steps": config.time_limit} if config.time_limit else {}
    env = gymnasium.make_vec(spec, lanes, "vector_entry_point", **_kwargs(config), **limit)
    if getattr(env, "num_envs", lanes) != lanes:
        raise InputError(f"it was asked for {lanes} environments, and num_envs is {env.num_envs}.")
    return env


def _control_suite(name: str, config: TaskConfig) -> gymnasium.Env:
    env = ControlSuiteEnv(name, **_kwargs(config))
    if config.time_limit is None:
        return env
    env.lift_time_limit()
    return gymnasium.wrappers.TimeLimit(env, config.time_limit)


def _pooled(suite: Callable[..., gymnasium.Env], name: str, config: TaskConfig) -> gymnasium.Env:
    if config.time_limit is None:
        return suite(name, **_kwargs(config))
    # EnvPool's own limit may be lower than this one, and Procgen does not heed it.
    env = suite(name, **_kwargs(config) | {"max_episode_steps": config.time_limit})
    return gymnasium.wrappers.TimeLimit(env, config.time_limit)


def _gymnasium(spec: EnvSpec, config: TaskConfig) -> gymnasium.Env:
    if spec.entry_point is None:
        env, limit = OneLane(vector_env(spec, config, 1)), config.time_limit or spec.max_episode_steps
        return gymnasium.wrappers.TimeLimit(env, limit) if limit else env
    return gymnasium.make(spec, config.time_limit, disable_env_checker=True, **_kwargs(config))


def _called(make: Callable[..., Any], config: TaskConfig) -> gymnasium.Env:
    env = make(**_kwargs(config))
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"it gives {env!r:.40}, which is no gymnasium.Env.")
    return gymnasium.wrappers.TimeLimit(env, config.time_limit) if config.time_limit else env


def _wrapped(factory: Factory, wrappers: Sequence[Any], options: dict[str, Any]) -> gymnasium.Env:
    env = factory()
    with contextlib.ExitStack() as unless_wrapped:
        unless_wrapped.callback(Copy(lambda: env).close)
        wrapped = wrap(env, wrappers)
        unless_wrapped.pop_all()
    return WithOptions(wrapped, options) if options else wrapped


def _kwargs(config: TaskConfig) -> dict[str, Any]:
    """A copy, which the environment may keep or change."""
    return copy.deepcopy(config.kwargs)
