"""A default policy and a way to retain, both from outside the package.

Usage: habitus train own_kinds.yaml
"""

from pydantic import PositiveFloat

from habitus.extend import Kind, Needs, Part, Retainer, RetentionKind


class Previous(Kind):
    """The default policy is the control that ended the phase before."""

    weight: PositiveFloat = 0.1

    def build(self, context):
        return PreviousPart(self.weight, context)


class PreviousPart(Part):
    def __init__(self, weight, context):
        super().__init__()
        self.weight, self.context = weight, context
        self.default = context.new_policy().requires_grad_(False)  # Checkpoints hold a part's modules and buffers.

    def needs(self, moment):
        return Needs(mode=moment.phase.index > 0)

    def policy_loss(self, step, batch, policy):
        if not step.mode:
            return None
        kl = self.default.distribution(batch.inputs).kl(policy).mean()
        step.log("kl", kl)  # TensorBoard shows it as default_policy/kl.
        return self.weight * kl

    def end_phase(self, boundary):
        self.default.load_state_dict(self.context.policy().state_dict())
        yield {}

    def policies(self):
        return {"default": self.default}


class Anchor(RetentionKind):
    """Holds each of the policy's weights near where the last phase left it."""

    weight: PositiveFloat = 0.01

    def build(self, context):
        return AnchorPart(self.weight, context)


class AnchorPart(Retainer):
    def __init__(self, weight, context):
        super().__init__(context)
        self.weight, self.context = weight, context
        self.anchor = context.new_policy().requires_grad_(False)

    def policy_loss(self, step, batch, policy):
        if not self.memory_bytes:
            return None
        pairs = zip(self.context.policy().parameters(), self.anchor.parameters(), strict=True)
        distance = sum((weight - held).square().sum() for weight, held in pairs)
        step.log("distance", distance)
        return self.weight * distance

    def consolidate(self, boundary):
        self.anchor.load_state_dict(self.context.policy().state_dict())
        self.memory_bytes = sum(weight.nbytes for weight in self.anchor.parameters())
        yield {}
