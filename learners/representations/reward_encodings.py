"""Functional reward encodings (Frans et al., 2024), with implicit Q-learning (Kostrikov et al., 2022)."""

from collections.abc import Iterator
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from habitus.extend import (
    EXPERIENCE,
    ActingPolicy,
    ActionSpec,
    Batch,
    Boundary,
    Context,
    ControlKind,
    Count,
    Critic,
    InputError,
    Kind,
    Metrics,
    Needs,
    NonNegative,
    Optimiser,
    Part,
    Positive,
    Request,
    Rows,
    RunSpec,
    Share,
    Step,
    Transitions,
    Widths,
    polyak_update,
)
from habitus.learners.representations.random_rewards import noise_width, random_rewards
from habitus.networks.heads import action_vector
from habitus.networks.layers import mlp
from habitus.networks.reward_encodings import EncodedRewardPolicy, EncodedRewardSpec, rescaled
from habitus.networks.torsos import Mlp

_DECODED = 8
_MOST_WEIGHT = 100.0
_SEARCHED = 1024
"""The number of a task's steps among which the best is found, to be one of its labelled states."""


class RewardEncodingsConfig(Kind):
    """A policy for any reward that is given as a few labelled states. It learns from replay when a phase ends."""

    pairs: Annotated[Count, Field(ge=2, le=1024)] = 32
    """The number of labelled states from which a reward is encoded."""
    width: Annotated[Count, Field(le=1024)] = 32
    """The number of dimensions of a reward's code. The transformer is twice as wide."""
    hidden: Annotated[Widths, Field(min_length=1)] = (128, 128)
    """The widths of the hidden layers of the decoder, the critics and the policy."""
    encoder_updates: Count = 5000
    """The number of the encoder's updates at the end of each phase."""
    policy_updates: Count = 20_000
    """The number of updates of implicit Q-learning that follow, with the encoder frozen."""
    functions: Count = 16
    """The number of random rewards in each update, over all learners."""
    batch_size: Count = 256
    """The number of transitions that those share in an update of Q-learning."""
    goal_radius: Positive = 0.4
    """How near a state has to be to a random goal, as the root mean square distance of the normalised inputs."""
    kl_weight: NonNegative = 0.01
    """The weight of the KL from a code's distribution to a standard normal one, for each dimension."""
    expectile: Annotated[Share, Field(gt=0, lt=1)] = 0.8
    """The expectile of the action values that a state's value is fitted to."""
    inverse_temperature: Positive = 3.0
    """The policy imitates each action with a weight of exp(this × its advantage)."""
    learning_rate: Positive = 1e-3
    """The learning rate of all its networks."""
    polyak: Annotated[Share, Field(gt=0)] = 0.02
    """The share of the way that the target critics move to the critics at each update."""

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if len(run.spaces) > 1 or run.observation.images:
            raise InputError(
                "its random rewards are functions of the observation, which must have one space and no images."
            )
        if self.batch_size % self.functions:
            raise InputError("batch_size should be a multiple of functions.")

    def build(self, context: Context) -> "RewardEncodings":
        return RewardEncodings(self, context)


def expectile_loss(errors: Tensor, expectile: float) -> Tensor:
    """It is least at the value that is that expectile of the targets. An error is a target less the value."""
    return (torch.where(errors > 0, expectile, 1 - expectile) * errors.square()).mean()


