"""From a task's config to something that any process can make environments with."""

import contextlib
import copy
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from habitus.core.errors import InputError, listed, optional_module, suggest
from habitus.core.specs import TaskSpec
from habitus.tasks.callables import find_callable
from habitus.tasks.config import TaskConfig
from habitus.tasks.copies import Copy, Factory
from habitus.tasks.describe import describe_actions, describe_observations, texts_in
from habitus.tasks.dmc import ControlSuiteEnv, task_names
from habitus.tasks.drift import DriftConfig, Drifting
from habitus.tasks.faults import Attempt
from habitus.tasks.generators import Streams
from habitus.tasks.habits import Checkup, Habits, refusal
from habitus.tasks.masks import find_mask
from habitus.tasks.pools import TRUSTED, PoolSpec, find_pool
from habitus.tasks.suites import SUITES, Atari
from habitus.tasks.vectors import OneLane
from habitus.tasks.wrappers import WithOptions, layers, replaces_normaliser, review, wrap

Backend = Literal["auto", "native", "envpool", "vector"]

_MOST_COMPARED = 8
"""Of the tasks that share an id, only this many have their copies compared. The rest are taken to be like them."""


@dataclass(frozen=True)
class Task:
    spec: TaskSpec
    make: Factory
    pool: PoolSpec | None = None
    """The copy that actors step in its place. Evaluation is on the original."""
    drift: tuple[DriftConfig, ...] = ()
    pool_id: str | None = None
    """EnvPool's name for what actors step, if they step one of its environments."""
    vector: Callable[[int], VectorEnv] | None = None
    """Makes the vector environment of so many lanes that actors step in its place."""
    habits: Habits = field(default_factory=Habits)
    needs_normaliser: bool = False
    """Whether habitus's normaliser stands in for a wrapper's."""
    notes: tuple[str, ...] = ()
    """What the user has to know of it. Each is a sentence that follows the task's name and a colon."""
    objections: tuple[str, ...] = ()
    """Likewise, the reasons not to start a run on it."""
    log_info: Mapping[str, str] = field(default_factory=dict)

    def start(self, seed: int) -> Copy:
        """An environment to play in. `seed` fixes what it draws from the global generators while it is built."""
        streams = Streams(seed, self.habits.generators) if self.habits.generators else None
        return Copy(self._drifting if self.drift else self.make, streams, bool(self.habits.alone))

    def _drifting(self) -> gymnasium.Env:
        return Drifting(self.make(), self.spec, [drift.of for drift in self.drift])


def find_task(
    config: TaskConfig, backend: Backend = "native", siblings: Sequence[Task] = (), stored: bool = False
) -> Task:
    """Makes, resets and steps the environment, so that a bad task fails here and not in an actor.

    `siblings` are the run's earlier tasks of the same id, whose copies may share something with this one's. In a
    run that is `stored`, a task that cannot step does not keep the others from being used.
    """
    with Streams(0), Attempt() as attempt:
        task = _checked(config, siblings, stored)
        if vector := _vector(config, task, backend):
            return replace(task, vector=vector)
        pool = _pool(config, task.spec, backend)
        return replace(task, pool=pool, pool_id=pool.id) if pool else task
    raise InputError(f"{config.name}: {refusal('it does not start', attempt.error)}") from attempt.error


def user_modules(config: TaskConfig) -> list[str]:
    """The modules that the task's config imports by name."""
    paths = [config.id.partition("/")[2], *(wrapper.id for wrapper in config.wrappers)]
    return [path.partition(":")[0] for path in paths if ":" in path]


