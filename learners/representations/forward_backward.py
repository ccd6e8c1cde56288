"""The λ operator in forward-backward form (Moskovitz et al., 2023; Touati and Ollivier, 2021)."""

import copy
from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from habitus.extend import (
    EXPERIENCE,
    ActingPolicy,
    Auto,
    Batch,
    Context,
    ControlKind,
    Count,
    InputError,
    Kind,
    Metrics,
    Moment,
    Needs,
    Optimiser,
    Part,
    Positive,
    Request,
    RunSpec,
    Sequences,
    Share,
    Step,
    Widths,
    polyak_update,
)
from habitus.losses import forward_backward_loss, orthonormality_loss
from habitus.networks.distributions import one_hot
from habitus.networks.forward_backward import ForwardBackward, ForwardBackwardSpec

_MEMORY = 0.9992
"""How much of its statistics is kept from one update to the next."""


class ForwardBackwardConfig(Kind):
    """A policy for every reward, learned from whatever the control does, for discrete actions."""

    decay: Share | Literal["learned"] = 1.0
    """The decay λ of a state's reward at each visit. learned: the ratio of the rewards of two steps in a row that end
    in the same state."""
    patch_share: Auto | Annotated[Share, Field(gt=0)] = "auto"
    """The share of the states in replay whose reward one visit diminishes. auto: that of the visited state, which must
    be one `Discrete`."""
    width: Count = 50
    """The number of dimensions of F, of B and of a goal."""
    hidden: Widths = (128, 128)
    """The widths of the hidden layers of F and of B."""
    batch_size: Annotated[Count, Field(ge=2)] = 128
    """The number of transitions in each batch, over all learners."""
    learning_rate: Positive = 1e-3
    """The learning rate of F and B."""
    polyak: Annotated[Share, Field(gt=0)] = 0.05
    """The share of the way that the target networks move to F and B at each update."""

    @property
    def counts_states(self) -> bool:
        return self.decay != 1 and self.patch_share == "auto"

    def check(self, run: RunSpec, control: ControlKind) -> None:
        if len(run.spaces) > 1:
            raise InputError("its features have one meaning in all tasks, so those must have one space.")
        if not run.action.choices:
            raise InputError("forward_backward needs one Discrete action, and these are not. Use lambda_features.")
        if self.counts_states and run.observation.symbol_sizes != [run.observation.width]:
            raise InputError(
                "a decay below 1 counts visits to states, so the observation must be one Discrete. Otherwise give "
                "patch_share."
            )

    def inert(self, run: RunSpec, control: ControlKind) -> dict[str, bool]:
        return {"patch_share": self.decay == 1}

    def build(self, context: Context) -> "ForwardBackwardPart":
        return ForwardBackwardPart(self, context)


class ForwardBackwardPart(Part):
    repeatable = True
    decay: Tensor
    frequencies: Tensor
    """Of each discrete state in replay, which is the measure that the density of visits is taken against."""
    repeats: Tensor
    """Over steps that stay in a rewarding state: the sums of that reward times the next, and times itself."""

    def __init__(self, config: ForwardBackwardConfig, context: Context) -> None:
        super().__init__()
        self._config, self._context, run = config, context, context.run
        spec = ForwardBackwardSpec(
            inputs=context.preprocessor.spec,
            action=run.action,
            hidden=config.hidden,
            width=config.width,
            tasks=len(run.tasks),
        )
        self.network = ForwardBackward(spec, context.preprocessor)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.optimiser = Optimiser(context.group, (self.network.parameters(), config.learning_rate))
        self.register_buffer("decay", torch.tensor(1.0 if config.decay == "learned" else config.decay))
        self.register_buffer("frequencies", torch.zeros(run.observation.width * config.counts_states))
        self.register_buffer("repeats", torch.zeros(2))

    def needs(self, moment: Moment) -> Needs:
        size = self._config.batch_size
        return Needs({"steps": Request(EXPERIENCE, Sequences(2), size)}, {"goal": (size, self._config.width)})

    @torch.no_grad()
    def observe(self, moment: Moment, block: Mapping[str, Batch]) -> Metrics:
        steps, mean = (
            Batch({name: c.flatten(0, 1) for name, c in block["steps"].columns.items()}),
            self._context.group.mean,
        )
        reached, (reward, next_reward) = steps.inputs[:, 1], steps["reward"].T
        kept = _MEMORY ** len(block["steps"].task)
        weighted = (reward / self._context.reward_units.of(steps.task))[:, None] * self.network.embed(reached)
        for task in moment.phase.weights:
            (goal,) = mean([(weighted * (steps.task == task)[:, None]).mean(0)])
            self.network.goals[task] = self.network.goals[task].lerp(goal, 1 - kept)
        if self._config.decay != 1:
            stays = steps["mask"][:, 1] & (reached == steps.inputs[:, 2]).all(-1) & (reward > 0) & (next_reward >= 0)
            repeats = (torch.stack([next_reward, reward]) * reward * stays).sum(-1)
            for total, new in zip(
                (self.frequencies, self.repeats), mean([self._state(reached).sum(0), repeats]), strict=True
            ):
                total.mul_(kept).add_(new)
        if self._config.decay == "learned":
            self.decay.copy_(torch.where(self.repeats[1] > 0, self.repeats[0] / self.repeats[1], 1).clamp(0, 1))
        return {"decay": self.decay.clone()}

    def update(self, step: Step) -> None:
        batch, network, run = step.batches["steps"], self.network, self._context.run
        reached, discount = batch.inputs[:, 1], self._context.control.action_discount(run) * ~batch["terminated"][:, :1]
        behind = network.embed(reached)
        with torch.no_grad():
            # Half of the goals are to reach a state, which is what most rewards ask for.
            half = len(reached) // 2
            goal = torch.cat([functional.normalize(behind.roll(1, 0)[:half]), step.noise["goal"][half:]])
            futures = self.target.futures(reached, goal)
            ahead = discount * self._pick(futures, network.best(futures, goal, reached)) @ self.target.embed(reached).T
        density = self._pick(network.futures(batch.inputs[:, 0], goal), batch["action"][:, 0]) @ behind.T
        worth = torch.ones_like(ahead[0])
        if self._config.decay != 1:
            share = self._config.patch_share
            probability = self._state(reached) @ self.frequencies / self.frequencies.sum() if share == "auto" else share
            worth = worth - (1 - self.decay) * probability * ahead.diagonal()
        loss = forward_backward_loss(density, ahead, worth)
        self.optimiser.minimise(loss + orthonormality_loss(behind))
        polyak_update(self.target, network, self._config.polyak)
        step.log("loss", loss)

    def policies(self) -> dict[str, ActingPolicy]:
        return {"forward_backward": self.network}

    def _state(self, inputs: Tensor) -> Tensor:
        return inputs[:, : len(self.frequencies)]

    def _pick(self, futures: Tensor, action: Tensor) -> Tensor:
        return (futures * one_hot(action, futures.shape[1])[..., None]).sum(1)
