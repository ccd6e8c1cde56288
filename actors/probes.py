"""Looks into a trained control and its default policy, which both see all that either does."""

import contextlib
import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from habitus.core.errors import InputError, suggest
from habitus.core.seeds import derive_seed
from habitus.core.spaces import Arrays, stack
from habitus.core.task_spec import TaskSpec
from habitus.networks.distributions import Categorical, Distribution
from habitus.networks.heads import distribution_over
from habitus.networks.policies import DISTRIBUTION, ActingPolicy, Policy, Ponder
from habitus.networks.snapshots import tensors
from habitus.networks.threads import threads
from habitus.tasks.drift import Values
from habitus.tasks.episodes import Simulator
from habitus.tasks.generators import Streams
from habitus.tasks.task import Task

_MOST_AT_ONCE = 128


@dataclass(frozen=True)
class Reading:
    """What the two policies make of some observations, with a row for each."""

    control: np.ndarray
    """The probability of each action or, if actions are continuous, the one that it takes when it does not explore.
    A compound action is given as [the policy has it](tasks.md#spaces)."""
    default: np.ndarray
    """Likewise. NaN, as `kl` is, if the run has no default policy."""
    entropy: np.ndarray
    """The control's, in nats."""
    kl: np.ndarray
    """KL(control ‖ default)."""


@dataclass(frozen=True)
class Trace(Reading):
    """One episode, with a row for each action."""

    observations: Sequence[Any]
    actions: Sequence[Any]
    rewards: np.ndarray
    infos: Sequence[Mapping[str, Any]]
    """What the environment said after each action."""


@dataclass(frozen=True)
class ProbeSetting:
    """Where a run's policies play one of its tasks."""

    task: Task
    index: int
    action_repeat: int
    drift: Values
    max_length: int


class Probe:
    """A run's policies, on one of its tasks. Observations and actions are as the environment has them."""

    def __init__(self, policies: Mapping[str, ActingPolicy], setting: ProbeSetting) -> None:
        self._policies, self._setting, self._spec = policies, setting, setting.task.spec

    @property
    def gates(self) -> dict[str, np.ndarray]:
        """By part of the observation, the share of each of its inputs that the default policy lets in."""
        default = self._policies.get("default")
        if not isinstance(default, Policy):
            raise InputError("gates belong to the default policy, and this run has none.")
        openness = default.openness().detach().numpy()
        return {name: openness[at] for name, at in default.spec.inputs.groups().items()}

    def read(self, observations: Iterable[Any], *, after: Iterable[Any] = ()) -> Reading:
        """Shows each observation on its own, as the next of an episode that began with those in `after`."""
        pair, rows = self._prime(observations, after)
        return pair.see(rows)

    def reaction_times(
        self, observations: Iterable[Any], *, after: Iterable[Any] = (), threshold: float = 0.5, limit: int = 5
    ) -> np.ndarray:
        """How often each is shown, as for `read`, until the control's entropy is under `threshold`; up to `limit`."""
        if limit < 1:
            raise InputError(f"limit is {limit}, but should be at least 1.")
        pair, rows = self._prime(observations, after)
        pair.stop_pondering()
        sure = [pair.see(rows).entropy < threshold for _ in range(limit - 1)]
        return 1 + np.argmax([*sure, np.ones(len(rows), bool)], axis=0)

    def play(self, episodes: int = 1, *, policy: str = "control", explore: bool = True, seed: int = 0) -> list[Trace]:
        """With `policy="default"` the default acts alone, which is a lesion of the control."""
        if episodes < 1:
            raise InputError(f"episodes is {episodes}, but should be at least 1.")
        if policy not in self._policies:
            raise InputError(f"this run has no {policy} policy to probe. {suggest(policy, self._policies)}")
        generator = torch.Generator().manual_seed(seed) if explore else None
        seeds = (derive_seed(seed, "probe", number) for number in itertools.count())
        simulator = Simulator([self._setting.task], lambda: next(seeds), patience=1, records=True)
        most = 1 if self._setting.task.habits.alone else _MOST_AT_ONCE
        with Streams(seed), contextlib.closing(simulator):
            sizes = [min(most, episodes - done) for done in range(0, episodes, most)]
            return [trace for size in sizes for trace in self._play(simulator, size, policy, generator)]

    def _play(self, simulator: Simulator, count: int, policy: str, generator: torch.Generator | None) -> list[Trace]:
        setting, pair = self._setting, _Pair(self._policies, self._spec, self._setting.index)
        episodes = [simulator.begin(0, drift=setting.drift) for _ in range(count)]
        readings, steps = [], [list[tuple[Any, Any, float, Any]]() for _ in episodes]
        while not all(episode.over for episode in episodes):
            readings.append(pair.see([episode.observation for episode in episodes]))
            for episode, action, episode_steps in zip(
                episodes, pair.wishes[policy].act(generator).numpy(), steps, strict=True
            ):
                if not episode.over:
                    shown = episode.shown
                    simulator.step([episode], [action], [setting.action_repeat])
                    episode_steps.append((shown, self._spec.action.unpack(action), episode.reported, episode.info))
                if not episode.over and episode.length >= setting.max_length:
                    simulator.release(episode)
        columns = {
            name: np.stack([getattr(reading, name) for reading in readings], axis=1) for name in vars(readings[0])
        }
        traces = []
        for at, (shown, actions, rewards, infos) in enumerate(
            zip(*episode_steps, strict=True) for episode_steps in steps
        ):
            read = {name: column[at, : len(shown)] for name, column in columns.items()}
            traces.append(Trace(observations=shown, actions=actions, rewards=np.array(rewards), infos=infos, **read))
        return traces

    def _prime(self, observations: Iterable[Any], after: Iterable[Any]) -> tuple["_Pair", list[Arrays]]:
        if self._spec.observation.history:
            raise InputError("these policies read a history of actions and rewards too. Use play, which has those.")
        pair, last = _Pair(self._policies, self._spec, self._setting.index), Arrays()
        for observation in after:
            pair.see([last := self._spec.take_in(observation, last)])
        rows = [self._spec.take_in(observation, last) for observation in observations]
        if not rows:
            raise InputError("there are no observations to show. Give a list of them.")
        return pair, rows


