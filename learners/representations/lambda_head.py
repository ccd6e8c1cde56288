"""A λ-corrected critic whose λ-features are a third head on the policy's LSTM (Moskovitz et al., 2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from habitus.extend import (
    Batch,
    Capability,
    Context,
    ControlKind,
    Distribution,
    InputError,
    Kind,
    NonNegative,
    Optimiser,
    Part,
    PhaseSpec,
    RunSpec,
    Share,
    Step,
)
from habitus.losses import lambda_correction, lambda_target
from habitus.networks.features import MOST_FEATURES
from habitus.networks.policies import LSTM_STATE


class LambdaHeadConfig(Kind):
    """λ-features as a head on the LSTM of `impala`, whose value targets they lower by what a reward loses."""

    decay: Share = 0.5
    """The decay λ: the share of a state's reward that is taken to be left after each visit."""
    weight: NonNegative = 0.5
    """The weight in the control's loss of the λ-features' squared error, which is summed over the states."""

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.RECURRENCE, Capability.REPLAYED_STEPS}  # The second gives its terms whole transitions.

    def excludes(self, control: ControlKind) -> set[Capability]:
        return {Capability.CHOSEN_CONTROL, Capability.MIXED_BATCHES, Capability.VARIATIONAL_POLICY}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if run.observation.symbol_sizes != [run.observation.width] or run.observation.width > MOST_FEATURES:
            raise InputError(f"it counts visits, so the observation must be one Discrete of up to {MOST_FEATURES:,}.")

    def build(self, context: Context) -> "LambdaHead":
        return LambdaHead(self, context)


class LambdaHead(Part):
    """A step is paid by the state that it reaches, so that state is its φ, and ψ counts the visits from there on."""

    repeatable = True

    def __init__(self, config: LambdaHeadConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context, self._states = config, context, context.run.observation.width
        self._new_head()

    def start_phase(self, phase: PhaseSpec) -> None:
        if not self._context.policy_lasts:
            self._new_head()

    def reward_term(self, step: Step, batch: Batch) -> Tensor:
        """w is what the state pays now. A fit of its mean reward would make a visit that finds nothing cost more."""
        paid, reached = batch["reward"][..., None], self._reached(batch)
        term = lambda_correction(paid, reached, self._ahead(batch), batch["discount"], self._config.decay)
        step.log("correction", term)
        return term

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor:
        """The head takes its own step here, and the term trains the LSTM under it."""
        discount = batch["discount"][..., None]
        target = lambda_target(self._reached(batch), self._ahead(batch), discount, self._config.decay)
        memory = self._context.policy().features(batch.inputs, None, batch["first"], batch[LSTM_STATE])[0]

        def error(features: Tensor) -> Tensor:
            return self._states * functional.mse_loss(self.head(features), target)

        self.optimiser.minimise(error(memory.detach()))
        loss = error(memory)
        step.log("loss", loss)
        return self._config.weight * loss

    @torch.no_grad()
    def _ahead(self, batch: Batch) -> Tensor:
        """At each next observation, from the state that the actor's LSTM had before the step."""
        both = torch.stack([batch.inputs, batch.next_inputs], 2).flatten(0, 1)
        memory = self._context.policy().features(both, stored=batch[LSTM_STATE].flatten(0, 1)[:, None])[0]
        features: Tensor = self.head(memory[:, 1]).unflatten(0, batch["reward"].shape)
        return features

    def _reached(self, batch: Batch) -> Tensor:
        return batch.next_inputs[..., : self._states]

    def _new_head(self) -> None:
        context = self._context
        assert context.policy_spec
        self.head = nn.Linear(context.policy_spec.lstm_size, self._states)
        self.optimiser = Optimiser(context.group, (self.head.parameters(), context.control.learning_rate))
