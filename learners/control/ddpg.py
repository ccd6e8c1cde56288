"""DDPG (Lillicrap et al., 2016), with the twin critics and smoothed targets of TD3 (Fujimoto et al., 2018)."""

import copy
import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from habitus.core.errors import InputError
from habitus.core.settings import Count, Positive, Settings
from habitus.core.spaces import ArraySpec
from habitus.core.specs import RunSpec
from habitus.learners.bases.off_policy import OffPolicyKind
from habitus.learners.engine.batches import Batch
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.optimiser import Optimiser, polyak_update
from habitus.learners.engine.parts import Block, Context, Control, Metrics, Moment, Needs, Step, weight_noise
from habitus.networks.policies import Policy, PolicySpec
from habitus.networks.preprocessor import InputSpec
from habitus.networks.skills import AGE, SKILL
from habitus.networks.values import ActionValues

_SATURATION_WEIGHT = 1e-3


class PretrainingConfig(Settings):
    method: Literal["none", "aps", "apf", "ddlus", "ddlus_g"] = "none"
    """What takes the place of the task's reward in the first phases."""
    phases: Count = 1
    """How many those are."""
    skill_width: Count = 10
    """The features, and so the numbers in a skill, of `aps` and `apf`."""
    skill_hold: Count = 5
    """Actions for which they keep a skill."""
    goals: Count = 20
    """How many goals `ddlus` and `ddlus_g` set in a phase."""


class DdpgConfig(OffPolicyKind):
    """A deterministic actor-critic for continuous actions, which can pre-train without rewards."""

    noise: Positive = 0.3
    """The deviation of the noise that explores, and smooths the targets. It is added before the action is squashed."""
    pretraining: PretrainingConfig = PretrainingConfig()

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if run.action.choices:
            raise InputError("ddpg needs continuous actions, and these tasks' are discrete. Use sac or dqn.")
        if self.pretraining.method != "none" and self.reset:
            raise InputError("a new control in each phase would lose its pre-training. Set reset to false.")
        if self.pretraining.method != "none" and (len(run.spaces) > 1 or run.convolutions):
            raise InputError("pre-training needs tasks of one space, and no convolutions.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        method = self.pretraining.method
        return super().inert(run, control) | {
            "pretraining.phases": method == "none",
            "pretraining.skill_width": not self.skill_width,
            "pretraining.skill_hold": not self.skill_width,
            "pretraining.goals": not method.startswith("ddlus"),
        }

    @property
    def skill_width(self) -> int:
        return self.pretraining.skill_width * (self.pretraining.method in ("aps", "apf"))

    def extras(self, run: RunSpec) -> dict[str, ArraySpec]:
        skill = {SKILL: ArraySpec(shape=(self.skill_width,))} if self.skill_width else {}
        return {} if self.pretraining.method == "none" else {**skill, AGE: ArraySpec()}

    def actor_spec(self, run: RunSpec) -> PolicySpec:
        return PolicySpec(inputs=InputSpec.of(run), action=run.action, hidden=self.hidden, fixed_std=True)

    def policy_spec(self, run: RunSpec) -> PolicySpec | None:
        return self.actor_spec(run) if self.pretraining.method == "none" else None

    def build(self, context: Context) -> "Ddpg":
        if context.policy_spec:
            return Ddpg(self, context, context.new_policy())
        from habitus.learners.control import pretraining

        return (pretraining.Skills if self.skill_width else pretraining.Distances)(self, context)


class Ddpg(Control):
    """A subclass may give the critics several outputs, which `_parts` turns into values that add up to Q."""

    repeatable = True

    def __init__(self, config: DdpgConfig, context: Context, policy: Policy, outputs: int = 1) -> None:
        super().__init__()
        self._config, self._context, self.policy = config, context, policy
        shape = policy.spec.inputs, context.run.action, config.hidden
        self.critics = ActionValues(*shape, outputs=outputs, members=2, layer_norm=config.layer_norm)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.critic_optimiser = Optimiser(context.group, (self.critics.parameters(), config.learning_rate))
        self.actor_optimiser = Optimiser(context.group, (policy.parameters(), config.learning_rate))

    def needs(self, moment: Moment) -> Needs:
        config, run = self._config, self._context.run
        noise = {
            "next_action": (config.batch_size, run.action.width),
            **weight_noise(self.policy.spec, config.batch_size),
        }
        return Needs({"transitions": config.transitions(run)}, noise)

    def observe(self, moment: Moment, block: Block) -> Metrics:
        self.policy.log_std.fill_(math.log(self._config.noise))  # Until now it was 1, which is nearly uniform.
        return {}

    def update(self, step: Step) -> None:
        batch = step.batches["transitions"]
        inputs, next_inputs = self._told(batch, batch.inputs), self._told(batch, batch.next_inputs)
        with torch.no_grad():
            action, _ = self.policy.distribution(next_inputs).rsample_with_log_prob(step.noise["next_action"])
            ahead = self.targets(next_inputs, action)
            first, second = self._parts(batch, ahead).sum(-1, keepdim=True)
        target = self._target(step, batch, torch.where(first < second, ahead[0], ahead[1])).detach()
        values = self._parts(batch, self.critics(inputs, batch["action"]))
        critic_loss = functional.mse_loss(values, target.expand_as(values))
        self.critic_optimiser.minimise(critic_loss)

        policy = self.policy.distribution(inputs, step.noise.get("weights"))
        mean, _ = policy.parameters.chunk(2, dim=-1)
        # Far out on the tanh, neither the noise nor the gradient would change the action.
        saturation = _SATURATION_WEIGHT * mean.square().mean()
        actor_loss = saturation - self._parts(batch, self.critics(inputs, mean.tanh())).sum(-1).amin(0).mean()
        self.actor_optimiser.minimise(sum(step.policy_terms(batch, policy), actor_loss))
        polyak_update(self.targets, self.critics, self._config.polyak)
        step.log("critic_loss", critic_loss)
        step.log("actor_loss", actor_loss)
        step.log("value", target.sum(-1) * self._context.reward_units.of(batch.task))

    def rescale_values(self, factor: Tensor) -> None:
        self.critics.rescale(factor)
        self.targets.rescale(factor)

    def _told(self, batch: Batch, inputs: Tensor) -> Tensor:
        """What the policy and the critics read."""
        return inputs

    def _parts(self, batch: Batch, outputs: Tensor) -> Tensor:
        return outputs

    def _target(self, step: Step, batch: Batch, ahead: Tensor) -> Tensor:
        """For the parts, from the [batch, outputs] of the next state and action."""
        return step.reward(batch)[:, None] + batch["discount"][:, None] * ahead
