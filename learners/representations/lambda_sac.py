"""λ-SAC (Moskovitz et al., 2023): λ-features of the state and the action make one critic as cautious as it needs."""

from collections.abc import Mapping
from dataclasses import asdict
from statistics import fmean
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from habitus.extend import (
    Batch,
    Capability,
    Context,
    ControlKind,
    InputError,
    Kind,
    Metrics,
    Moment,
    Optimiser,
    Part,
    PhaseSpec,
    RunSpec,
    Share,
    Step,
    polyak_update,
)
from habitus.learners.representations.bandit import ARMS, Bandit
from habitus.losses import lambda_correction, lambda_target
from habitus.networks.features import MOST_FEATURES, fit_rewards, reward_moments
from habitus.networks.heads import action_vector
from habitus.networks.policies import NEXT_ACTION

_RIDGE = 1e-6


class LambdaSacConfig(Kind):
    """Lowers an off-policy control's targets as if rewards diminished, in place of taking the least of two critics."""

    decay: Share | Literal["bandit"] = "bandit"
    """The decay λ. The lower it is, the lower the targets are. bandit: a bandit chooses 0, 0.5 or 1, by which makes
    returns rise."""
    polyak: Annotated[Share, Field(gt=0)] = 0.005
    """The share of the way that the target network moves to that of the λ-features at each update."""

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.OFF_POLICY, Capability.POLICY_NETWORK}

    def excludes(self, control: ControlKind) -> set[Capability]:
        return {Capability.N_STEP_RETURNS, Capability.CHOSEN_CONTROL, Capability.MIXED_BATCHES}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if any(len(phase.weights) > 1 for phase in run.phases):
            raise InputError("it fits one reward to each batch, so each phase must have one task.")
        if run.observation.images or run.observation.width > MOST_FEATURES:
            raise InputError(f"its features are the inputs, which must be at most {MOST_FEATURES:,} and no images.")

    def build(self, context: Context) -> "LambdaSac":
        return LambdaSac(self, context)


class LambdaSac(Part):
    """It learns within the control's update, so that the two share a batch, a next action and the target's output."""

    repeatable = True
    decay: Tensor

    def __init__(self, config: LambdaSacConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context = config, context
        self.register_buffer("decay", torch.tensor(1.0 if config.decay == "bandit" else config.decay))
        self._start()

    def start_phase(self, phase: PhaseSpec) -> None:
        if not self._context.policy_lasts:
            self._start()

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        if self._config.decay != "bandit":
            return {}
        if moment.returns:
            self._bandit.learn(fmean(moment.returns), self._context.run.seed)
        self.decay.fill_(ARMS[self._bandit.arm])
        return {"decay": ARMS[self._bandit.arm]}

    def reward_term(self, step: Step, batch: Batch) -> Tensor:
        action = action_vector(self._context.run.action, batch["action"])
        features = self.base_features(torch.cat([batch.inputs, action], -1))
        (moments,) = self._context.group.mean([reward_moments(features, batch["reward"])])
        ahead = self.target(batch.next_inputs, self._next_action(batch))[0]
        target = lambda_target(features, ahead, batch["discount"][:, None], self.decay)
        with torch.enable_grad():
            loss = functional.mse_loss(self.network(batch.inputs, action)[0], target)
            self.optimiser.minimise(loss)
        polyak_update(self.target, self.network, self._config.polyak)
        term = lambda_correction(fit_rewards(moments, _RIDGE).float(), features, ahead, batch["discount"], self.decay)
        step.log("loss", loss)
        step.log("correction", term)
        return term

    def base_features(self, rows: Tensor) -> Tensor:
        """Each column is scaled to [0, 1] by its range in the batch."""
        ends = self._context.group.gather(torch.stack([rows.amin(0), rows.amax(0)]))
        low, high = ends[:, 0].amin(0), ends[:, 1].amax(0)
        return (rows - low) / (high - low).clamp(min=1e-6)

    def get_extra_state(self) -> dict[str, Any]:
        return asdict(self._bandit)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._bandit = Bandit(**state)

    def _next_action(self, batch: Batch) -> Tensor:
        if NEXT_ACTION in batch.columns:
            return batch[NEXT_ACTION]
        centre = batch.inputs.new_zeros(self._context.run.action.width)
        return self._context.policy().distribution(batch.next_inputs).rsample_with_log_prob(centre)[0]

    def _start(self) -> None:
        context = self._context
        self.network = context.new_critic(outputs=context.input_width + context.run.action.width)
        self.target, self._bandit = self.network.new_target(), Bandit()
        self.optimiser = Optimiser(context.group, (self.network.parameters(), context.control.critic_rate))
