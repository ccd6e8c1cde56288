"""A policy for any reward, which it is given as a few labelled states (Frans et al., 2024)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.core.actions import ActionSpec
from habitus.core.settings import Settings
from habitus.networks.distributions import Distribution, one_hot
from habitus.networks.heads import head_type
from habitus.networks.layers import mlp
from habitus.networks.policies import Aimable, Decision
from habitus.networks.preprocessor import InputSpec, Preprocessor

_BINS, _HEADS, _LAYERS = 32, 2, 2
_LOG_STD = -5.0, 2.0


def rescaled(rewards: Tensor, labels: Tensor) -> Tensor:
    """So that the `labels` go from -1 to 1 on their last axis. Unless episodes end, that changes no policy's rank."""
    low, high = labels.amin(-1, keepdim=True), labels.amax(-1, keepdim=True)
    return (2 * rewards - low - high) / (high - low).where(high > low, 1)


class _Attention(nn.Module):
    """One layer of a transformer, with normalisation before each of its two halves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.asking, self.answering, self.mixing = (
            nn.Linear(width, 3 * width, bias=False),
            nn.Linear(width, width),
            mlp(width, width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        asked = self.asking(functional.layer_norm(tokens, tokens.shape[-1:]))
        queries, keys, values = asked.unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        heard = (queries @ keys.mT * queries.shape[-1] ** -0.5).softmax(-1) @ values
        tokens = tokens + self.answering(heard.transpose(1, 2).flatten(2))
        mixed: Tensor = tokens + self.mixing(functional.layer_norm(tokens, tokens.shape[-1:]))
        return mixed


class RewardEncoder(nn.Module):
    """A transformer that knows no order, over pairs of a state and its reward."""

    def __init__(self, seen: int, width: int) -> None:
        super().__init__()
        self.states, self.bins = nn.Linear(seen, width), nn.Parameter(torch.randn(_BINS, width))
        self.layers = nn.Sequential(*(_Attention(2 * width) for _ in range(_LAYERS)))
        self.head = nn.Linear(2 * width, 2 * width)

    def forward(self, states: Tensor, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log deviation of the code of each of some [functions, pairs] of `rescaled` rewards."""
        bins = one_hot(((rewards + 1) / 2 * _BINS).floor().clamp(0, _BINS - 1), _BINS)
        tokens = torch.cat([self.states(states), bins @ self.bins], -1)
        mean, log_std = self.head(self.layers(tokens).mean(1)).chunk(2, -1)
        return mean, log_std


class EncodedRewardSpec(Settings):
    inputs: InputSpec
    action: ActionSpec
    hidden: tuple[int, ...]
    width: int
    tasks: int


class EncodedRewardPolicy(Aimable):
    spec_type = EncodedRewardSpec
    spec: EncodedRewardSpec
    codes: Tensor
    """By task, that of its reward."""

    def __init__(self, spec: EncodedRewardSpec, preprocessor: Preprocessor | None = None) -> None:
        super().__init__(spec)
        self.preprocessor, self.seen = preprocessor or Preprocessor(spec.inputs), spec.inputs.observation.width
        self.encoder = RewardEncoder(self.seen, spec.width)
        self.torso = mlp(self.seen + spec.width, *spec.hidden).append(nn.ReLU())
        self.head = head_type(spec.action)(spec.hidden[-1], spec.action, "learned", _LOG_STD)
        self.register_buffer("codes", torch.zeros(spec.tasks, spec.width))

    def encode(self, inputs: Tensor, rewards: Tensor) -> Tensor:
        """The code of one reward."""
        code: Tensor = self.encoder(inputs[None, :, : self.seen], rescaled(rewards, rewards)[None])[0][0]
        return code

    def distribution(self, inputs: Tensor, codes: Tensor) -> Distribution:
        features = self.torso(torch.cat([inputs[:, : self.seen], codes], -1))
        return self.head.distribution(features).masked(self.preprocessor.available(inputs))

    def aim(self, observation: Mapping[str, Tensor], task: Tensor, rewards: Tensor) -> None:
        self.codes[:] = self.encode(self.preprocessor(observation, task), rewards)

    def forward(
        self,
        observation: Mapping[str, Tensor],
        task: Tensor,
        state: Tensor,
        generator: torch.Generator | None = None,
    ) -> Decision:
        policy = self.distribution(self.preprocessor(observation, task), self.codes.index_select(0, task.long()))
        return Decision(policy.act(generator), {}, state)
