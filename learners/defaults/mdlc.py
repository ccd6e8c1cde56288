"""Minimum description length control (Moskovitz et al., 2023).

The default policy is the shortest description of the controls that have solved their tasks: it is
distilled from them under a sparsity prior, and the next control is drawn towards it.
"""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from habitus.extend import (
    Batch,
    Capability,
    Context,
    ControlKind,
    Distilled,
    DistilledKind,
    Metrics,
    Moment,
    Needs,
    NonNegative,
    PolicySpec,
    Positive,
    Ramp,
    RunSpec,
    Step,
)
from habitus.networks.dropout import complexity, sparsity
from habitus.networks.wrappers import VariationalDropout


class MdlcConfig(DistilledKind):
    """MDL-C: a sparse default policy, distilled from solved tasks, guides the control."""

    sample_weights: bool = False
    """Whether the KL is taken to a sample of the default's weights, and not to their means."""
    hold_weights: bool = False
    """Whether a default with an LSTM keeps one sample of its weights for a whole unroll. If not, each step has its own,
    which the LSTM can average away."""
    beta: NonNegative = 0.1
    """The weight β in the default's loss: the mean KL of a state + β × the mean KL of a weight from its prior."""
    beta_ramp: Ramp = (0.4, 0.6)
    """The part of a phase's distillation over which β rises from 0."""
    dropout_learning_rate: Positive = 1e-2
    """The learning rate of the weights' log deviations, which have far to go."""

    def shape(self, control: PolicySpec) -> PolicySpec:
        return super().shape(control).wrapped(VariationalDropout(held=self.hold_weights and control.lstm_size > 0))

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {"hold_weights": Capability.RECURRENCE not in control.provides()}

    def build(self, context: Context) -> "Mdlc":
        return Mdlc(self, context)


class Mdlc(Distilled):
    _config: MdlcConfig
    beta: Tensor

    def __init__(self, config: MdlcConfig, context: Context) -> None:
        super().__init__(config, context)
        self.register_buffer("beta", torch.zeros(()), persistent=False)

    def needs(self, moment: Moment) -> Needs:
        needs, control = super().needs(moment), self._context.control
        if not (self._config.sample_weights and needs.mode):
            return needs
        sampled = self.default.weight_noise(control.batch_size, control.sample_length, "penalty")
        return replace(needs, noise={**needs.noise, **sampled})

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        super().observe(moment, block)
        if "labels" not in block:
            return {}
        begin, end = self._ramp(moment)
        risen = min(1, max(0, (moment.progress - begin) / (end - begin)))
        # Follow-the-regularised-leader: against the mean loss of k tasks, the prior weighs 1 / √k.
        beta = self._config.beta * (self.phases + 1) ** -0.5 * risen
        self.beta.fill_(beta)
        return {"beta": beta}

    def measure(self) -> Metrics:
        return {"sparsity": sparsity(self.default), **super().measure()} if self.updates else {}

    def rate_of(self, parameter: str) -> float:
        return self._config.dropout_learning_rate if parameter.endswith("log_std") else super().rate_of(parameter)

    def loss(self, step: Step) -> Tensor:
        error, description = super().loss(step), complexity(self.default)
        step.log("dropout_kl", description)
        return error + self.beta * description

    def _ramp(self, moment: Moment) -> tuple[float, float]:
        """Where β rises, in terms of the moment's `progress`."""
        start, (begin, end) = (
            self._config.start(self._context.run, self._context.control, moment.phase),
            self._config.beta_ramp,
        )
        if moment.at_boundary:  # After distillation beside the control, the prior is already at its full weight.
            return (begin, end) if start == 1 else (-1.0, 0.0)
        return start + (1 - start) * begin, start + (1 - start) * end
