"""Data-regularised actor-critic, with a UCB bandit that chooses the augmentation (Raileanu et al., 2021)."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Annotated, Any, get_args

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from habitus.extend import (
    Batch,
    Capability,
    Context,
    ControlKind,
    Count,
    Distribution,
    InputError,
    Kind,
    Metrics,
    Moment,
    Needs,
    NonNegative,
    Part,
    PhaseSpec,
    RunSpec,
    Step,
)
from habitus.learners.representations.augmentations import AUGMENTATIONS, DRAWS, Augmentation
from habitus.networks.policies import LSTM_STATE


class DracConfig(Kind):
    """UCB-DrAC: the policy and the value are held to be the same on randomly changed images."""

    augmentations: Annotated[tuple[Augmentation, ...], Field(min_length=1)] = get_args(Augmentation)
    """The changes among which the bandit chooses for each update. With one, it is plain DrAC."""
    weight: NonNegative = 0.1
    """The weight in the control's loss of the policies' KL, plus half the squared difference of the values."""
    exploration: NonNegative = 0.1
    """The coefficient of the bandit's upper confidence bound, in the units of an episode's return."""
    window: Count = 10
    """The number of an augmentation's latest updates whose returns the bandit averages."""

    def requires(self, control: ControlKind) -> set[Capability]:
        return {Capability.VALUE_HEAD}

    def excludes(self, control: ControlKind) -> set[Capability]:
        return {Capability.VARIATIONAL_POLICY, Capability.POLICY_LIBRARY}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if not (run.observation.images and run.convolutions):
            raise InputError("it changes the images that convolutions read, and this run has none.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return dict.fromkeys(["exploration", "window"], len(self.augmentations) == 1)

    def build(self, context: Context) -> "Drac":
        return Drac(self, context)


@dataclass
class Ucb:
    counts: list[int]
    returns: list[list[float]]
    """For each arm, the latest."""
    arm: int = 0
    """That of the next update."""
    last: int | None = None
    """That of the update whose weights have been playing."""

    def advance(self, earned: float | None, window: int, exploration: float) -> None:
        """Called as `arm` is used, with the mean return since the last call."""
        if self.last is not None and earned is not None:
            self.returns[self.last] = [*self.returns[self.last], earned][-window:]
        self.counts[self.arm] += 1
        # An arm that has no return yet is taken to be as good as the best, and so is tried, whatever the returns' sign.
        best = max(map(fmean, filter(None, self.returns)), default=0.0)
        bounds = [
            (fmean(own) if own else best) + exploration * math.sqrt(math.log(sum(self.counts)) / count)
            for own, count in zip(self.returns, self.counts, strict=True)
        ]
        self.last, self.arm = self.arm, bounds.index(max(bounds))


class Drac(Part):
    def __init__(self, config: DracConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context = config, context
        self._bandit = self._new_bandit()

    def start_phase(self, phase: PhaseSpec) -> None:
        self._bandit = self._new_bandit()

    def needs(self, moment: Moment) -> Needs:
        """Its mode is the augmentation."""
        control = self._context.control
        noise = {"changes": (control.batch_size, control.sample_length * DRAWS)}
        return Needs(noise=noise, mode=self._config.augmentations[self._bandit.arm])

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        config, arm = self._config, self._bandit.arm
        self._bandit.advance(fmean(moment.returns) if moment.returns else None, config.window, config.exploration)
        return {f"chosen/{name}": float(at == arm) for at, name in enumerate(config.augmentations)}

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor:
        with torch.no_grad():
            usual, value = self._outputs(batch.inputs, batch)
        changed, changed_value = self._outputs(
            self.augmented(batch.inputs, str(step.mode), step.noise["changes"]), batch
        )
        kl, error = usual.kl(changed).mean(), functional.mse_loss(changed_value, value) / 2
        step.log("kl", kl)
        step.log("value_error", error)
        return self._config.weight * (kl + error)

    def augmented(self, inputs: Tensor, augmentation: str, noise: Tensor) -> Tensor:
        spec, rows = self._context.preprocessor.spec, inputs.flatten(end_dim=-2).clone()
        draws, start = torch.special.ndtr(noise.reshape(-1, DRAWS)), spec.numbers + sum(spec.observation.symbol_sizes)
        draws = draws[torch.arange(len(rows), device=rows.device) % len(draws)]
        for leaf in spec.observation.images.values():
            stop, axis = start + spec.observation.frames * leaf.width, -1 if leaf.channels_last else 2
            images = rows[:, start:stop].reshape(len(rows), -1, *(1, *leaf.shape)[-3:]).movedim(axis, 2)
            rows[:, start:stop] = AUGMENTATIONS[augmentation](images, draws).movedim(2, axis).flatten(1)
            start = stop
        return rows.view_as(inputs)

    def get_extra_state(self) -> dict[str, Any]:
        return asdict(self._bandit)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._bandit = Ucb(**state)

    def _outputs(self, inputs: Tensor, batch: Batch) -> tuple[Distribution, Tensor]:
        policy = self._context.policy()
        features = policy.features(inputs, None, batch["first"], batch.columns.get(LSTM_STATE))[0]
        return policy.decide(features, inputs), policy.value(features)

    def _new_bandit(self) -> Ucb:
        return Ucb([1] * len(self._config.augmentations), [[] for _ in self._config.augmentations])
