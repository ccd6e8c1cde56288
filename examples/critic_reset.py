"""An add-on of your own, which resets the critics now and then (Nikishin et al., 2022), while EWC holds the policy.

Usage: habitus train critic_reset.yaml
"""

import torch

from habitus.extend import Capability, Count, Kind, Needs, Part


class CriticReset(Kind):
    every: Count = 50_000

    def requires(self, control):
        return {Capability.CRITIC}

    def build(self, context):
        return CriticResetPart(self.every, context)


class CriticResetPart(Part):
    def __init__(self, every, context):
        super().__init__()
        self.every, self.context = every, context
        self.register_buffer("resets", torch.zeros(()))  # Checkpoints hold a part's modules and buffers.

    def needs(self, moment):
        return Needs(every=self.every)

    def update(self, step):
        for network in self.context.networks():
            if network.role == "critic":
                network.reset()
        self.resets += 1
        step.log("resets", self.resets)  # TensorBoard shows it as critic_reset/resets.
