"""λ-features of the control policy (Moskovitz et al., 2023), and the reward weights that give them a value."""

import copy
from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from habitus.core.errors import InputError
from habitus.core.settings import Auto, Count, Positive, Share, Widths
from habitus.core.specs import EXPERIENCE, PhaseSpec, RunSpec
from habitus.learners.batches import Batch, Request
from habitus.learners.kinds import ControlKind, Kind
from habitus.learners.optimiser import Optimiser, track
from habitus.learners.parts import Context, Figures, Moment, Needs, Part, Step
from habitus.networks.distributions import action_vector
from habitus.networks.values import FeatureValues, FeatureValuesSpec, ValueEstimator
from habitus.replay.views import Sequences

_MOST_FEATURES = 1024
_REWARD_MEMORY = 0.95
"""How much of the reward fit's statistics is kept from one block to the next."""


class LambdaFeaturesConfig(Kind):
    """λ-features: successor features at decay 1, first-occupancy features at 0."""

    decay: Share = 1.0
    """λ: what a feature is worth each time that it comes again."""
    n_step: Auto | Count = "auto"
    """Steps of experience in each target. auto: 3 if decay is 1, and otherwise 1."""
    hidden: Widths = (128, 128)
    """The layers of its network."""
    batch_size: Count = 128
    """Over all learners."""
    every: Count = 4
    """Updates of the control for each of its own."""
    learning_rate: Positive = 1e-3
    """Of its network."""
    polyak: Annotated[Share, Field(gt=0)] = 0.1
    """How far the target network moves at each update."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if (policy := control.policy_spec(run)) is None:
            raise InputError(f"lambda_features queries the control's policy, and {control.kind} gives no policy_spec.")
        if policy.memory:
            raise InputError("lambda_features needs a policy of the observation alone. Set control.memory to 0.")
        if self.decay < 1 and self.n_step not in ("auto", 1):
            raise InputError("with a decay below 1, targets are of one step. Set n_step to auto.")
        if run.observation.width > _MOST_FEATURES:
            raise InputError(
                f"lambda_features takes each input as a feature, up to {_MOST_FEATURES:,}, and these "
                f"observations have {run.observation.width:,}. Set its kind to none."
            )

    def build(self, context: Context) -> "LambdaFeatures":
        return LambdaFeatures(self, context)


def lambda_target(features: Tensor, following: Tensor, discount: Tensor, decay: float) -> Tensor:
    """The λ-features of a state, from its base features and the λ-features of the next state.

    `features` lies in [0, 1]. It and `following` are [batch, dim]; `discount` is [batch, 1].
    """
    surviving = 1 - (1 - decay) * features
    return torch.addcmul(features, discount * surviving, following)


def fit_rewards(moments: Tensor) -> Tensor:
    """Least-squares weights w for reward = w · features, from the second moments of [features, reward]."""
    gram, cross = moments[:-1, :-1], moments[:-1, -1]
    ridge = 1e-6 * gram.diagonal().mean() + 1e-12
    weights: Tensor = torch.linalg.solve_ex(gram + ridge * torch.eye(len(gram), device=gram.device), cross).result
    return weights


class LambdaFeatures(Part):
    repeatable = True
    moments: Tensor

    def __init__(self, config: LambdaFeaturesConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context = config, context
        self._length = (3 if config.decay == 1 else 1) if config.n_step == "auto" else config.n_step
        self._start_afresh()
        size = self.values.width + 1
        self.register_buffer("moments", torch.zeros(len(context.run.tasks), size, size, dtype=torch.float64))

    def start_phase(self, phase: PhaseSpec) -> None:
        if self._context.control.reset:  # The features were those of a policy that is gone.
            reward_weights = self.values.reward_weights
            self._start_afresh()
            self.values.reward_weights = reward_weights

    def needs(self, moment: Moment) -> Needs:
        size = self._config.batch_size
        return Needs(
            {"steps": Request(EXPERIENCE, Sequences(self._length), size, every=self._config.every)},
            {"action": (size, self._context.run.action.width)},
        )

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Figures:
        steps = block["steps"]
        features = self.values.base_features(steps.inputs[:, :, 0])
        rows = torch.cat([features, steps["reward"][:, :, :1]], dim=-1).flatten(0, 1).double()
        figures: Figures = {}
        for task in moment.phase.weights:
            # Other tasks' rows are zeroed, since to select rows would be to wait for a GPU.
            mask = steps.task.flatten() == task
            own = rows * mask[:, None]
            (moments,) = self._context.group.mean([own.T @ own])
            self.moments[task] = _REWARD_MEMORY * self.moments[task] + moments
            weights = fit_rewards(self.moments[task])
            self.values.reward_weights[task] = weights
            reward = own[:, -1]
            spread = ((reward - reward.sum() / mask.sum()) * mask).square().sum()
            # It is not finite, and so not logged, if the task's rewards do not vary.
            figures[f"reward_r2/{self._context.run.tasks[task].name}"] = (
                1 - (own[:, :-1] @ weights - reward).square().sum() / spread
            )
        return figures

    def update(self, step: Step) -> None:
        batch = step.batches["steps"]
        with torch.no_grad():
            last = batch.inputs[:, -1]
            action, _ = self._context.policy().distribution(last).probe(step.noise["action"])
            target = self.values.lambda_features(last, action, self.target)
            features = self.values.base_features(batch.inputs)
            discount = (self.values.discount * ~batch["terminated"]).unsqueeze(-1)
            for t in reversed(range(self._length)):
                earlier = lambda_target(features[:, t], target, discount[:, t], self._config.decay)
                target = torch.where(batch["mask"][:, t, None], earlier, target)
        taken = action_vector(self._context.run.action, batch["action"][:, 0])
        loss = functional.mse_loss(self.values.lambda_features(batch.inputs[:, 0], taken), target)
        self.optimiser.minimise(loss)
        track(self.target, self.values.network, self._config.polyak)
        step.log("loss", loss)

    def estimators(self) -> dict[str, ValueEstimator]:
        return {"representation": self.values}

    def _start_afresh(self) -> None:
        config, context = self._config, self._context
        spec = FeatureValuesSpec(
            inputs=context.encoder.spec,
            action=context.run.action,
            hidden=config.hidden,
            tasks=len(context.run.tasks),
            discount=context.control.action_discount(context.run),
            decay=config.decay,
        )
        self.values = FeatureValues(spec, context.encoder)
        self.target = copy.deepcopy(self.values.network).requires_grad_(False)
        self.optimiser = Optimiser(context.group, (self.values.network.parameters(), config.learning_rate))
