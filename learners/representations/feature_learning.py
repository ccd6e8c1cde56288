"""How base features and λ-features are learned, from whatever steps they are given."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.extend import Group, Optimiser, polyak_update
from habitus.losses import lambda_target, orthonormality_loss
from habitus.networks.features import BaseFeatures, FeatureValues
from habitus.networks.layers import mlp


class LambdaLearner(nn.Module):
    """Temporal differences, with a target network."""

    decay: Tensor

    def __init__(self, values: FeatureValues, group: Group, learning_rate: float, polyak: float) -> None:
        super().__init__()
        self.values, self._polyak = values, polyak
        self.target = values.network.new_target()
        self.optimiser = Optimiser(group, (values.network.parameters(), learning_rate))
        self.register_buffer("decay", torch.tensor(values.spec.decay))

    def fit(
        self, inputs: Tensor, action: Tensor | None, last_action: Tensor | None, mask: Tensor, terminated: Tensor
    ) -> Tensor:
        """One update on sequences, as replay serves them. The actions are vectors, in the first and the last state."""
        values = self.values
        with torch.no_grad():
            target, features = values.lambda_features(inputs[:, -1], last_action, self.target), values.base(inputs)
            discount = target.new_full((), values.discount)
            for t in reversed(range(mask.shape[1])):
                ahead = torch.where(terminated[:, t, None], features[:, t + 1] * values.spec.on_arrival, target)
                target = torch.where(
                    mask[:, t, None], lambda_target(features[:, t], ahead, discount, self.decay), target
                )
        loss = functional.mse_loss(values.lambda_features(inputs[:, 0], action), target)
        self.optimiser.minimise(loss)
        polyak_update(self.target, values.network, self._polyak)
        return loss


class BaseLearner(nn.Module):
    """Laplacian features (Wu et al., 2019), or those from which a head predicts what comes (Machado et al., 2020)."""

    def __init__(self, base: BaseFeatures, action_width: int, group: Group, learning_rate: float) -> None:
        super().__init__()
        assert base.network
        self.base, self.network, count = base, base.network, base.spec.count
        self.heads = nn.ModuleList()
        if base.spec.kind == "learned":
            seen = base.preprocessor.spec.observation.width
            self.heads.extend([nn.Linear(action_width, count), mlp(count, base.spec.hidden[-1], seen + 1)])
        self.optimiser = Optimiser(group, ([*self.network.parameters(), *self.heads.parameters()], learning_rate))

    def fit(self, inputs: Tensor, action: Tensor, reward: Tensor, next_inputs: Tensor) -> Tensor:
        """One update on transitions."""
        here, following = self.network(self.base.seen(inputs)), self.base.seen(next_inputs)
        if self.heads:
            predicted = self.heads[1](here.sigmoid() * self.heads[0](action))
            loss = (predicted - torch.cat([following, reward[:, None]], dim=-1)).square().sum(-1).mean()
        else:
            loss = (here - self.network(following)).square().sum(-1).mean() + orthonormality_loss(here)
        self.optimiser.minimise(loss)
        return loss
