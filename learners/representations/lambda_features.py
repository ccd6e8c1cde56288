"""λ-features of the control policy (Moskovitz et al., 2023), and what they are good for."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from habitus.extend import (
    EXPERIENCE,
    ActingPolicy,
    ActingSpan,
    ActionSpec,
    Auto,
    Batch,
    Boundary,
    Capability,
    Context,
    ControlKind,
    Count,
    InputError,
    Kind,
    Metrics,
    Moment,
    Needs,
    NonNegative,
    Part,
    PhaseSpec,
    Positive,
    Request,
    RunSpec,
    Sequences,
    Share,
    Step,
    Widths,
)
from habitus.learners.representations.bandit import ARMS, Bandit
from habitus.learners.representations.feature_learning import BaseLearner, LambdaLearner
from habitus.learners.representations.library import ComposeConfig, Library
from habitus.losses import lambda_correction
from habitus.networks.composition import GPI
from habitus.networks.critics import ValueEstimator
from habitus.networks.features import (
    MOST_FEATURES,
    BaseFeatures,
    FeatureSpec,
    FeatureValues,
    FeatureValuesSpec,
    disjoint,
    fit_rewards,
    reward_moments,
)
from habitus.networks.heads import action_vector

_REWARD_MEMORY = 0.9992
"""How much of the reward fit's statistics is kept from one update of the control to the next."""


class LambdaFeaturesConfig(Kind):
    """λ-features: successor features at decay 1, first-occupancy features at 0."""

    old_keys: ClassVar[Mapping[str, str]] = {"paid_on": "reward_on"}

    decay: Share | Literal["bandit"] = 1.0
    """The decay λ: the share of a feature's worth that is left each time that it occurs again. bandit: a bandit chooses
    0, 0.5 or 1, by which makes returns rise."""
    features: FeatureSpec = FeatureSpec()
    reward_on: Literal["arrival", "departure"] = "arrival"
    """Whether rewards are fitted to the state that a step reaches, or to the one that it leaves."""
    ridge: Positive = 1e-4
    """The ridge penalty of that fit, as a share of the mean square of a feature."""
    bonus: NonNegative = 0.0
    """The weight b of an exploration bonus, in reward units: b / ‖ψ‖₁ if the decay is 1, and otherwise b ‖ψ‖₁."""
    corrects: bool = False
    """Whether the control's targets are lowered by the reward that a state loses when it is visited again."""
    compose: ComposeConfig = ComposeConfig()
    n_step: Auto | Count = "auto"
    """The number of steps of experience in each target. auto: 3 if the decay is 1, and otherwise 1."""
    hidden: Widths = (128, 128)
    """The widths of the hidden layers of the λ-features' network."""
    batch_size: Count = 128
    """The number of samples in each batch, over all learners."""
    every: Count = 4
    """The number of the control's updates for each update of the λ-features."""
    learning_rate: Positive = 1e-3
    """The learning rate of the λ-features, and of learned base features."""
    polyak: Annotated[Share, Field(gt=0)] = 0.1
    """The share of the way that the target network moves to the network at each update."""

    @property
    def needs_shared_statistics(self) -> bool:
        return self.compose.enabled

    def provides(self) -> set[Capability]:
        return {Capability.POLICY_LIBRARY} if self.compose.enabled else set()

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.OFF_POLICY, Capability.POLICY_NETWORK} if self.compose.enabled else set()

    def excludes(self, control: ControlKind) -> set[Capability]:
        composing = {Capability.RECURRENCE, Capability.RETAINED_POLICY, Capability.POLICY_LIBRARY}
        return (composing if self.compose.enabled else set()) | (
            {Capability.N_STEP_RETURNS} if self.corrects else set()
        )

    def check(self, run: RunSpec, control: ControlKind) -> None:
        observation = run.observation
        refusals = {
            "its features have one meaning in all tasks, so those must have one space.": len(run.spaces) > 1,
            "with a decay below 1, targets are of one step. Set n_step to auto.": (
                self.decay != 1 and self.n_step not in ("auto", 1)
            ),
            "the bandit's decay would change nothing that the agent does. Set corrects to true.": (
                self.decay == "bandit" and not self.corrects
            ),
            f"raw features are the inputs, up to {MOST_FEATURES:,}, and these observations have "
            f"{observation.width:,}. Set features.kind to learned.": (
                self.features.kind == "raw" and observation.width > MOST_FEATURES
            ),
            "rbf features are of the observation's numbers, and it has none. Set features.kind to raw.": (
                self.features.kind == "rbf" and not observation.vectors
            ),
            "composing keeps one policy for each phase, so each phase must have one task, and task_input be false.": (
                self.compose.enabled and (run.task_input or any(len(phase.weights) > 1 for phase in run.phases))
            ),
            "old policies have to see a new task as they saw their own. Set normalise.observations to auto.": (
                self.compose.enabled and run.normalise.observations == "per_task"
            ),
        }
        for reason, holds in refusals.items():
            if holds:
                raise InputError(reason)

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        kind = self.features.kind
        return {
            "features.count": kind == "raw",
            "features.convolutional": not run.convolutions,
            "features.radius": kind != "rbf",
            **dict.fromkeys(["features.hidden", "features.train_for"], kind in ("raw", "rbf")),
            **dict.fromkeys(["compose.keep", "compose.final_updates", "compose.hand_over"], not self.compose.enabled),
        }

    def build(self, context: Context) -> "LambdaFeatures":
        return LambdaFeatures(self, context)


