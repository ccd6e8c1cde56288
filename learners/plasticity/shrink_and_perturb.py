"""Shrink-and-perturb (Ash and Adams, 2020)."""

import torch

from habitus.extend import Context, Count, Moment, Needs, NonNegative, Part, PhaseSpec, Share, Step, TrainedNetwork
from habitus.learners.plasticity.selection import PlasticityKind


class ShrinkAndPerturbConfig(PlasticityKind):
    """Shrink-and-perturb: now and then, θ ← (1 − shrink) θ + perturb θ', for newly drawn initial weights θ'."""

    shrink: Share = 1e-3
    """The share of each weight that is taken away each time."""
    perturb: NonNegative = 1e-3
    """The multiple of a newly drawn initial weight that is added each time."""
    every: Count | None = 100
    """The number of updates from one time to the next. null: it is done once, at the start of each later phase, to the
    networks that last."""

    def build(self, context: Context) -> "ShrinkAndPerturb":
        return ShrinkAndPerturb(self, context)


class ShrinkAndPerturb(Part):
    def __init__(self, config: ShrinkAndPerturbConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context = config, context
        config.warn_if_never(context, config.every)

    def needs(self, moment: Moment) -> Needs:
        return Needs(every=self._config.every)

    def start_phase(self, phase: PhaseSpec) -> None:
        if self._config.every is None:
            lasting = [network for network in self._config.chosen(self._context) if network.lasts]
            if not lasting:
                self._context.warn("shrink_and_perturb has no effect, since its networks are new in each phase.")
            self._shrink(lasting)

    def update(self, step: Step) -> None:
        self._shrink(self._config.chosen(self._context))

    @torch.no_grad()
    def _shrink(self, networks: list[TrainedNetwork]) -> None:
        for network in networks:
            for parameter, fresh in network.fresh().items():
                parameter.mul_(1 - self._config.shrink).add_(fresh, alpha=self._config.perturb)
