"""Elastic weight consolidation (Kirkpatrick et al., 2017), and its online form (Schwarz et al., 2018)."""

from collections.abc import Iterator

import torch
from torch import Tensor

from habitus.extend import (
    EXPERIENCE,
    Batch,
    Boundary,
    Context,
    ControlKind,
    Count,
    Distribution,
    Metrics,
    Moment,
    Needs,
    Positive,
    Request,
    Retainer,
    RetentionKind,
    Rows,
    RunSpec,
    Sequences,
    Share,
    Step,
)
from habitus.losses import ewc_penalty
from habitus.networks.layers import as_buffers

_STEPS_IN_A_BATCH = 64
_LEAST_INFORMATION = 1e-5
"""As in Continual World. A unit that was silent has none, and would be free to wake on the old task too."""


class EwcConfig(RetentionKind):
    """Elastic weight consolidation: holds the policy's weights where earlier tasks needed them."""

    weight: Positive = 100.0
    """The weight λ in the penalty λ/2 Σ F (θ − θ*)², where F is each weight's Fisher information."""
    online: bool = False
    """Whether weights are held to where the last phase left them, and not to where each phase did."""
    decay: Share = 0.99
    """With `online`, the share of the earlier Fisher information that each phase keeps."""
    fisher_batches: Count = 200
    """The number of batches n from which the Fisher information is estimated. Its relative error is about √(2/n)."""

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return {"decay": not self.online}

    def build(self, context: Context) -> "Ewc":
        return Ewc(self, context)


class Ewc(Retainer):
    """A sum of quadratics is one quadratic, so the penalties of any number of phases take two numbers a weight."""

    def __init__(self, config: EwcConfig, context: Context) -> None:
        super().__init__(context)
        self._config = config
        self.fisher, self.anchors = (as_buffers(map(torch.zeros_like, self._weights)) for _ in range(2))

    def needs(self, moment: Moment) -> Needs:
        return Needs(mode=bool(self.memory_bytes))

    def policy_loss(self, step: Step, batch: Batch, policy: Distribution) -> Tensor | None:
        if not self.memory_bytes:
            return None
        penalty = ewc_penalty(self._weights, self.anchors.buffers(), self.fisher.buffers())
        step.log("penalty", penalty)
        return self._config.weight * penalty

    def consolidate(self, boundary: Boundary) -> Iterator[Metrics]:
        config, context = self._config, self._context
        if not boundary.counts(EXPERIENCE):
            return
        seed = context.seed("fisher", boundary.moment.phase.index, context.group.rank)
        generator, sums = torch.Generator().manual_seed(seed), [torch.zeros_like(w) for w in self._weights]
        for done in range(config.fisher_batches):
            torch._foreach_add_(sums, self._squared_scores(boundary, generator), alpha=1 / config.fisher_batches)
            if done % 20 == 0:
                yield {}
        self.hold([information.clamp(min=_LEAST_INFORMATION) for information in context.group.mean(sums)])

    @torch.no_grad()
    def hold(self, information: list[Tensor]) -> None:
        """Adds a penalty for leaving the present weights."""
        held = zip(self._weights, information, self.fisher.buffers(), self.anchors.buffers(), strict=True)
        for weight, new, fisher, anchor in held:
            fisher.mul_(self._config.decay if self._config.online else 1).add_(new)
            anchor.copy_(weight if self._config.online else anchor.lerp(weight, (new / fisher).nan_to_num(1)))
        self.memory_bytes = sum(buffer.nbytes for buffer in self.buffers())

    @property
    def _weights(self) -> list[Tensor]:
        return [*self._context.policy().acting_parameters().values()]

    def _squared_scores(self, boundary: Boundary, generator: torch.Generator) -> list[Tensor]:
        """The scores of actions that the policy draws are uncorrelated, so the square of their sum is, on average,
        the sum of their squares. One backward pass then serves a whole batch."""
        spec = self._context.policy_spec
        length = self._context.control.sample_length if spec and spec.lstm_size else 0
        rows = -(-_STEPS_IN_A_BATCH // (length or 1)) * self._context.group.size
        batch = boundary.sample(Request(EXPERIENCE, Sequences(length) if length else Rows(), rows))
        scores = self._context.policy().distribution(batch.inputs[:, :-1] if length else batch.inputs).score(generator)
        mask = batch["mask"] if length else torch.ones_like(scores)
        gradients = torch.autograd.grad((scores * mask).sum(), self._weights, materialize_grads=True)
        return [gradient.square() / mask.sum() for gradient in gradients]
