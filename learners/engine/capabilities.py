"""What kinds provide, require and exclude. No kind has to know another to tell whether the two go together."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import Enum

from habitus.core.errors import InputError


class Capability(Enum):
    """Each has its description, and what a user can set to gain it and to lose it."""

    ACTOR = "an actor network", "", ""
    CRITIC = "a critic network", "Give it a control.critic_network.", ""
    POLICY_NETWORK = "a policy network that can be copied", "", ""
    POLICY_DISTRIBUTION = "a policy that gives a distribution over actions", "", ""
    OFF_POLICY = "off-policy learning from single transitions", "", ""
    ON_POLICY = "on-policy learning", "", ""
    REPLAYED_STEPS = "a loss that can take old steps", "", ""
    N_STEP_RETURNS = "returns of several steps", "", "Set control.n_step to 1."
    RECURRENCE = "an LSTM", "", "Set control.lstm_size to 0."
    VALUE_HEAD = "a value head on the policy", "", ""
    ADVANTAGES = "advantages", "", ""
    STORED_DISTRIBUTIONS = "the distribution that each action was drawn from", "", ""
    SAMPLED_WEIGHTS = "a loss that samples variational weights", "", ""
    REPLACEABLE_ENTROPY = "an entropy bonus that another term can replace", "", ""
    LASTING_CONTROL = "a control that lasts across phases", "Set control.reset to false.", "Set control.reset to true."
    CHOSEN_CONTROL = "a control that is chosen for each phase", "", "Set control.reset to true or false."
    VARIATIONAL_POLICY = "variational dropout on the control", "", ""
    RETAINED_POLICY = "a policy that is retained across phases", "", ""
    RESTARTED_POLICY = "a policy that starts each phase as the default", "", "Set starts_control to false."
    POLICY_LIBRARY = "a stored policy for each phase", "", ""
    MIXED_BATCHES = "old steps in the control's batches", "", ""
    COMPOUND_ACTIONS = "a loss for compound actions", "", ""

    def __init__(self, description: str, to_gain: str, to_lose: str) -> None:
        self.description, self.to_gain, self.to_lose = description, to_gain, to_lose


@dataclass(frozen=True)
class Declaration:
    kind: str
    provides: Set[Capability] = frozenset()
    requires: Set[Capability] = frozenset()
    excludes: Set[Capability] = frozenset()


def check_capabilities(kind: Declaration, others: Sequence[Declaration], able: Sequence[str]) -> None:
    """`others` are the run's other kinds, with the control first. `able` are controls that would suit it."""
    for capability in Capability:
        provider = next((other.kind for other in others if capability in other.provides), None)
        if capability in kind.requires and not provider:
            remedy = capability.to_gain or (f"Use {' or '.join(able)}." if able else "Take another method.")
            raise InputError(
                f"{kind.kind} needs {capability.description}, which this {others[0].kind} does not provide. {remedy}"
            )
        if capability in kind.excludes and provider:
            raise InputError(
                f"{kind.kind} does not work with {capability.description}, which this {provider} has. "
                f"{capability.to_lose or 'Take only one of the two.'}"
            )