class RewardEncodings(Part):
    repeatable = True
    labelled: Tensor
    """By task, some of its states, each with its reward last. A code lasts only as long as the encoder that made it."""

    def __init__(self, config: RewardEncodingsConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context, run = config, context, context.run
        spec = EncodedRewardSpec(
            inputs=context.preprocessor.spec,
            action=run.action,
            hidden=config.hidden,
            width=config.width,
            tasks=len(run.tasks),
        )
        self.policy = policy = EncodedRewardPolicy(spec, context.preprocessor)
        inputs, network = policy.seen + config.width, Mlp(hidden=config.hidden, normalisation="layer")
        self.decoder = mlp(inputs, *config.hidden, 1)
        self.critics, self.values = (
            Critic(inputs, run.action, network, members=2),
            Critic(inputs, ActionSpec(), network),
        )
        self.targets = self.critics.new_target()
        self.encoder_optimiser, self.optimiser = (
            Optimiser(
                context.group, ([weight for module in modules for weight in module.parameters()], config.learning_rate)
            )
            for modules in ([policy.encoder, self.decoder], [policy.torso, policy.head, self.critics, self.values])
        )
        self.register_buffer("labelled", torch.zeros(len(run.tasks), config.pairs, policy.seen + 1))
        self._trained: list[int] = []
        """The tasks that it has a code for."""

    def end_phase(self, boundary: Boundary) -> Iterator[Metrics]:
        config, run = self._config, self._context.run
        if not (tasks := boundary.counts(EXPERIENCE)):
            return
        functions = -(-config.functions // self._context.group.size) * self._context.group.size
        states = {"states": Request(EXPERIENCE, Rows(), functions * (config.pairs + _DECODED))}
        noise = {"rewards": (functions, noise_width(self.policy.seen)), "codes": (functions, config.width)}
        yield from boundary.train(self, Needs(states, noise), config.encoder_updates)
        view = Transitions(1, self._context.control.action_discount(run))
        steps = Request(EXPERIENCE, view, functions * (config.batch_size // config.functions))
        yield from boundary.train(self, Needs({**states, "steps": steps}, noise), config.policy_updates)
        for task in tasks:
            self._label(task, boundary.sample(Request(EXPERIENCE, view, _SEARCHED, tasks=(task,))))
        self._trained = sorted({*self._trained, *tasks})
        with torch.no_grad():
            for task in self._trained:
                self.policy.codes[task] = self.policy.encode(self.labelled[task, :, :-1], self.labelled[task, :, -1])

    def update(self, step: Step) -> None:
        config, noise = self._config, step.noise["rewards"]
        states = self._by_function(step.batches["states"].inputs, len(noise))
        steps = step.batches.get("steps")
        labelled, others = states.tensor_split([config.pairs], 1)
        others = self._by_function(steps.next_inputs, len(noise)) if steps else others
        # The goal is among the labelled states, or they could not say where it is.
        rewards = random_rewards(noise, torch.cat([labelled, others], 1), labelled[:, 0], config.goal_radius)
        labels, rewards = rescaled(rewards, rewards[:, : config.pairs]).clamp(-1, 1).tensor_split([config.pairs], 1)
        if steps:
            with torch.no_grad():
                codes = self.policy.encoder(labelled, labels)[0][:, None].expand(-1, others.shape[1], -1)
            self._learn_policy(step, steps, codes.flatten(0, 1), rewards.flatten())
            return
        mean, log_std = self.policy.encoder(labelled, labels)
        codes = (mean + log_std.exp() * step.noise["codes"])[:, None].expand(-1, _DECODED, -1)
        error = functional.mse_loss(self.decoder(torch.cat([others, codes], -1))[..., 0], rewards)
        kl = ((mean.square() + (2 * log_std).expm1()) / 2 - log_std).mean()
        self.encoder_optimiser.minimise(error + config.kl_weight * kl)
        step.log("decoding_loss", error)
        step.log("kl", kl)

    def policies(self) -> dict[str, ActingPolicy]:
        return {"reward_encodings": self.policy} if self._trained else {}

    def get_extra_state(self) -> dict[str, Any]:
        return {"trained": self._trained}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._trained = [*state["trained"]]

    def _learn_policy(self, step: Step, batch: Batch, codes: Tensor, rewards: Tensor) -> None:
        config, action = self._config, action_vector(self._context.run.action, batch["action"])
        now, then = (
            torch.cat([inputs[:, : self.policy.seen], codes], -1) for inputs in (batch.inputs, batch.next_inputs)
        )
        with torch.no_grad():
            target, worth = rewards + batch["discount"] * self.values(then).flatten(), self.targets(now, action).amin(0)
        advantage = (worth - self.values(now)[0]).flatten()
        values = self.critics(now, action)[..., 0]
        critic_loss = functional.mse_loss(values, target.expand_as(values))
        weights = (config.inverse_temperature * advantage.detach()).exp().clamp(max=_MOST_WEIGHT)
        actor_loss = -(weights * self.policy.distribution(batch.inputs, codes).log_prob(batch["action"])).mean()
        self.optimiser.minimise(critic_loss + expectile_loss(advantage, config.expectile) + actor_loss)
        polyak_update(self.targets, self.critics, config.polyak)
        step.log("critic_loss", critic_loss)
        step.log("actor_loss", actor_loss)

    @torch.no_grad()
    def _label(self, task: int, steps: Batch) -> None:
        rows = torch.cat(
            [
                steps["reward"].argmax()[None],
                torch.arange(self._config.pairs - 1, device=steps.task.device) % len(steps.task),
            ]
        )
        labelled = torch.cat([steps.next_inputs[rows, : self.policy.seen], steps["reward"][rows, None]], -1)
        self.labelled[task] = self._context.group.of_first(labelled)

    def _by_function(self, inputs: Tensor, functions: int) -> Tensor:
        return inputs[:, : self.policy.seen].unflatten(0, (functions, -1))
