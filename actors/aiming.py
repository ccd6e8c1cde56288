"""Points a composer at a reward that its run never gave."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch

from habitus.core.errors import InputError
from habitus.core.spaces import FORBIDDEN, Arrays, stack
from habitus.networks.composition import Composer
from habitus.networks.policies import Policy
from habitus.networks.snapshots import tensors
from habitus.tasks.episodes import Simulator
from habitus.tasks.generators import Streams
from habitus.tasks.outcomes import read_reward, snapshot
from habitus.tasks.task import Task

_LONGEST_EPISODE = 1000


def aim(composer: Composer, task: Task, action_repeat: int, reward: Callable[[Any], float], episodes: int) -> None:
    if task.spec.observation.history:
        raise InputError("these policies read the rewards in their history, so they cannot be given another.")
    rows, rewards = [], []
    with Streams(0), contextlib.closing(Simulator([task], lambda: 0, patience=1, records=True)) as simulator:
        for observation, row in _explore(composer, simulator, task, action_repeat, episodes):
            rows.append(row)
            rewards.append(read_reward(reward(snapshot(observation))))
            if not math.isfinite(rewards[-1]):
                raise InputError(f"the reward is {rewards[-1]} for the observation {observation}.")
    with torch.no_grad():
        composer.aim(tensors(stack(rows)), torch.zeros(len(rows)), torch.tensor(rewards))


def _explore(
    composer: Composer, simulator: Simulator, task: Task, action_repeat: int, episodes: int
) -> Iterator[tuple[Any, Arrays]]:
    """The observations after each step of each policy, in episodes that are the same every time."""
    generator, spec = torch.Generator().manual_seed(0), task.spec
    for seed in range(episodes * len(composer.policies)):
        policy, episode = cast(Policy, composer.policies[seed // episodes]), simulator.begin(0, seed)
        row: Arrays = {}
        while not episode.over:
            if episode.blocked or episode.length % action_repeat == 0:
                masks = {name: column for name, column in episode.observation.items() if name == FORBIDDEN}
                seen = tensors(stack([row := spec.observation.pack(episode.shown, row) | masks]))
                with torch.no_grad():
                    action = policy(seen, torch.zeros(1), torch.zeros(1, 0), generator).action[0].numpy()
            simulator.step([episode], [action], [1])
            yield episode.shown, spec.observation.pack(episode.shown, row)
            if not episode.over and episode.length >= _LONGEST_EPISODE * action_repeat:
                simulator.release(episode)
