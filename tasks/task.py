"""From a task's config to something that any process can make environments with."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import gymnasium
from gymnasium.vector import VectorEnv

from habitus.core.errors import InputError, listed
from habitus.core.task_spec import TaskSpec
from habitus.tasks.config import TaskConfig
from habitus.tasks.copies import Copy, Factory
from habitus.tasks.describe import describe_actions, describe_observations, texts_in
from habitus.tasks.dmc import ControlSuiteEnv
from habitus.tasks.drift import DriftConfig, Drifting
from habitus.tasks.faults import Attempt
from habitus.tasks.generators import Streams
from habitus.tasks.habits import Checkup, Habits, refusal
from habitus.tasks.makers import maker, registered, vector_env
from habitus.tasks.masks import find_mask
from habitus.tasks.pools import TRUSTED, PoolSpec, find_pool
from habitus.tasks.suites import SUITES, Atari
from habitus.tasks.vectors import OneLane
from habitus.tasks.wrappers import layers, replaces_normaliser, review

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
    make = maker(config)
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
        with Attempt(), contextlib.closing(Checkup(maker(inner))) as checkup:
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


def _vector(config: TaskConfig, task: Task, backend: Backend) -> Callable[[int], VectorEnv] | None:
    """Where an id has both, its vector environment may not be quite its plain one, so the user has to ask for it."""
    suite, _, name = config.id.partition("/")
    spec = registered(name) if suite.lower() == "gym" else None
    special = config.wrappers or config.options or config.log_info or config.drift or config.levels
    possible = not (special or task.spec.mask_source or task.habits.alone)
    if (
        spec
        and spec.vector_entry_point
        and possible
        and (backend == "vector" or (backend == "auto" and not spec.entry_point))
    ):
        return partial(vector_env, spec, config)
    if backend == "vector":
        raise InputError(
            "actors.backend is vector, which takes only Gymnasium ids that have a vector_entry_point, with no "
            "wrappers, options, log_info, action masks, drift or levels. Set it to auto."
        )
    return None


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
