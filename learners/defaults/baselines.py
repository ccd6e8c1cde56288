"""Distilled default policies without a sparsity prior."""

from typing import Literal

from torch import Tensor

from habitus.core.errors import InputError, suggest
from habitus.core.settings import Auto, Natural, Positive, Share
from habitus.core.specs import RunSpec
from habitus.learners.bases.distilled import DistilledKind
from habitus.learners.bases.kl_penalty import PenaltyConfig
from habitus.learners.engine.kinds import ControlKind
from habitus.networks.distributions import Distribution
from habitus.networks.policies import PolicySpec
from habitus.networks.preprocessor import InputSpec


class RpoConfig(DistilledKind):
    """Regularised policy optimisation: a default policy that is free to copy the controls exactly."""


class TvpoConfig(DistilledKind):
    """TVPO (Moskovitz et al., 2022): the default predicts each control's best action, not its distribution."""

    def error(self, control: Distribution, default: Distribution) -> Tensor:
        return default.nll_of_mode(control)


class _DistralPenalty(PenaltyConfig):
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
    """`task_id`, parts of the observation such as `velocity`, or single inputs of one such as `velocity.3`."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        self._withheld(InputSpec.of(run))

    def shape(self, control: PolicySpec) -> PolicySpec:
        return super().shape(control).model_copy(update={"withheld": self._withheld(control.inputs)})

    def _withheld(self, inputs: InputSpec) -> tuple[int, ...]:
        groups = {name: range(at.start, at.stop) for name, at in inputs.groups().items()}
        withheld: set[int] = set()
        for name in self.hide:
            part, _, index = name.rpartition(".")
            if name in groups:
                withheld.update(groups[name])
            elif part in groups and index.isdecimal() and int(index) < len(groups[part]):
                withheld.add(groups[part][int(index)])
            elif part in groups:
                raise InputError(f"hide has {name}, but the inputs of {part} are 0 to {len(groups[part]) - 1}.")
            else:
                raise InputError(f"hide has {name}, which is no input of this run. {suggest(name, groups)}")
        return tuple(sorted(withheld))