def _checked(config: TaskConfig, siblings: Sequence[Task], stored: bool) -> Task:
    make = _maker(config)
    with contextlib.closing(Checkup(make)) as checkup:
        env = checkup.copy.env
        spec = _describe(env, config)
        Drifting(env, spec, [drift.of for drift in config.drift])
        notes, objections = review(env)
        objections += _overridden(env, config)
        mask_source, mask_notes = find_mask(spec, config.action_mask, checkup.copy)
        spec, notes = spec.model_copy(update={"mask_source": mask_source}), notes + mask_notes
        if mask_source and any(drift.of == "action_share" for drift in config.drift):
            objections.append("action_share would put masked actions in place of others. Give it action_mask: none.")
        if texts := texts_in(env.observation_space):
            notes.append(f"the agent does not see {listed(texts)}, which is text.")
        plain = not (config.wrappers or config.drift or config.levels)
        pool = env.unwrapped.pool() if plain and isinstance(env.unwrapped, Atari) else None
        task = Task(spec, make, pool, config.drift, getattr(env.unwrapped, "pool_id", None), log_info=config.log_info)
        try:
            checkup.step_once(spec)
        except InputError as error:
            if not stored:
                raise
            return replace(task, objections=(str(error),))
        if _is_foreign(env, config) and len(siblings) < _MOST_COMPARED:
            checkup.compare_copies(spec, [sibling.make for sibling in siblings[-1:]], partial(_keeper_of_state, config))
    habits = checkup.habits
    if len(siblings) >= _MOST_COMPARED:
        generators = habits.generators.union(*(sibling.habits.generators for sibling in siblings))
        habits = replace(habits, generators=generators, remembers=habits.remembers or siblings[-1].habits.remembers)
    return replace(
        task,
        habits=habits,
        needs_normaliser=replaces_normaliser(env),
        notes=(*notes, *checkup.notes),
        objections=(*objections, *checkup.objections),
    )


def _is_foreign(env: gymnasium.Env, config: TaskConfig) -> bool:
    """Whether its habits are unknown. The suites' own environments repeat themselves, and share nothing."""
    base = env.unwrapped.vector.unwrapped if isinstance(env.unwrapped, OneLane) else env.unwrapped
    modules = [type(layer).__module__ for layer in (base, *layers(env))]
    levelled = config.levels and config.id.lower().startswith(("gym/", "python/"))
    return bool(config.wrappers or levelled) or not all(
        module.startswith(("gymnasium.", "habitus.")) for module in modules
    )


def _keeper_of_state(config: TaskConfig) -> str:
    """The innermost wrapper with which a used copy differs from a new one, or else the environment."""
    names = ["the environment", *(f"the wrapper {wrapper.id}" for wrapper in config.wrappers)]
    for count, name in enumerate(names[:-1]):
        inner = config.model_copy(update={"wrappers": config.wrappers[:count]})
        # Without its outer wrappers, it may have spaces that habitus cannot read.
        with Attempt(), contextlib.closing(Checkup(_maker(inner))) as checkup:
            if checkup.keeps_state(_describe(checkup.copy.env, inner)):
                return name
    return names[-1]


def _overridden(env: gymnasium.Env, config: TaskConfig) -> list[str]:
    """The settings of the task that would have no effect."""
    suite, kwargs, limit = config.id.partition("/")[0].lower(), config.kwargs, config.time_limit
    own_key = "time_limit" if suite == "dmc" else "max_episode_steps"
    timers = [layer.spec for layer in layers(env) if limit and isinstance(layer, gymnasium.wrappers.TimeLimit)]
    shortest = min((timer.max_episode_steps for timer in timers if timer and timer.max_episode_steps), default=None)
    problems = {
        f"time_limit replaces kwargs.{own_key}. Give only one of them.": limit and own_key in kwargs,
        f"{suite} takes no options at a reset. Remove them.": config.options and suite not in ("gym", "python"),
        "Procgen ignores kwargs.max_episode_steps. Give it as time_limit.": suite == "procgen" and own_key in kwargs,
        "each episode is seeded anew, so kwargs.random has no effect. Set the run's seed, or give the task levels.": (
            suite == "dmc" and "random" in kwargs
        ),
        f"a TimeLimit wrapper ends its episodes at {shortest} steps, before time_limit. Remove one of them.": (
            limit and shortest and shortest < limit
        ),
    }
    return [problem for problem, found in problems.items() if found]


def _is_envpools_own(config: TaskConfig) -> bool:
    return config.id.partition("/")[0].lower() in SUITES


