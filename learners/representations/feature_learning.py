"""How base features and λ-features are learned, from whatever steps they are given."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.learners.engine.group import Group
from habitus.learners.engine.optimiser import Optimiser, polyak_update
from habitus.networks.features import BaseFeatures, FeatureValues
from habitus.networks.values import mlp


def lambda_target(features: Tensor, following: Tensor, discount: Tensor, decay: Tensor | float) -> Tensor:
    """The λ-features of a state, from its base features and the λ-features of the next state.

    `features` lies in [0, 1]. It and `following` are [batch, dim]; `discount` is [batch, 1].
    """
    surviving = 1 - (1 - decay) * features
    return torch.addcmul(features, discount * surviving, following)


def off_diagonal_mean(matrix: Tensor) -> Tensor:
    return (matrix.sum() - matrix.diagonal().sum()) / max(1, matrix.numel() - len(matrix))


def orthonormality_loss(rows: Tensor) -> Tensor:
    """An unbiased estimate of ‖E[f fᵀ] − I‖², less a constant, which is least when the columns are orthonormal."""
    products = rows @ rows.T
    return off_diagonal_mean(products.square()) - 2 * products.diagonal().mean()


class LambdaLearner(nn.Module):
    """Temporal differences, with a target network."""

    decay: Tensor

    def __init__(self, values: FeatureValues, group: Group, learning_rate: float, polyak: float) -> None:
        super().__init__()
        self.values, self._polyak = values, polyak
        self.target = copy.deepcopy(values.network).requires_grad_(False)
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
            seen = base.encoder.spec.observation.width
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
