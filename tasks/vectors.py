"""Gymnasium's vector environments, in any of the three modes in which they reset an episode that has ended."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from habitus.core.errors import InputError
from habitus.core.messages import EpisodeResult
from habitus.core.spaces import Arrays, as_array
from habitus.core.task_spec import TaskSpec
from habitus.tasks.faults import Attempt
from habitus.tasks.outcomes import LARGEST_REWARD, SUCCESS_KEYS, read_reset, success_lasts


class Ending(NamedTuple):
    final: Arrays
    terminated: bool
    total: float
    length: int
    success: bool | None

    def result(self, task: int) -> EpisodeResult:
        return EpisodeResult(task, self.total, self.length, self.success)


class Tick(NamedTuple):
    """What came of one call, in every lane."""

    stepped: np.ndarray
    """False where the call only reset a lane, and its action was not taken."""
    reward: np.ndarray
    over: np.ndarray
    endings: dict[int, Ending]
    """By lane."""
    begun: list[int]
    """The lanes whose new observation is the first of an episode."""


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    if not isinstance(env, VectorEnv):
        raise InputError(f"its vector_entry_point gives a {type(env).__name__}, which is no VectorEnv.")
    # Gymnasium's own vector environments share one dict of metadata, in which the last to be made has left its mode.
    mode = vars(env.unwrapped).get("autoreset_mode") or env.metadata.get("autoreset_mode")
    if mode is None:  # A wrong guess would store steps that span two episodes.
        raise InputError('it does not say when it resets. Give it metadata["autoreset_mode"], an AutoresetMode.')
    return AutoresetMode(mode)


class Lanes:
    """A *lane* is one of a vector environment's copies."""

    def __init__(self, env: VectorEnv, spec: TaskSpec) -> None:
        self.env, self.count, self._spec, self._mode = env, env.num_envs, spec, autoreset_mode(env)
        self.observation: Arrays = {}
        self._all = self._stepping = np.ones(self.count, bool)
        self._resetting: list[int] = []
        self._totals, self._starts, self._calls = np.zeros(self.count), np.zeros(self.count, int), 0
        self._oldest = 0
        """The call at which the oldest episode began."""
        self._success = np.full(self.count, -1)
        """In each lane's episode so far. -1: it has said nothing of that."""

    def reset(self, seed: int) -> None:
        self.observation = self._spec.observation.pack(read_reset(self.env.reset(seed=seed))[0], rows=self.count)

    def step(self, actions: np.ndarray) -> Tick:
        seen, reward, terminated, truncated, info = self.env.step(self._spec.action.unpack_rows(actions))
        reward, terminated = self._column(reward, np.float64), self._column(terminated, np.bool_)
        over, stepped, begun = terminated | self._column(truncated, np.bool_), self._stepping, self._resetting
        if begun:
            reward[begun], over[begun] = 0, False
        if not all(abs(value) <= LARGEST_REWARD for value in reward.tolist()):
            raise ValueError(f"the rewards are {reward}")
        self._totals += reward
        self._calls += 1
        if info:
            self._read_success(info, stepped & ~over if self._mode is AutoresetMode.SAME_STEP else stepped)
        packed = self._spec.observation.pack(seen, self.observation, self.count, begun)
        endings, self._stepping, self._resetting = {}, self._all, []
        if ended := over.nonzero()[0].tolist():
            if self._mode is AutoresetMode.SAME_STEP:
                self._read_success(info.get("final_info", {}), over)
            endings = {lane: self._end(lane, packed, info, bool(terminated[lane])) for lane in ended}
            self._oldest = int(self._starts.min())
            if self._mode is AutoresetMode.NEXT_STEP:
                self._stepping, self._resetting = ~over, ended
            else:
                if self._mode is AutoresetMode.DISABLED:
                    seen = read_reset(self.env.reset(options={"reset_mask": over.copy()}))[0]
                begun, first = ended, self._spec.observation.pack(seen, rows=self.count)
                for name, column in packed.items():
                    column[ended] = first[name][ended]
        if self._spec.time_limit and self._calls - self._oldest >= self._spec.time_limit:
            raise ValueError(f"an episode has outlasted max_episode_steps, which is {self._spec.time_limit}")
        self.observation = packed
        return Tick(stepped, reward, over, endings, begun)

    def close(self) -> None:
        with Attempt():
            self.env.close()

    def _column(self, values: Any, dtype: type) -> np.ndarray:
        return as_array(values).astype(dtype).reshape(self.count)

    def _read_success(self, info: Mapping[str, Any], lanes: np.ndarray) -> None:
        for key in (key for key in SUCCESS_KEYS if key in info):
            values = as_array(info[key])
            if values.size == self.count and values.dtype.kind in "biuf":
                said = lanes & self._column(info.get(f"_{key}", self._all), np.bool_)
                self._success[said] = np.maximum(
                    self._success * success_lasts(key, self._spec.success), values.ravel() >= 1
                )[said]
                return

    def _end(self, lane: int, packed: Arrays, info: Mapping[str, Any], terminated: bool) -> Ending:
        if self._mode is AutoresetMode.SAME_STEP:
            before = {name: column[lane] for name, column in self.observation.items()}
            final = self._spec.observation.pack(_final_observation(self.env, info, lane), before)
        else:
            final = {name: column[lane].copy() for name, column in packed.items()}
        success, length = int(self._success[lane]), self._calls - int(self._starts[lane])
        ending = Ending(final, terminated, float(self._totals[lane]), length, None if success < 0 else bool(success))
        self._totals[lane], self._success[lane] = 0, -1
        self._starts[lane] = self._calls + (self._mode is AutoresetMode.NEXT_STEP)
        return ending


class OneLane(gymnasium.Env):
    """A vector environment of one lane, as an ordinary environment. Evaluation plays on this."""

    def __init__(self, env: VectorEnv) -> None:
        self.vector, self._mode = env, autoreset_mode(env)
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.render_mode, self.metadata, self.spec = env.render_mode, env.metadata, env.spec
        self.best_return = getattr(env.unwrapped, "best_return", None)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        seen, info = read_reset(self.vector.reset(seed=seed, **({"options": options} if options else {})))
        return _lane(self.vector, seen, 0), dict(_first(info))

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        seen, reward, terminated, truncated, info = self.vector.step(self._batched(action))
        if self._mode is AutoresetMode.SAME_STEP and (terminated[0] or truncated[0]):
            seen, info = _final_observation(self.vector, info, 0), info.get("final_info", {})
        else:
            seen = _lane(self.vector, seen, 0)
        return seen, reward[0], terminated[0], truncated[0], dict(_first(info))

    def _batched(self, action: Any) -> Any:
        if isinstance(action, dict | tuple):
            return concatenate(self.action_space, [action], cast(Any, create_empty_array(self.action_space)))
        return np.array([action])

    def render(self) -> Any:
        frames = self.vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.close()


def _lane(env: VectorEnv, observations: Any, lane: int) -> Any:
    return [*iterate(env.observation_space, observations)][lane]


def _final_observation(env: VectorEnv, info: Mapping[str, Any], lane: int) -> Any:
    if "final_obs" not in info:
        raise ValueError('it resets in the same step, so info["final_obs"] should have the last observation')
    return _lane(env, info["final_obs"], lane) if isinstance(info["final_obs"], Mapping) else info["final_obs"][lane]


def _first(info: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The first lane's info. A key with an underscore before it says which lanes have that key."""
    for key, value in info.items():
        if not key.startswith("_") and info.get(f"_{key}", [True])[0]:
            yield key, dict(_first(value)) if isinstance(value, Mapping) else value[0] if np.ndim(value) else value