def _factory(config: TaskConfig) -> Factory:
    suite, _, name = config.id.partition("/")
    if suite.lower() == "dmc":
        return partial(_control_suite, name, config)
    if suite.lower() == "gym":
        if "max_episode_steps" in config.kwargs:
            raise InputError("Gymnasium keeps kwargs.max_episode_steps for itself. Give it as the task's time_limit.")
        return partial(_gymnasium, _registered(name), config)
    if suite.lower() == "python":
        return partial(_called, find_callable(name), config)
    if suite.lower() in SUITES:
        return partial(_pooled, SUITES[suite.lower()], name, config)
    known = [f"dmc/{name}" for name in task_names()] + [f"gym/{name}" for name in gymnasium.registry]
    raise InputError(
        f"a task's id begins with dmc/, gym/, atari/, procgen/, metaworld/ or python/. {suggest(config.id, known)}"
    )


def _registered(name: str) -> EnvSpec:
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


def _vector(config: TaskConfig, task: Task, backend: Backend) -> Callable[[int], VectorEnv] | None:
    """Where an id has both, its vector environment may not be quite its plain one, so the user has to ask for it."""
    suite, _, name = config.id.partition("/")
    spec = _registered(name) if suite.lower() == "gym" else None
    special = config.wrappers or config.options or config.log_info or config.drift or config.levels
    possible = not (special or task.spec.mask_source or task.habits.alone)
    if (
        spec
        and spec.vector_entry_point
        and possible
        and (backend == "vector" or (backend == "auto" and not spec.entry_point))
    ):
        return partial(_vector_env, spec, config)
    if backend == "vector":
        raise InputError(
            "actors.backend is vector, which takes only Gymnasium ids that have a vector_entry_point, with no "
            "wrappers, options, log_info, action masks, drift or levels. Set it to auto."
        )
    return None


def _vector_env(spec: EnvSpec, config: TaskConfig, lanes: int) -> VectorEnv:
    limit: dict[str, Any] = {"max_episode_steps": config.time_limit} if config.time_limit else {}
    env = gymnasium.make_vec(spec, lanes, "vector_entry_point", **_kwargs(config), **limit)
    if getattr(env, "num_envs", lanes) != lanes:
        raise InputError(f"it was asked for {lanes} environments, and num_envs is {env.num_envs}.")
    return env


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
        env, limit = OneLane(_vector_env(spec, config, 1)), config.time_limit or spec.max_episode_steps
        return gymnasium.wrappers.TimeLimit(env, limit) if limit else env
    return gymnasium.make(spec, config.time_limit, disable_env_checker=True, **_kwargs(config))


def _called(make: Callable[..., Any], config: TaskConfig) -> gymnasium.Env:
    env = make(**_kwargs(config))
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"it gives {env!r:.40}, which is no gymnasium.Env.")
    return gymnasium.wrappers.TimeLimit(env, config.time_limit) if config.time_limit else env


def _maker(config: TaskConfig) -> Factory:
    """It holds the classes and functions themselves, so that a worker need not be able to import them."""
    wrappers = [(wrapper, find_callable(wrapper.id)) for wrapper in config.wrappers]
    return partial(_wrapped, _factory(config), wrappers, config.options)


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


def _describe(env: gymnasium.Env, config: TaskConfig) -> TaskSpec:
    base = env.unwrapped
    if isinstance(base, ControlSuiteEnv):
        # The suite gives at most 1 a step, but for lqr, which has no time limit.
        time_limit = config.time_limit or base.time_limit
        best_return = time_limit if base.time_limit and not config.wrappers else None
    elif _is_envpools_own(config):
        time_limit, best_return = env.get_wrapper_attr("time_limit"), None
    else:
        time_limit = config.time_limit or (env.spec and env.spec.max_episode_steps) or None
        best_return = None if config.wrappers else getattr(base, "best_return", None)
    if any(drift.of.startswith(("reward", "attribute")) for drift in config.drift):
        best_return = None
    return TaskSpec(
        name=config.name,
        observation=describe_observations(env.observation_space, config.images),
        action=describe_actions(env.action_space, config.action_bounds),
        time_limit=time_limit,
        best_return=best_return,
        levels=config.levels or 0,
        reward_unit=1.0 if isinstance(base, ControlSuiteEnv) and best_return else None,
        drifts=any(len({*drift.at.values()}) > 1 for drift in config.drift),
        success=config.success,
    )
