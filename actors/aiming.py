"""Points a composer at a reward that its run never paid."""

import math
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch

from habitus.core.errors import InputError
from habitus.core.spaces import Arrays, stack
from habitus.networks.composition import Composer
from habitus.networks.features import fit_rewards, reward_moments
from habitus.networks.policies import Policy
from habitus.networks.snapshots import tensors
from habitus.tasks.task import Task

_LONGEST_EPISODE = 1000
_RIDGE = 1e-4


@torch.no_grad()
def aim(composer: Composer, task: Task, action_repeat: int, reward: Callable[[Any], float], episodes: int) -> None:
    rows, rewards = [], []
    for observation, row in _explore(composer, task, action_repeat, episodes):
        rows.append(row)
        rewards.append(float(reward(observation)))
        if not math.isfinite(rewards[-1]):
            raise InputError(f"the reward is {rewards[-1]} for the observation {observation}.")
    features = composer.base(composer.base.encoder(tensors(stack(rows)), torch.zeros(len(rows))))
    composer.reward_weights.copy_(fit_rewards(reward_moments(features, torch.tensor(rewards)), _RIDGE))


def _explore(composer: Composer, task: Task, action_repeat: int, episodes: int) -> Iterator[tuple[Any, Arrays]]:
    """The observations after each action of each policy, in episodes that are the same every time."""
    generator, spec = torch.Generator().manual_seed(0), task.spec
    with task.make() as env:
        for seed in range(episodes * len(composer.policies)):
            policy, (observation, _) = cast(Policy, composer.policies[seed // episodes]), env.reset(seed=seed)
            row: Arrays = {}
            for step in range(_LONGEST_EPISODE * action_repeat):
                if step % action_repeat == 0:
                    seen = tensors(stack([row := spec.observation.pack(observation, row)]))
                    action = policy(seen, torch.zeros(1), torch.zeros(1, 0), generator).action[0].numpy()
                observation, _, terminated, truncated, _ = env.step(spec.action.unpack(action))
                yield observation, spec.observation.pack(observation, row)
                if terminated or truncated:
                    break
