"""Variational dropout on the control itself: MDL-C's prior, with no default policy to carry it over."""

from torch import Tensor

from habitus.core.errors import InputError
from habitus.core.settings import NonNegative, Ramp
from habitus.core.specs import RunSpec
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.kinds import ControlKind, Kind
from habitus.learners.engine.parts import Context, Metrics, Part, Step
from habitus.networks.distributions import Distribution
from habitus.networks.dropout import complexity, sparsity
from habitus.networks.policies import PolicySpec


class VdoConfig(Kind):
    """VDO-PO: no default policy, but a sparsity prior on the control's own."""

    beta: NonNegative = 1.0
    """The weight of the prior: of the mean KL of a weight, against the mean loss of a state."""
    beta_ramp: Ramp = (0.7, 0.8)
    """The part of each phase over which that weight rises from 0."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if control.policy_spec(run) is None:
            raise InputError(f"vdo changes the control's policy, and {control.kind} has none. Use another control.")

    def reshape(self, run: RunSpec, policy: PolicySpec) -> PolicySpec:
        return policy.model_copy(update={"variational": True, "explores_weights": True})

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
