"""The prior over rewards of functional reward encodings: goals, linear functions and random networks."""

import torch
from torch import Tensor

_UNITS = 32
_KEPT = 0.1
"""The share of a linear reward's weights that are not zeroed. The largest draw is kept in any case."""


def noise_width(seen: int) -> int:
    """How many standard normal numbers draw one reward of so many inputs."""
    return 1 + 2 * seen + _UNITS * (seen + 2)


def random_rewards(noise: Tensor, states: Tensor, goals: Tensor, radius: float) -> Tensor:
    """The [functions, rows] rewards of [functions, rows, inputs] states, from -1 to 1. Each kind is as likely.

    A goal pays 0 where the root mean square distance to it is under `radius`, and -1 elsewhere.
    """
    seen = states.shape[-1]
    kind, slopes, keeping, first, bias, second = noise.split([1, seen, seen, _UNITS * seen, _UNITS, _UNITS], -1)
    kind, slopes, keeping = map(_uniform, (kind, slopes, keeping))
    reached = (states - goals[:, None]).square().mean(-1) < radius**2
    kept = (keeping > 1 - _KEPT) | (keeping == keeping.amax(-1, keepdim=True))
    linear = (states * ((2 * slopes - 1) * kept)[:, None]).sum(-1)
    hidden = (states @ first.unflatten(-1, (seen, _UNITS)) * seen**-0.5 + bias[:, None]).tanh()
    network = (hidden * second[:, None]).sum(-1) * _UNITS**-0.5
    return torch.where(kind < 1 / 3, reached.float() - 1, torch.where(kind < 2 / 3, linear, network)).clamp(-1, 1)


def _uniform(normal: Tensor) -> Tensor:
    return 0.5 + 0.5 * (normal * 0.5**0.5).erf()