class LambdaFeatures(Part):
    repeatable = True
    moments: Tensor

    def __init__(self, config: LambdaFeaturesConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context, run = config, context, context.run
        self._length = (3 if config.decay == 1 else 1) if config.n_step == "auto" else config.n_step
        self._by_action = context.policy_spec is not None and not context.policy_spec.lstm_size
        """If not, the λ-features are of the state alone, and describe whatever behaviour replay holds."""
        self.base = base = BaseFeatures(config.features, context.preprocessor)
        self.base_learner = base.network and BaseLearner(base, run.action.width, context.group, config.learning_rate)
        self.learner = self._new_learner()
        self.library = Library(config.compose, context.policy(), self.values) if config.compose.enabled else None
        self.register_buffer("moments", torch.zeros(len(run.tasks), *[base.width + 1] * 2, dtype=torch.float64))
        self._bandit, self._begun = Bandit(), False
        if config.corrects and config.decay != 1 and not disjoint(config.features, run.observation):
            context.warn(
                "λ-features with a decay below 1 are exact only for one-hot base features, and these overlap. The "
                "correction may be far from the reward that is really lost."
            )

    @property
    def values(self) -> FeatureValues:
        return self.learner.values

    @property
    def adds_rewards(self) -> bool:
        return bool(self._config.bonus or self._config.corrects)

    def start_phase(self, phase: PhaseSpec) -> None:
        if self.library:
            self.library.acting = False
        if not self._context.policy_lasts:  # The features were those of a policy that is gone.
            reward_weights, self.learner, self._bandit = self.values.reward_weights, self._new_learner(), Bandit()
            self.values.reward_weights = reward_weights

    def needs(self, moment: Moment) -> Needs:
        """Its mode is whether the base features are being trained."""
        config = self._config
        early = not moment.phase.index and moment.progress < config.features.train_for
        return Needs(
            {"steps": Request(EXPERIENCE, Sequences(self._length), config.batch_size, every=config.every)},
            {"action": (config.batch_size, self._context.run.action.width)},
            mode=early and self.base_learner is not None,
        )

    @torch.no_grad()
    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        metrics: Metrics = {}
        if steps := block.get("steps"):
            if not self._begun and self._config.features.kind == "rbf":
                self.base.spread_over(steps.inputs.flatten(0, 2))
                for buffer in self.base.centres, self.base.scale:
                    buffer.copy_(self._context.group.of_first(buffer))
            self._begun = True
            metrics = self._fit_rewards(moment, steps)
        if self._config.decay == "bandit":
            if moment.returns:
                self._bandit.learn(fmean(moment.returns), self._context.run.seed)
            self.learner.decay.fill_(ARMS[self._bandit.arm])
            metrics["decay"] = ARMS[self._bandit.arm]
        if self.library:
            self.library.composer.reward_weights.copy_(self.values.reward_weights[next(iter(moment.phase.weights))])
            self.library.take_turn(moment.progress)
            metrics["gpi_share"] = float(self.library.acting)
        return metrics

    def reward_term(self, step: Step, batch: Batch) -> Tensor | None:
        config, values, terms = self._config, self.values, []
        inputs, next_inputs = batch.inputs.flatten(end_dim=-2), batch.next_inputs.flatten(end_dim=-2)
        if config.bonus:
            # The constant feature alone makes the true norm at least 1.
            norm = values.lambda_features(inputs, self._choice(inputs)).abs().sum(-1).clamp(min=1)
            bonus = config.bonus * (1 / norm if config.decay == 1 else norm)
            terms.append(bonus * self._context.reward_units.of(batch.task.flatten()))
            step.log("bonus", bonus)
        if config.corrects:
            ahead = values.lambda_features(next_inputs, self._choice(next_inputs), self.learner.target)
            weights, discount = values.reward_weights.index_select(0, batch.task.flatten()), batch["discount"].flatten()
            terms.append(lambda_correction(weights, self.base(inputs), ahead, discount, self.learner.decay))
            step.log("correction", terms[-1])
        return sum(terms[1:], terms[0]).view_as(batch["reward"]) if terms else None

    def update(self, step: Step) -> None:
        batch = step.batches["steps"]
        inputs, taken = batch.inputs, action_vector(self._context.run.action, batch["action"][:, 0])
        if self.base_learner and step.mode:
            reward = batch["reward"][:, 0] / self._context.reward_units.of(batch.task)
            step.log("feature_loss", self.base_learner.fit(inputs[:, 0], taken, reward, inputs[:, 1]))
        last = self._choice(inputs[:, -1], step.noise["action"])
        step.log("loss", self.learner.fit(inputs, taken, last, batch["mask"], batch["terminated"]))

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        if self.library:
            if boundary.counts(EXPERIENCE):
                yield from boundary.train(
                    self, self.needs(boundary.moment), self._config.compose.final_updates * self._config.every
                )
            self.library.add(self._context.policy(), self.values)

    def policies(self) -> dict[str, ActingPolicy]:
        return {GPI: self.library.composer} if self.library and self.library.composer.spec.count else {}

    def acting_spans(self, phase: PhaseSpec) -> list[ActingSpan]:
        warmup = self._context.control.pacing(self._context.run, phase).warmup_steps
        return [ActingSpan(GPI, start=warmup)] if self.library and self.library.acting else []

    def value_estimator(self) -> ValueEstimator:
        return self.values

    def get_extra_state(self) -> dict[str, Any]:
        return {"begun": self._begun, "bandit": asdict(self._bandit)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._begun, self._bandit = state["begun"], Bandit(**state["bandit"])

    @torch.no_grad()
    def _choice(self, inputs: Tensor, noise: Tensor | None = None) -> Tensor | None:
        """The control's action, as a vector. Without noise, that at the centre of its distribution."""
        if not self._by_action:
            return None
        noise = inputs.new_zeros(self._context.run.action.width) if noise is None else noise
        return self._context.policy().distribution(inputs).rsample_with_log_prob(noise)[0]

    def _fit_rewards(self, moment: Moment, steps: Batch) -> Metrics:
        features = self.base(steps.inputs[:, :, int(self.values.spec.on_arrival)]).flatten(0, 1)
        kept = _REWARD_MEMORY ** (len(steps.task) * self._config.every)
        metrics: Metrics = {}
        for task in moment.phase.weights:
            # Other tasks' rows are zeroed, since to select rows would be to wait for a GPU.
            mask = steps.task.flatten() == task
            task_features, reward = features * mask[:, None], steps["reward"][:, :, 0].flatten() * mask
            (moments,) = self._context.group.mean([reward_moments(task_features, reward)])
            self.moments[task] = kept * self.moments[task] + moments
            self.values.reward_weights[task] = fit_rewards(self.moments[task], self._config.ridge)
            error = (task_features @ self.values.reward_weights[task] - reward).square().sum()
            spread = ((reward - reward.sum() / mask.sum()) * mask).square().sum()
            # It is not finite, and so not logged, if the task's rewards do not vary.
            metrics[f"reward_r2/{self._context.run.tasks[task].name}"] = 1 - error / spread
        return metrics

    def _new_learner(self) -> LambdaLearner:
        config, context = self._config, self._context
        spec = FeatureValuesSpec(
            inputs=context.preprocessor.spec,
            action=context.run.action if self._by_action else ActionSpec(),
            hidden=config.hidden,
            discount=context.control.action_discount(context.run),
            decay=1 if config.decay == "bandit" else config.decay,
            tasks=len(context.run.tasks),
            features=config.features,
            on_arrival=config.reward_on == "arrival",
        )
        return LambdaLearner(FeatureValues(spec, self.base), context.group, config.learning_rate, config.polyak)
