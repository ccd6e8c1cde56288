"""Wrappers change a policy once it is built, whatever its torso. Its spec lists them, so a snapshot has them too."""

from typing import Any, Literal

from habitus.core.errors import InputError
from habitus.core.settings import Settings
from habitus.networks.dropout import InputGates, make_variational, noise_width


class Gates(Settings):
    """Multiplies each input by a learned share."""

    kind: Literal["gates"] = "gates"
    withheld: tuple[int, ...] = ()
    """The inputs that the policy sees as 0."""

    def wrap(self, policy: Any) -> None:
        policy.gates = InputGates(policy.spec.inputs.width, self.withheld)


class VariationalDropout(Settings):
    """Makes the weights of each linear layer of the torso and the core Gaussian."""

    kind: Literal["variational_dropout"] = "variational_dropout"
    explores: bool = False
    """Whether the policy samples those weights when it explores."""
    held: bool = False
    """Whether a sequence has one sample of them, and not one for each step."""

    def wrap(self, policy: Any) -> None:
        for module in filter(None, (policy.torso, policy.core)):
            make_variational(module, self.held)
        policy.holds_weights = self.held
        policy.noise_width, policy.explores_weights, policy.mixes_precision = noise_width(policy), self.explores, False
        if not policy.noise_width:
            raise InputError(
                f"variational dropout needs torch.nn.Linear layers, and {policy.spec.network.kind} has none."
            )


Wrapper = Gates | VariationalDropout
