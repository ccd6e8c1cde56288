"""Minimum description length control (Moskovitz et al., 2023).

The default policy is the shortest description of the controls that have solved their tasks: it is
distilled from them under a sparsity prior, and the next control is drawn towards it.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from habitus.core.settings import NonNegative, Positive, Ramp
from habitus.learners.bases.distilled import Distilled, DistilledKind
from habitus.learners.engine.parts import Block, Boundary, Context, Metrics, Moment, Needs, Step, weight_noise
from habitus.networks.dropout import complexity, sparsity
from habitus.networks.policies import PolicySpec


class MdlcConfig(DistilledKind):
    """MDL-C: a sparse default policy, distilled from solved tasks, guides the control."""

    sample_weights: bool = False
    """Whether the KL is taken to a sample of the default's weights, and not to their means."""
    beta: NonNegative = 0.1
    """The weight of the sparsity prior: of the mean KL of a weight, against the mean KL of a state."""
    beta_ramp: Ramp = (0.4, 0.6)
    """The part of a phase's distillation over which that weight rises from 0."""
    dropout_learning_rate: Positive = 1e-2
    """For the weights' log deviations, which have far to go."""

    def shape(self, control: PolicySpec) -> PolicySpec:
        return super().shape(control).model_copy(update={"variational": True})

    def build(self, context: Context) -> "Mdlc":
        return Mdlc(self, context)


class Mdlc(Distilled):
    _config: MdlcConfig
    beta: Tensor

    def __init__(self, config: MdlcConfig, context: Context) -> None:
        super().__init__(config, context)
        self.register_buffer("beta", torch.zeros(()), persistent=False)
        self._ramp = config.beta_ramp
        """Where β rises, in terms of the `progress` of the steps to come."""

    def needs(self, moment: Moment) -> Needs:
        needs, control = super().needs(moment), self._context.control
        start, (begin, end) = self._start(moment.phase), self._config.beta_ramp
        self._ramp = (start + (1 - start) * begin, start + (1 - start) * end)
        if not (self._config.sample_weights and self._guiding):
            return needs
        sampled = weight_noise(self.default.spec, control.batch_size, control.sample_length, "penalty")
        return replace(needs, noise={**needs.noise, **sampled})

    def observe(self, moment: Moment, block: Block) -> Metrics:
        super().observe(moment, block)
        if "labels" not in block:
            return {}
        begin, end = self._ramp
        risen = min(1, max(0, (moment.progress - begin) / (end - begin)))
        # Follow-the-regularised-leader: against the mean loss of k tasks, the prior weighs 1 / √k.
        beta = self._config.beta * (self._phases + 1) ** -0.5 * risen
        self.beta.fill_(beta)
        return {"beta": beta}

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        # After distillation beside the control, the prior is already at its full weight.
        self._ramp = self._config.beta_ramp if self._start(boundary.moment.phase) == 1 else (-1.0, 0.0)
        return super().end_phase(boundary)

    def measure(self) -> Metrics:
        return {"sparsity": sparsity(self.default), **super().measure()} if self._updates else {}

    def _rate(self, parameter: str) -> float:
        return self._config.dropout_learning_rate if parameter.endswith("log_std") else super()._rate(parameter)

    def _loss(self, step: Step) -> Tensor:
        error, description = super()._loss(step), complexity(self.default)
        step.log("dropout_kl", description)
        return error + self.beta * description