class _Pair:
    """The policies with their memories, in a batch of episodes. A batch of one may branch into many."""

    def __init__(self, policies: Mapping[str, ActingPolicy], spec: TaskSpec, task: int) -> None:
        self._policies, self._action, self._task = dict(policies), spec.action, task
        self._states = {name: policy.initial_state()[None] for name, policy in policies.items()}
        self.wishes: dict[str, Distribution] = {}

    def stop_pondering(self) -> None:
        """From now on, the control makes one pass for each time that it is shown something."""
        if isinstance(control := self._policies["control"], Policy):
            self._policies["control"] = brief = copy.copy(control)
            brief.spec = control.spec.replace(ponder=Ponder())

    def see(self, rows: Sequence[Arrays]) -> Reading:
        inputs = tensors(stack(rows)), torch.full((len(rows),), self._task)
        with threads(1), torch.inference_mode():
            for name, policy in self._policies.items():
                _, extras, self._states[name] = policy(*inputs, self._states[name].expand(len(rows), -1))
                if DISTRIBUTION not in extras:
                    raise InputError("probes read a distribution over actions, and this run's control has none.")
                self.wishes[name] = distribution_over(self._action, extras[DISTRIBUTION])
        control, default = self.wishes["control"], self.wishes.get("default")
        chosen, entropy = self._plain(control), control.entropy().numpy()
        if default is None:
            return Reading(chosen, chosen * np.nan, entropy, entropy * np.nan)
        return Reading(chosen, self._plain(default), entropy, control.kl(default).numpy())

    def _plain(self, wish: Distribution) -> np.ndarray:
        if isinstance(wish, Categorical):
            return wish.parameters[:, : self._action.choices].exp().numpy()
        if self._action.leaves:
            return wish.act(None).numpy()
        return np.array([*map(self._action.unpack, wish.act(None).numpy())])
