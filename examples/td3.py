"""A control of your own: TD3 (Fujimoto et al., 2018). Usage: habitus train td3.yaml"""

import torch

from habitus.extend import Control, Count, InputError, Needs, OffPolicyKind, Positive, polyak_update
from habitus.losses import td_target


class Td3(OffPolicyKind):
    exploration_noise: Positive = 0.2
    target_noise: Positive = 0.2
    policy_delay: Count = 2

    def check(self, run, control):
        super().check(run, control)
        if run.action.choices:
            raise InputError("TD3 needs continuous actions.")

    def policy_spec(self, run):
        return super().policy_spec(run).replace(std="fixed")

    def build(self, context):
        return Td3Control(self, context)


class Td3Control(Control):
    repeatable = True

    def __init__(self, config, context):
        super().__init__()
        self.config, self.run = config, context.run
        self.policy, self.critics = context.new_policy(), context.new_critic(members=2)
        self.target_policy, self.target_critics = self.policy.new_target(), self.critics.new_target()
        self.actor_optimiser = context.new_optimiser((self.policy.parameters(), config.learning_rate))
        self.critic_optimiser = context.new_optimiser((self.critics.parameters(), config.critic_rate))

    def needs(self, moment):
        config, run = self.config, self.run
        batches = {"critic": config.transitions(run), "actor": config.transitions(run, every=config.policy_delay)}
        return Needs(batches, noise={"smoothing": (config.batch_size, run.action.width)})

    def update(self, step):
        config, batch = self.config, step.batches["critic"]
        self.policy.set_std(config.exploration_noise)  # In the warm-up it is 1, which is nearly uniform.
        with torch.no_grad():
            smoothing = (config.target_noise * step.noise["smoothing"]).clamp(-0.5, 0.5)
            action = (self.target_policy.distribution(batch.next_inputs).mode() + smoothing).clamp(-1, 1)
            next_value = self.target_critics(batch.next_inputs, action)[..., 0].amin(0)
            target = td_target(step.reward(batch), batch["discount"], next_value)
        critic_loss = (self.critics(batch.inputs, batch["action"])[..., 0] - target).square().mean()
        self.critic_optimiser.minimise(critic_loss)
        step.log("critic_loss", critic_loss)
        if batch := step.batches.get("actor"):
            policy = self.policy.distribution(batch.inputs)
            actor_loss = -self.critics(batch.inputs, policy.mode())[0].mean()
            self.actor_optimiser.minimise(sum(step.policy_terms(batch, policy), actor_loss))
            polyak_update(self.target_policy, self.policy, config.polyak)
            polyak_update(self.target_critics, self.critics, config.polyak)
