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
from habitus.networks.features import MOST_FEATURES, fit_rewards, reward_moments
from habitus.networks.policies import LSTM_STATE

_REWARD_MEMORY, _RIDGE = 0.999, 1e-4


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
        if any(len(phase.weights) > 1 for phase in run.phases):
            raise InputError("it fits one reward at a time, so each phase must have one task.")

    def build(self, context: Context) -> "LambdaHead":
        return LambdaHead(self, context)


class LambdaHead(Part):
    repeatable = True
    moments: Tensor

    def __init__(self, config: LambdaHeadConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context, self._states = config, context, context.run.observation.width
        self.register_buffer("moments", torch.zeros(self._states + 1, self._states + 1, dtype=torch.float64))
        self._new_head()

    def start_phase(self, phase: PhaseSpec) -> None:
        self.moments.zero_()
        if not self._context.policy_lasts:
            self._new_head()

    def reward_term(self, step: Step, batch: Batch) -> Tensor:
        reached = self._one_hot(batch.next_inputs).flatten(0, 1)
        (moments,) = self._context.group.mean([reward_moments(reached, batch["reward"].flatten())])
        self.moments.mul_(_REWARD_MEMORY).add_(moments)
        weights, features = fit_rewards(self.moments, _RIDGE).float(), self._one_hot(batch.inputs)
        term = lambda_correction(weights, features, self._ahead(batch), batch["discount"], self._config.decay)
        step.log("correction", term)
        return term

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor:
        """The head takes its own step here, and the term trains the LSTM under it."""
        discount = batch["discount"][..., None]
        target = lambda_target(self._one_hot(batch.inputs), self._ahead(batch), discount, self._config.decay)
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

    def _one_hot(self, inputs: Tensor) -> Tensor:
        return inputs[..., : self._states]

    def _new_head(self) -> None:
        context = self._context
        assert context.policy_spec
        self.head = nn.Linear(context.policy_spec.lstm_size, self._states)
        self.optimiser = Optimiser(context.group, (self.head.parameters(), context.control.learning_rate))
