"""DDPG that learns without rewards in its first phases, and from the task's in the later ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from habitus.extend import (
    EXPERIENCE,
    ActingPolicy,
    ArraySpec,
    Batch,
    Capability,
    Context,
    ControlKind,
    Count,
    InputError,
    Metrics,
    Moment,
    Needs,
    Optimiser,
    PhaseSpec,
    Request,
    RunSpec,
    Sequences,
    Settings,
    Step,
)
from habitus.learners.control.ddpg import Ddpg, PlainDdpgConfig
from habitus.losses import lambda_target
from habitus.networks.features import fit_rewards, reward_moments
from habitus.networks.layers import mlp
from habitus.networks.skills import AGE, SKILL, Skilled, SkilledSpec

_NEIGHBOURS = 12
_THRESHOLD = 0.4
"""Of a feature of `apf`, which lies in [-1, 1]: 0.7 of the way up."""
_HORIZON = 32
"""The most actions between two states whose distance is learned."""


class PretrainingConfig(Settings):
    method: Literal["none", "aps", "apf", "ddlus", "ddlus_g"] = "none"
    """The intrinsic reward that takes the place of the task's in the first phases."""
    phases: Count = 1
    """The number of phases that pre-train."""
    skill_width: Count = 10
    """The number of features of `aps` and `apf`, which is also the length of a skill."""
    skill_hold: Count = 5
    """The number of actions for which `aps` and `apf` keep a skill."""
    goals: Count = 20
    """The number of goals that `ddlus` and `ddlus_g` set in a phase."""


class DdpgConfig(PlainDdpgConfig):
    """A deterministic actor-critic for continuous actions, which can pre-train without rewards."""

    pretraining: PretrainingConfig = PretrainingConfig()

    @property
    def pretrains(self) -> bool:
        return self.pretraining.method != "none"

    @property
    def skill_width(self) -> int:
        return self.pretraining.skill_width * (self.pretraining.method in ("aps", "apf"))

    def provides(self) -> set[Capability]:
        """Other kinds could not tell a pre-trained policy its skill."""
        lost = {Capability.POLICY_NETWORK, Capability.POLICY_DISTRIBUTION} if self.pretrains else set()
        return super().provides() - lost

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if self.pretrains and self.reset:
            raise InputError("a new control in each phase would lose its pre-training. Set reset to false.")
        if self.pretrains and (len(run.spaces) > 1 or run.convolutions or run.history_size):
            raise InputError("pre-training needs tasks of one space, and no convolutions or history.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {
            **({"hidden": False} if self.pretrains else {}),
            "pretraining.phases": not self.pretrains,
            "pretraining.skill_width": not self.skill_width,
            "pretraining.skill_hold": not self.skill_width,
            "pretraining.goals": not self.pretraining.method.startswith("ddlus"),
        }

    def learns_rewards(self, phase: PhaseSpec) -> bool:
        return not self.pretrains or phase.index >= self.pretraining.phases

    def extras(self, run: RunSpec) -> dict[str, ArraySpec]:
        skill = {SKILL: ArraySpec(shape=(self.skill_width,))} if self.skill_width else {}
        return {**skill, AGE: ArraySpec()} if self.pretrains else {}

    def build(self, context: Context) -> Ddpg:
        if not self.pretrains:
            return super().build(context)
        return (Skills if self.skill_width else Distances)(self, context)


def novelty(points: Tensor) -> Tensor:
    """A particle estimate of entropy: it grows with each point's distance from its nearest in the batch."""
    nearest = torch.cdist(points, points).topk(min(_NEIGHBOURS, len(points)), largest=False).values.mean(-1)
    return (nearest / nearest.mean().clamp(min=1e-8)).log1p()


class _Pretrained(Ddpg):
    repeatable = False
    _config: DdpgConfig

    def __init__(self, config: DdpgConfig, context: Context, outputs: int) -> None:
        spec = SkilledSpec(
            policy=config.policy_spec(context.run), width=config.skill_width, hold=config.pretraining.skill_hold
        )
        skilled = Skilled(spec, context.preprocessor)
        super().__init__(config, context, skilled.policy, outputs)
        self.skilled, self._seen, self._pretraining = skilled, context.run.observation.width, True
        self._aimed = -1
        """The number of the phase, or of the goal, that it last took aim for."""

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        self._pretraining = not self._config.learns_rewards(moment.phase)
        return super().observe(moment, block)

    def policies(self) -> dict[str, ActingPolicy]:
        return {"control": self.skilled}

    def get_extra_state(self) -> dict[str, Any]:
        return {"aimed": self._aimed}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._aimed = state["aimed"]


