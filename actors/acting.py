"""A batch of episodes, as the input of one call of a policy."""

from collections.abc import Sequence

import torch
from torch import Tensor

from habitus.core.spaces import stack
from habitus.networks.snapshots import tensors
from habitus.tasks.episodes import Episode


def policy_inputs(episodes: Sequence[Episode]) -> tuple[dict[str, Tensor], Tensor]:
    """The episodes' observations and tasks, as policies take them."""
    observation = tensors(stack([episode.observation for episode in episodes]))
    return observation, torch.tensor([episode.task for episode in episodes])
