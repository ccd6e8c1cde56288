"""Deep Q-learning (Mnih et al., 2015), with double targets (van Hasselt et al., 2016)."""

import copy
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from habitus.core.errors import InputError
from habitus.core.settings import Share
from habitus.core.specs import PhaseSpec, RunSpec
from habitus.learners.bases.off_policy import OffPolicyKind
from habitus.learners.engine.kinds import ControlKind
from habitus.learners.engine.optimiser import Optimiser, polyak_update
from habitus.learners.engine.parts import Block, Context, Control, Metrics, Moment, Needs, Step
from habitus.networks.distributions import Categorical, one_hot
from habitus.networks.greedy import Greedy, GreedySpec
from habitus.networks.policies import Policy


class DqnConfig(OffPolicyKind):
    """Deep Q-learning, for discrete actions."""

    epsilon: Share = 0.05
    """The chance of a random action, once it has fallen from 1."""
    epsilon_fade: Share = 0.2
    """The share of each phase over which it falls, from the end of the warm-up."""
    double: bool = True
    """Whether the network itself, and not its target, picks the next action."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        super().check(run, control)
        if not run.action.choices:
            raise InputError("dqn needs discrete actions, and these tasks' are continuous. Use sac or ddpg.")

    def can_retain(self, run: RunSpec) -> bool:
        return True

    def build(self, context: Context) -> "Dqn":
        return Dqn(self, context)


class Dqn(Control):
    repeatable = True

    def __init__(self, config: DqnConfig, context: Context) -> None:
        super().__init__()
        self._config, self._request, action = config, config.transitions(context.run), context.run.action
        self._run, self._units = context.run, context.reward_units.of
        spec = GreedySpec(
            inputs=context.encoder.spec, action=action, hidden=config.hidden, layer_norm=config.layer_norm
        )
        self.policy = cast(Policy, Greedy(spec, context.encoder))  # It has as much of one as retention needs.
        self.target = copy.deepcopy(self.greedy.values).requires_grad_(False)
        self.optimiser = Optimiser(context.group, (self.greedy.values.parameters(), config.learning_rate))

    @property
    def greedy(self) -> Greedy:
        return cast(Greedy, self.policy)

    def start_phase(self, phase: PhaseSpec) -> None:
        self.greedy.epsilon.fill_(1)

    def rescale_values(self, factor: Tensor) -> None:
        self.greedy.values.rescale(factor)
        self.target.rescale(factor)

    def needs(self, moment: Moment) -> Needs:
        return Needs({"transitions": self._request})

    def observe(self, moment: Moment, block: Block) -> Metrics:
        config, phase = self._config, moment.phase
        since = max(0, moment.progress - config.pacing(self._run, phase).warmup_steps / phase.steps)
        epsilon = max(config.epsilon, 1 - since / config.epsilon_fade if config.epsilon_fade else 0)
        self.greedy.epsilon.fill_(epsilon)
        return {"epsilon": epsilon}

    def update(self, step: Step) -> None:
        batch, values, choices = step.batches["transitions"], self.greedy.values, self.greedy.spec.action.choices
        with torch.no_grad():
            ahead = self.target.of_each_choice(batch.next_inputs)[0, ..., 0]
            picking = values.of_each_choice(batch.next_inputs)[0, ..., 0] if self._config.double else ahead
            target = step.reward(batch) + batch["discount"] * (
                ahead * one_hot(self.greedy.best(picking, batch.next_inputs), choices)
            ).sum(-1)
        each = values.of_each_choice(batch.inputs)[0, ..., 0]
        loss = functional.mse_loss((each * one_hot(batch["action"], choices)).sum(-1), target)
        self.optimiser.minimise(sum(step.policy_terms(batch, Categorical(each.log_softmax(-1))), loss))
        polyak_update(self.target, values, self._config.polyak)
        step.log("critic_loss", loss)
        step.log("value", target * self._units(batch.task))
