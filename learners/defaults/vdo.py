"""Variational dropout on the control itself: MDL-C's prior, with no default policy to carry it over."""

from torch import Tensor

from habitus.extend import (
    Batch,
    Capability,
    Context,
    ControlKind,
    Distribution,
    Kind,
    Metrics,
    NonNegative,
    Part,
    PolicySpec,
    Ramp,
    RunSpec,
    Step,
)
from habitus.networks.dropout import complexity, sparsity
from habitus.networks.wrappers import VariationalDropout


class VdoConfig(Kind):
    """VDO-PO: no default policy, but a sparsity prior on the control's own."""

    beta: NonNegative = 1.0
    """The weight β of the mean KL of a weight from its prior, which is added to the policy's loss."""
    beta_ramp: Ramp = (0.7, 0.8)
    """The part of each phase over which β rises from 0."""

    def provides(self) -> set[Capability]:
        return {Capability.VARIATIONAL_POLICY}

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.POLICY_NETWORK, Capability.SAMPLED_WEIGHTS}

    def reshape(self, run: RunSpec, policy: PolicySpec) -> PolicySpec:
        return policy.wrapped(VariationalDropout(explores=True))

    def build(self, context: Context) -> "Vdo":
        return Vdo(self, context)


class Vdo(Part):
    repeatable = True

    def __init__(self, config: VdoConfig, context: Context) -> None:
        super().__init__()
        self._config, self._policy = config, context.policy

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor:
        begin, end = self._config.beta_ramp
        beta = self._config.beta * ((step.progress - begin) / (end - begin)).clamp(0, 1)
        description = complexity(self._policy())
        step.log("beta", beta)
        step.log("dropout_kl", description)
        return beta * description

    def measure(self) -> Metrics:
        return {"sparsity": sparsity(self._policy())}
