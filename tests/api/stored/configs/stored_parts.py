"""The environments and kinds that stored runs name, as a user of the first release wrote them. They never change."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from habitus.extend import Kind, Needs, Part, Retainer, RetentionKind


class Cue(gymnasium.Env):
    """Pays `pay` for the action that is `shift` past the cue, which numbers, codes or a picture show."""

    def __init__(self, shows="numbers", choices=3, shift=0, pay=1.0, centre=0.0):
        self.shows, self.shift, self.pay, self.centre = shows, shift, pay, centre
        self.action_space = spaces.Discrete(choices)
        self.observation_space = {
            "numbers": spaces.Box(-np.inf, np.inf, (choices,)),
            "codes": spaces.Box(0, 255, (choices, 2, 2), np.uint8),
            "picture": spaces.Box(0, 255, (6, 6, 1), np.uint8),
        }[shows]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        reward = self.pay * (action == (self.cue + self.shift) % self.action_space.n)
        return self.show(), float(reward), False, False, {}

    def show(self):
        self.cue = int(self.np_random.integers(self.action_space.n))
        seen = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        seen[self.cue] = {"numbers": 1, "codes": 8, "picture": 255}[self.shows]
        return seen + np.float32(self.centre) if self.shows == "numbers" else seen


gymnasium.register("Cue-v0", "stored_parts:Cue", max_episode_steps=10)


class Previous(Kind):
    weight: float = 0.1

    def build(self, context):
        return PreviousPart(self.weight, context)


class PreviousPart(Part):
    def __init__(self, weight, context):
        super().__init__()
        self.weight, self.context = weight, context
        self.default = context.new_policy().requires_grad_(False)

    def needs(self, moment):
        self.guiding = moment.phase.index > 0
        return Needs()

    def policy_loss(self, step, batch, policy):
        return self.weight * self.default.distribution(batch.inputs).kl(policy).mean() if self.guiding else None

    def end_phase(self, boundary):
        self.default.load_state_dict(self.context.policy().state_dict())
        yield {}

    def policies(self):
        return {"default": self.default}


class Anchor(RetentionKind):
    weight: float = 0.01

    def build(self, context):
        return AnchorPart(self.weight, context)


class AnchorPart(Retainer):
    def __init__(self, weight, context):
        super().__init__(context)
        self.weight, self.context = weight, context
        self.register_buffer("anchor", self.weights().detach())

    def weights(self):
        return torch.cat([weight.flatten() for weight in self.context.policy().parameters()])

    def policy_loss(self, step, batch, policy):
        return self.weight * (self.weights() - self.anchor).square().sum() if self.memory_bytes else None

    def consolidate(self, boundary):
        self.anchor.copy_(self.weights().detach())
        self.memory_bytes = self.anchor.nbytes
        yield {}
