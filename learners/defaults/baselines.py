"""Distilled default policies without a sparsity prior."""

from typing import Literal

from torch import Tensor

from habitus.extend import (
    Auto,
    ControlKind,
    DistilledKind,
    Distribution,
    InputError,
    InputSpec,
    KlSettings,
    Natural,
    PolicySpec,
    Positive,
    RunSpec,
    Share,
)
from habitus.networks.wrappers import Gates


class RpoConfig(DistilledKind):
    """Regularised policy optimisation: a default policy that is free to copy the controls exactly."""


class TvpoConfig(DistilledKind):
    """TVPO (Moskovitz et al., 2022): the default predicts each control's best action, not its distribution."""

    def error(self, control: Distribution, default: Distribution) -> Tensor:
        return default.nll_of_mode(control)


class _DistralPenalty(KlSettings):
    rule: Literal["fading", "fixed", "learned"] = "fixed"
    direction: Literal["forward", "reverse"] = "reverse"
    weight: Positive = 0.1


class DistralConfig(DistilledKind):
    """Distral (Teh et al., 2017): the default follows the control from the start, and guides it all the while."""

    kl: _DistralPenalty = _DistralPenalty()
    trial: bool = False
    return_threshold: Auto | float | None = None
    distill_after: Auto | Share = 0.0
    guide_after: Auto | Natural | None = 0
    final_states: Natural = 0
    final_updates: Natural = 0
    keep: Literal["uniform", "newest"] = "newest"


class ManualIaConfig(DistilledKind):
    """Information asymmetry (Galashov et al., 2019): the default is not shown the inputs that you choose."""

    hide: tuple[str, ...] = ("task_id",)
    """The inputs that the default is not shown: `task_id`, parts of the observation such as `velocity`, or single
    inputs of one such as `velocity.3`."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        self._withheld(InputSpec.of(run))

    def shape(self, control: PolicySpec) -> PolicySpec:
        return super().shape(control).wrapped(Gates(withheld=self._withheld(control.inputs)))

    def _withheld(self, inputs: InputSpec) -> tuple[int, ...]:
        try:
            return tuple(sorted({index for name in self.hide for index in inputs.indices_of(name)}))
        except InputError as error:
            raise InputError(f"hide has {error}") from None