class Skills(_Pretrained):
    """APS (Liu and Abbeel, 2021), and APF (Moskovitz et al., 2022), which counts only a feature's first occupancy.

    A critic's outputs are the features to come, and then the value of novelty.
    """

    def __init__(self, config: DdpgConfig, context: Context) -> None:
        super().__init__(config, context, config.skill_width + 1)
        self.features = mlp(self._seen, *config.hidden, config.skill_width)
        self.feature_optimiser = Optimiser(context.group, (self.features.parameters(), config.learning_rate))

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        metrics = super().observe(moment, block)
        if not self._pretraining and self._aimed != moment.phase.index:
            self._aimed, steps = moment.phase.index, block["transitions"]
            with torch.no_grad():
                features = self._base(self.features(steps.next_inputs.flatten(0, 1)[:, : self._seen]))
            (moments,) = self._context.group.mean([reward_moments(features, steps["reward"].flatten())])
            self.skilled.skill.copy_(functional.normalize(fit_rewards(moments), dim=0))
            self.skilled.chosen.fill_(True)
        return metrics

    def _skill(self, batch: Batch) -> Tensor:
        return batch[SKILL] if self._pretraining else self.skilled.skill.expand(len(batch.task), -1)

    def _base(self, raw: Tensor) -> Tensor:
        unit = functional.normalize(raw)
        return (unit >= _THRESHOLD).float() if self._config.pretraining.method == "apf" else unit

    def _conditioned(self, batch: Batch, inputs: Tensor) -> Tensor:
        return torch.cat([self._skill(batch), inputs], dim=-1)

    def _parts(self, batch: Batch, outputs: Tensor) -> Tensor:
        parts = torch.stack([(outputs[..., :-1] * self._skill(batch)).sum(-1), outputs[..., -1]], dim=-1)
        return parts if self._pretraining else parts.sum(-1, keepdim=True)

    def _target(self, step: Step, batch: Batch, ahead: Tensor) -> Tensor:
        if not self._pretraining:
            return super()._target(step, batch, self._parts(batch, ahead))
        raw, discount = self.features(batch.next_inputs[:, : self._seen]), batch["discount"][:, None]
        agreement = (functional.normalize(raw) * batch[SKILL]).sum(-1).mean()
        self.feature_optimiser.minimise(-agreement)
        step.log("skill_agreement", agreement)
        raw, decay = raw.detach(), float(self._config.pretraining.method == "aps")
        features = lambda_target(self._base(raw), ahead[:, :-1], discount, decay)
        return self._parts(batch, torch.cat([features, novelty(raw)[:, None] + discount * ahead[:, -1:]], dim=-1))


class Distances(_Pretrained):
    """DDLUS (Hartikainen et al., 2020): it is rewarded for nearing a goal, by a learned count of the actions to go.

    The goal is the state furthest from where episodes begin, or for `ddlus_g` a draw from a standard normal.
    """

    goal: Tensor

    def __init__(self, config: DdpgConfig, context: Context) -> None:
        super().__init__(config, context, 1)
        self.distances = mlp(2 * self._seen, *config.hidden, 1)
        self.distance_optimiser = Optimiser(context.group, (self.distances.parameters(), config.learning_rate))
        self.register_buffer("goal", torch.zeros(self._seen))

    def needs(self, moment: Moment) -> Needs:
        needs, size = super().needs(moment), -(-self._config.batch_size // 16)
        if self._config.learns_rewards(moment.phase):
            return needs
        return replace(needs, batches={**needs.batches, "paths": Request(EXPERIENCE, Sequences(_HORIZON), size)})

    @torch.no_grad()
    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        metrics, settings = super().observe(moment, block), self._config.pretraining
        number = int((moment.phase.index + moment.progress) * settings.goals)
        if self._pretraining and number != self._aimed:
            self._aimed, steps = number, block["transitions"]
            states = steps.inputs.flatten(0, 1)[:, : self._seen]
            if settings.method == "ddlus":
                origin = states[steps[AGE].flatten().argmin()[None]]
                goal = states[self.distance(origin, states).argmax()[None]][0]
            else:
                goal = torch.randn(self._seen, generator=torch.Generator().manual_seed(self._context.run.seed + number))
            self.goal.copy_(self._context.group.of_first(goal.to(self.goal.device)))
        return metrics

    def distance(self, states: Tensor, goals: Tensor) -> Tensor:
        """As a share of the horizon."""
        distance: Tensor = self.distances(torch.cat(torch.broadcast_tensors(states, goals), dim=-1))[..., 0]
        return distance

    def _target(self, step: Step, batch: Batch, ahead: Tensor) -> Tensor:
        if not self._pretraining:
            return super()._target(step, batch, ahead)
        paths = step.batches["paths"]
        states, real = paths.inputs[..., : self._seen], functional.pad(paths["mask"], (1, 0), value=True)
        gaps = torch.linspace(0, 1, _HORIZON + 1, device=states.device)
        loss = ((self.distance(states[:, :1], states) - gaps).square() * real).sum() / real.sum()
        self.distance_optimiser.minimise(loss)
        step.log("distance_loss", loss)
        reward = -self.distance(batch.next_inputs[:, : self._seen], self.goal)
        return reward[:, None] + batch["discount"][:, None] * ahead
