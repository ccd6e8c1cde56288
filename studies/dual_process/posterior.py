"""The supervised agent of Binz et al. (2022), whose policy is a Gaussian posterior over the cues' weights."""

import torch
from torch import Tensor

from habitus.core.settings import Positive
from habitus.core.spaces import VECTOR
from habitus.learners.bases.on_policy import ActorCritic, OnPolicyKind
from habitus.learners.engine.kinds import Context
from habitus.learners.engine.parts import Step


class PosteriorConfig(OnPolicyKind):
    """For `PairedComparison` with `weighing`. A default policy is a posterior too, and the KL is that of the two."""

    noise: Positive = 0.1
    """The standard deviation of an option's worth, given the weights."""

    def build(self, context: Context) -> "Posterior":
        return Posterior(self, context)


def log_predictive(mean: Tensor, log_std: Tensor, evidence: Tensor, noise: float) -> Tensor:
    """log ∫ Φ(w · e / √2 σ) N(w) dw: the log probability that the option which was better is so."""
    variance = 2 * noise**2 + (evidence * log_std.exp()).square().sum(-1)
    log_probability: Tensor = torch.special.log_ndtr((mean * evidence).sum(-1) / variance.sqrt())
    return log_probability


class Posterior(ActorCritic):
    def __init__(self, config: PosteriorConfig, context: Context) -> None:
        super().__init__(config, context)
        self._noise = config.noise

    def update(self, step: Step) -> None:
        batch = self.unrolls(step)
        policy = self(batch)[0]
        mean, log_std = policy.parameters.chunk(2, -1)
        loss = -log_predictive(mean, log_std, batch.following(VECTOR), self._noise).mean()
        self.optimiser.minimise(sum(step.policy_terms(batch, policy), loss))
        step.log("loss", loss)
