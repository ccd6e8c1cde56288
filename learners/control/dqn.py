"""Deep Q-learning (Mnih et al., 2015), with double targets (van Hasselt et al., 2016)."""

from collections.abc import Mapping
from typing import cast

import torch

from habitus.extend import (
    Batch,
    Capability,
    Context,
    Control,
    ControlKind,
    GreedyPolicy,
    InputError,
    Metrics,
    Moment,
    Needs,
    OffPolicyKind,
    PhaseSpec,
    Policy,
    RunSpec,
    Share,
    Step,
    polyak_update,
)
from habitus.losses import double_q_target
from habitus.networks.distributions import Categorical, one_hot


class DqnConfig(OffPolicyKind):
    """Deep Q-learning, for discrete actions."""

    epsilon: Share = 0.05
    """The probability ε of a random action, once it has fallen from 1."""
    epsilon_fade: Share = 0.2
    """The share of each phase over which ε falls, from the end of the warm-up."""
    double: bool = True
    """Whether the network itself, and not its target, picks the next action, as in double DQN."""

    def provides(self) -> set[Capability]:
        """The softmax of its values stands for its policy."""
        return super().provides() - {Capability.ACTOR, Capability.POLICY_NETWORK}

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if not run.action.choices:
            raise InputError("dqn needs discrete actions, and these tasks' are continuous. Use sac or ddpg.")

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return super().inert(run, control) | {"learning_rate": self.critic_learning_rate != "auto"}

    def build(self, context: Context) -> "Dqn":
        return Dqn(self, context)


class Dqn(Control):
    repeatable = True

    def __init__(self, config: DqnConfig, context: Context) -> None:
        super().__init__()
        self._config, self._request = config, config.transitions(context.run)
        self._run, self._units = context.run, context.reward_units.of
        self.policy = cast(Policy, context.new_greedy_policy())  # It has as much of one as retention needs.
        self.target = self.greedy.values.new_target()
        self.optimiser = context.new_optimiser((self.greedy.values.parameters(), config.critic_rate))

    @property
    def greedy(self) -> GreedyPolicy:
        return cast(GreedyPolicy, self.policy)

    def start_phase(self, phase: PhaseSpec) -> None:
        self.greedy.set_epsilon(1)

    def needs(self, moment: Moment) -> Needs:
        return Needs({"transitions": self._request})

    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        config, phase = self._config, moment.phase
        since = max(0, moment.progress - config.pacing(self._run, phase).warmup_steps / phase.steps)
        epsilon = max(config.epsilon, 1 - since / config.epsilon_fade if config.epsilon_fade else 0)
        self.greedy.set_epsilon(epsilon)
        return {"epsilon": epsilon}

    def update(self, step: Step) -> None:
        batch, values, choices = step.batches["transitions"], self.greedy.values, self.greedy.spec.action.choices
        with torch.no_grad():
            ahead = self.target.of_each_action(batch.next_inputs)[0, ..., 0]
            selector = values.of_each_action(batch.next_inputs)[0, ..., 0] if self._config.double else ahead
            selector = self.greedy.masked(selector, batch.next_inputs)
            target = double_q_target(step.reward(batch), batch["discount"], ahead, selector)
        each = values.of_each_action(batch.inputs)[0, ..., 0]
        loss = step.critic_loss(batch, (each * one_hot(batch["action"], choices)).sum(-1), target)
        self.optimiser.minimise(sum(step.policy_terms(batch, Categorical(each.log_softmax(-1))), loss))
        polyak_update(self.target, values, self._config.polyak)
        step.log("critic_loss", loss)
        step.log("value", target * self._units(batch.task))
