"""A bonus from the occupancies of the Q-network's own features (Machado et al., 2020; Moskovitz et al., 2022)."""

import copy
from dataclasses import replace
from typing import Annotated, Literal, cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from habitus.extend import (
    EXPERIENCE,
    Batch,
    Capability,
    Context,
    ControlKind,
    Count,
    GreedyPolicy,
    InputError,
    Kind,
    Moment,
    Needs,
    NonNegative,
    Optimiser,
    Part,
    PhaseSpec,
    Request,
    RunSpec,
    Share,
    Step,
    TrainedNetwork,
    Transitions,
    polyak_update,
)
from habitus.losses import lambda_target
from habitus.networks.layers import mlp


class SharedFeaturesConfig(Kind):
    """DQN's last hidden layer also predicts the next observation, and its occupancies give an exploration bonus."""

    occupancy: Literal["first", "successor"] = "first"
    """Whether ψ are first-occupancy features, with a bonus of b ‖ψ‖₁, or successor features, with b / ‖ψ‖₁."""
    bonus: NonNegative = 0.05
    """The weight b of that bonus, in reward units."""
    threshold: Share = 0.75
    """For first occupancy, a feature occurs where its sigmoid reaches this."""
    reconstruction_weight: NonNegative = 100.0
    """The weight in the Q-network's loss of the squared error of the next observation, summed over its inputs."""
    batch_size: Count = 32
    """The number of transitions in each batch, over all learners."""
    polyak: Annotated[Share, Field(gt=0)] = 0.25
    """The share of the way that the target of ψ moves to it at each update."""

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.OFF_POLICY, Capability.CRITIC, Capability.POLICY_DISTRIBUTION}

    def excludes(self, control: ControlKind) -> set[Capability]:
        return {Capability.CHOSEN_CONTROL}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if Capability.ACTOR in control.provides():
            raise InputError(f"it shares the features of a Q-network that acts, and {control.kind} has none. Use dqn.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return {"threshold": self.occupancy != "first"}

    def build(self, context: Context) -> "SharedFeatures":
        return SharedFeatures(self, context)


class SharedFeatures(Part):
    """The reconstruction trains the features, and ψ does not."""

    repeatable = True

    def __init__(self, config: SharedFeaturesConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context, self._first = config, context, config.occupancy == "first"
        self._new_heads()

    def start_phase(self, phase: PhaseSpec) -> None:
        if self._context.control.reset:
            self._new_heads()

    def needs(self, moment: Moment) -> Needs:
        view = Transitions(1, self._context.control.action_discount(self._context.run))
        steps = Request(EXPERIENCE, view, self._config.batch_size)
        return Needs({"steps": steps, "lent": replace(steps, for_control=True)})

    def reward_term(self, step: Step, batch: Batch) -> Tensor:
        norm = self.occupancies(self._features(batch.inputs)).abs().sum(-1)
        bonus: Tensor = self._config.bonus * (norm if self._first else 1 / norm.clamp(min=1))
        step.log("bonus", bonus)
        return bonus * self._context.reward_units.of(batch.task)

    def network_loss(self, step: Step, network: TrainedNetwork) -> Tensor:
        batch = step.batches["lent"]
        return self._config.reconstruction_weight * self._reconstruction_error(self._features(batch.inputs), batch)

    def update(self, step: Step) -> None:
        batch = step.batches["steps"]
        with torch.no_grad():
            features, ahead = self._features(batch.inputs), self.target(self._features(batch.next_inputs))
            occurring = (features.sigmoid() >= self._config.threshold).float() if self._first else features
            target = lambda_target(occurring, ahead, batch["discount"][:, None], decay=float(not self._first))
        loss = functional.mse_loss(self.occupancies(features), target)
        error = self._reconstruction_error(features, batch)
        self.optimiser.minimise(loss + error)
        polyak_update(self.target, self.occupancies, self._config.polyak)
        step.log("loss", loss)
        step.log("reconstruction_loss", error)

    def _features(self, inputs: Tensor) -> Tensor:
        values = cast(GreedyPolicy, self._context.policy()).values
        return values.features(inputs)[0]

    def _reconstruction_error(self, features: Tensor, batch: Batch) -> Tensor:
        predicted = self.decoder(features * self.actions.weight.index_select(0, batch["action"].long()))
        error: Tensor = (predicted - batch.next_inputs[:, : predicted.shape[-1]]).square().sum(-1).mean()
        return error

    def _new_heads(self) -> None:
        context = self._context
        width = context.new_critic().torso.width
        self.actions = nn.Embedding(context.run.action.choices, width)
        self.decoder = mlp(width, width, context.run.observation.width)
        self.occupancies = nn.Linear(width, width)
        self.target = copy.deepcopy(self.occupancies).requires_grad_(False)
        weights = [
            weight for module in (self.actions, self.decoder, self.occupancies) for weight in module.parameters()
        ]
        self.optimiser = Optimiser(context.group, (weights, context.control.critic_rate))
